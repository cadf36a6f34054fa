libptop_a_SOURCES += \
	src/capture/abilities.c \
	src/capture/added_events.c src/capture/added_events.h \
	src/capture/attachment.c \
	src/capture/bpf_sampling.c \
	src/capture/capture.c src/capture/capture.h \
	src/capture/counters.c \
	src/capture/event_list.c \
	src/capture/events.c src/capture/events.h \
	src/capture/internal.h \
	src/capture/kernel.c src/capture/kernel.h \
	src/capture/pmu.c src/capture/pmu.h \
	src/capture/poll.c \
	src/capture/evsel.c \
	src/capture/refusal.c src/capture/refusal.h \
	src/capture/ring.c src/capture/ring.h \
	src/capture/ring_sets.c \
	src/capture/target_tasks.c src/capture/target_tasks.h \
	src/capture/sampling.c \
	src/capture/second_sampler.c \
	src/capture/target.c \
	src/capture/tracepoints.c src/capture/tracepoints.h \
	src/capture/upkeep.c

include src/bpf/local.mk
