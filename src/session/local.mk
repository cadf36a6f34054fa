libptop_a_SOURCES += \
	src/session/allocation_site.c src/session/allocation_site.h \
	src/session/axis.c src/session/axis.h \
	src/session/cuts.c src/session/cuts.h \
	src/session/duplicates.c src/session/duplicates.h \
	src/session/oom_kills.c src/session/oom_kills.h \
	src/session/process_items.c src/session/process_items.h \
	src/session/samples.c \
	src/session/saved_spans.c src/session/saved_spans.h \
	src/session/saved_waits.c src/session/saved_waits.h \
	src/session/session.c src/session/session.h \
	src/session/source.h \
	src/session/trim.c src/session/trim.h \
	src/session/wait_site.c src/session/wait_site.h
