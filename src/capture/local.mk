libptop_a_SOURCES += \
	src/capture/abilities.c \
	src/capture/capture.c src/capture/capture.h \
	src/capture/copies.c \
	src/capture/counters.c \
	src/capture/event_list.c \
	src/capture/events.c src/capture/events.h \
	src/capture/internal.h \
	src/capture/kernel.c src/capture/kernel.h \
	src/capture/node.c src/capture/node.h \
	src/capture/pmu.c src/capture/pmu.h \
	src/capture/poll.c \
	src/capture/probe.c \
	src/capture/refusal.c src/capture/refusal.h \
	src/capture/ring.c src/capture/ring.h \
	src/capture/ring_sets.c \
	src/capture/roster.c src/capture/roster.h \
	src/capture/router.c src/capture/router.h \
	src/capture/sampling.c \
	src/capture/target.c \
	src/capture/tracepoints.c src/capture/tracepoints.h \
	src/capture/upkeep.c \
	src/capture/waits.c \
	src/capture/watch.c

# The BPF programs go into ptop as an array of bytes.
bpf_flags = -target bpf -std=gnu11 -O2 -g -Wall -Wextra -Wno-unused-parameter $(WERROR) -ffreestanding \
	-I$(abs_srcdir)/src $(LIBBPF_CFLAGS) $(BPF_INCLUDES)
bpf_sources = $(wildcard $(srcdir)/src/capture/bpf/*.[ch] $(srcdir)/src/python/*.h)

if HAVE_LIBBPF
src/capture/router.$(OBJEXT): router.bpf.inc
endif

router.bpf.inc: $(bpf_sources)
	$(AM_V_GEN)$(BPF_CC) $(bpf_flags) -c $(srcdir)/src/capture/bpf/router.bpf.c -o router.bpf.o
	$(AM_V_at)od -An -v -tu1 router.bpf.o | sed 's/[0-9][0-9]*/&,/g' >$@

CLEANFILES += router.bpf.inc router.bpf.o
