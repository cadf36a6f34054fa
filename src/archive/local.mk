libptop_a_SOURCES += \
	src/archive/archive.c src/archive/archive.h \
	src/archive/archiver.c src/archive/archiver.h \
	src/archive/chunk_reader.c src/archive/chunk_reader.h \
	src/archive/columns.c src/archive/columns.h \
	src/archive/folder.c src/archive/folder.h \
	src/archive/loader.c src/archive/loader.h \
	src/archive/packing.c src/archive/packing.h \
	src/archive/retention.c src/archive/retention.h \
	src/archive/segment.c src/archive/segment.h \
	src/archive/segment_writer.c src/archive/segment_writer.h \
	src/archive/source.c src/archive/source.h \
	src/archive/thinning.c src/archive/thinning.h

noinst_HEADERS = tests/unit/archiving.h
