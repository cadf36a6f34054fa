libptop_a_SOURCES += \
	src/collect/absent_pages.c src/collect/absent_pages.h \
	src/collect/blocked.c src/collect/blocked.h \
	src/collect/bpf_waits.c \
	src/collect/cmdlines.c src/collect/cmdlines.h \
	src/collect/collector.c src/collect/collector.h \
	src/collect/counters.c src/collect/counters.h \
	src/collect/futexes.c src/collect/futexes.h \
	src/collect/holders.c \
	src/collect/idle.c src/collect/idle.h \
	src/collect/interpreters.c src/collect/interpreters.h \
	src/collect/java.c src/collect/java.h \
	src/collect/losses.c src/collect/losses.h \
	src/collect/preload.c src/collect/preload.h \
	src/collect/proc_waits.c \
	src/collect/process_table.c src/collect/process_table.h \
	src/collect/reconcile.c src/collect/reconcile.h \
	src/collect/remote_stacks.c \
	src/collect/rss.c src/collect/rss.h \
	src/collect/second_samplers.c \
	src/collect/stack_copies.c src/collect/stack_copies.h \
	src/collect/starvation.c src/collect/starvation.h \
	src/collect/wait_lookups.c src/collect/wait_lookups.h \
	src/collect/wait_reports.c src/collect/wait_reports.h \
	src/collect/waiters.c src/collect/waiters.h \
	src/collect/waits.h

unit_tests += tests/unit/test_live_waits
