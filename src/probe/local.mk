libptop_a_SOURCES += \
	src/probe/aarch64.c \
	src/probe/allocator.c \
	src/probe/calls.c \
	src/probe/code.c src/probe/code.h \
	src/probe/go.c src/probe/go.h \
	src/probe/image.c src/probe/image.h \
	src/probe/names.c src/probe/names.h \
	src/probe/operation.h \
	src/probe/plan.h \
	src/probe/sites.c src/probe/sites.h \
	src/probe/walk.c src/probe/walk.h \
	src/probe/x86_64.c
