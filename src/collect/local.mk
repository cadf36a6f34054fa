libptop_a_SOURCES += \
	src/collect/blocked.c src/collect/blocked.h \
	src/collect/idle.c src/collect/idle.h \
	src/collect/java.c src/collect/java.h \
	src/collect/processes.c src/collect/processes.h \
	src/collect/reconcile.c src/collect/reconcile.h \
	src/collect/remote_stacks.c src/collect/remote_stacks.h \
	src/collect/stack_copies.c src/collect/stack_copies.h \
	src/collect/starvation.c src/collect/starvation.h \
	src/collect/waits.c src/collect/waits.h
