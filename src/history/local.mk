libptop_a_SOURCES += \
	src/history/coverage.c \
	src/history/history.c src/history/history.h \
	src/history/intake.c src/history/intake.h \
	src/history/notes.c src/history/notes.h \
	src/history/samples.c src/history/samples.h \
	src/history/selection.c src/history/selection.h \
	src/history/spans.c src/history/spans.h \
	src/history/stacks.c src/history/stacks.h
