libptop_a_SOURCES += \
	src/source/file.c src/source/file.h \
	src/source/live.c src/source/live.h \
	src/source/operations.c src/source/operations.h
