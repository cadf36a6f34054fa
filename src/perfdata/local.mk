libptop_a_SOURCES += \
	src/perfdata/contents.c src/perfdata/contents.h \
	src/perfdata/counts.c src/perfdata/counts.h \
	src/perfdata/delivery.c src/perfdata/delivery.h \
	src/perfdata/description.c src/perfdata/description.h \
	src/perfdata/features_read.c \
	src/perfdata/features_write.c src/perfdata/features_write.h \
	src/perfdata/format.h \
	src/perfdata/header.c src/perfdata/header.h \
	src/perfdata/inflater.c src/perfdata/inflater.h \
	src/perfdata/input.c src/perfdata/input.h \
	src/perfdata/read_ahead.c src/perfdata/read_ahead.h \
	src/perfdata/reader.c src/perfdata/reader.h \
	src/perfdata/tracepoints.c src/perfdata/tracepoints.h \
	src/perfdata/trailer.h \
	src/perfdata/trailer_read.c \
	src/perfdata/trailer_write.c \
	src/perfdata/writer.c src/perfdata/writer.h
