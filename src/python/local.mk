libptop_a_SOURCES += \
	src/python/abi.h \
	src/python/code.c src/python/code.h \
	src/python/interpreter.c src/python/interpreter.h \
	src/python/outside.c src/python/outside.h \
	src/python/walk.h
