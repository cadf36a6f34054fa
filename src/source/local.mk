libptop_a_SOURCES += \
	src/source/file.c src/source/file.h \
	src/source/live.c src/source/live.h
