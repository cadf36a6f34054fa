libptop_a_SOURCES += \
	src/host/bpf.c src/host/bpf.h \
	src/host/cgroups.c src/host/cgroups.h \
	src/host/file_locks.c src/host/file_locks.h \
	src/host/host.c src/host/host.h \
	src/host/jvm.c src/host/jvm.h \
	src/host/kernel.c src/host/kernel.h \
	src/host/sockets.c src/host/sockets.h \
	src/host/task_memory.c \
	src/host/tasks.c src/host/tasks.h
