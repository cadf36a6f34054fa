libptop_a_SOURCES += \
	src/export/db_export.c src/export/db_export.h \
	src/export/db_schema.c src/export/db_schema.h \
	src/export/destination.c src/export/destination.h \
	src/export/export.c src/export/export.h \
	src/export/extract.c src/export/extract.h \
	src/export/extract_contexts.c src/export/extract_contexts.h \
	src/export/extract_stacks.c src/export/extract_stacks.h \
	src/export/extract_tasks.c src/export/extract_tasks.h \
	src/export/extractor.c src/export/extractor.h \
	src/export/flames.c src/export/flames.h \
	src/export/folded.c \
	src/export/formats.h \
	src/export/gzip.c src/export/gzip.h \
	src/export/http.c src/export/http.h \
	src/export/postgresql.c \
	src/export/pprof.c \
	src/export/pprof_writer.c src/export/pprof_writer.h \
	src/export/push_profiles.c src/export/push_profiles.h \
	src/export/push_series.c src/export/push_series.h \
	src/export/pusher.c src/export/pusher.h \
	src/export/pyroscope.c src/export/pyroscope.h \
	src/export/report.c src/export/report.h \
	src/export/report_calls.c \
	src/export/report_counters.c \
	src/export/report_diff.c \
	src/export/report_why.c src/export/report_why.h \
	src/export/sheet.c src/export/sheet.h \
	src/export/sqlite.c \
	src/export/sqlite_file.c src/export/sqlite_file.h \
	src/export/svg.c \
	src/export/svg_script.c src/export/svg_script.h
