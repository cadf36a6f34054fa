libptop_a_SOURCES += \
	src/collect/absent_pages.c src/collect/absent_pages.h \
	src/collect/allocations.c src/collect/allocations.h \
	src/collect/blocked.c src/collect/blocked.h \
	src/collect/bpf_waits.c \
	src/collect/calls.c src/collect/calls.h \
	src/collect/cmdlines.c src/collect/cmdlines.h \
	src/collect/collector.c src/collect/collector.h \
	src/collect/counters.c src/collect/counters.h \
	src/collect/futexes.c src/collect/futexes.h \
	src/collect/heap.c src/collect/heap.h \
	src/collect/holders.c \
	src/collect/huge_pages.c src/collect/huge_pages.h \
	src/collect/idle.c src/collect/idle.h \
	src/collect/interpreters.c src/collect/interpreters.h \
	src/collect/java.c src/collect/java.h \
	src/collect/losses.c src/collect/losses.h \
	src/collect/memory.c src/collect/memory.h \
	src/collect/open_calls.c src/collect/open_calls.h \
	src/collect/preload.c src/collect/preload.h \
	src/collect/probes/cost.c src/collect/probes/cost.h \
	src/collect/probes/guard.c src/collect/probes/guard.h \
	src/collect/probes/placement.c src/collect/probes/placement.h \
	src/collect/probes/planning.c src/collect/probes/planning.h \
	src/collect/probes/probing.c src/collect/probes/probing.h \
	src/collect/probes/wording.c src/collect/probes/wording.h \
	src/collect/proc_waits.c \
	src/collect/process_table.c src/collect/process_table.h \
	src/collect/reconcile.c src/collect/reconcile.h \
	src/collect/remote_stacks.c \
	src/collect/rss.c src/collect/rss.h \
	src/collect/second_samplers.c \
	src/collect/stack_copies.c src/collect/stack_copies.h \
	src/collect/starvation.c src/collect/starvation.h \
	src/collect/unexplained.c src/collect/unexplained.h \
	src/collect/wait_lookups.c src/collect/wait_lookups.h \
	src/collect/wait_reports.c src/collect/wait_reports.h \
	src/collect/waiters.c src/collect/waiters.h \
	src/collect/waits.h

unit_tests += tests/unit/test_live_waits
