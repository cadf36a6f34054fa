libptop_a_SOURCES += \
	src/history/history.c src/history/history.h \
	src/history/intake.c src/history/intake.h \
	src/history/stacks.c src/history/stacks.h \
	src/history/waits.c src/history/waits.h
