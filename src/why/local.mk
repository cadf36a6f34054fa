libptop_a_SOURCES += \
	src/why/analysis.c src/why/analysis.h \
	src/why/cpu.c \
	src/why/findings.c src/why/findings.h \
	src/why/growth.c \
	src/why/own_functions.c src/why/own_functions.h \
	src/why/search.c \
	src/why/series.c src/why/series.h \
	src/why/stall_kinds.c src/why/stall_kinds.h \
	src/why/stalls.c \
	src/why/summary.c src/why/summary.h \
	src/why/suspects.c src/why/suspects.h \
	src/why/tally.c src/why/tally.h \
	src/why/times.c \
	src/why/unmeasured.c
