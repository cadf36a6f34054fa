libptop_a_SOURCES += \
	src/machine/cmdline.c src/machine/cmdline.h \
	src/machine/machine.c src/machine/machine.h \
	src/machine/mmap.c \
	src/machine/private.h \
	src/machine/sampled_maps.c src/machine/sampled_maps.h \
	src/machine/scripts.c src/machine/scripts.h \
	src/machine/space.c src/machine/space.h \
	src/machine/survey.c src/machine/survey.h
