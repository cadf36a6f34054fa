libptop_a_SOURCES += \
	src/archive/archive.c src/archive/archive.h \
	src/archive/archiver.c src/archive/archiver.h \
	src/archive/chunk_reader.c src/archive/chunk_reader.h \
	src/archive/closing.c src/archive/closing.h \
	src/archive/columns.c src/archive/columns.h \
	src/archive/folder.c src/archive/folder.h \
	src/archive/load.c src/archive/load.h \
	src/archive/loader.c src/archive/loader.h \
	src/archive/packing.c src/archive/packing.h \
	src/archive/plan.c src/archive/plan.h \
	src/archive/retention.c src/archive/retention.h \
	src/archive/sample_reader.c src/archive/sample_reader.h \
	src/archive/segment.c src/archive/segment.h \
	src/archive/segment_writer.c src/archive/segment_writer.h \
	src/archive/source.c src/archive/source.h \
	src/archive/stack_columns.h \
	src/archive/stack_reader.c \
	src/archive/stack_writer.c \
	src/archive/sum_table.c src/archive/sum_table.h \
	src/archive/summing.c src/archive/summing.h \
	src/archive/sums.c src/archive/sums.h \
	src/archive/sums_reader.c src/archive/sums_reader.h \
	src/archive/sums_writer.c src/archive/sums_writer.h \
	src/archive/task_columns.h \
	src/archive/task_reader.c \
	src/archive/task_writer.c

noinst_HEADERS = tests/unit/archiving.h
