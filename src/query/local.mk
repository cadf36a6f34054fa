libptop_a_SOURCES += \
	src/query/annotation.c src/query/annotation.h \
	src/query/beginnings.c src/query/beginnings.h \
	src/query/blame/activity.c \
	src/query/blame/blame.c src/query/blame/blame.h \
	src/query/blame/causes.c src/query/blame/causes.h \
	src/query/blame/claims.c src/query/blame/claims.h \
	src/query/blame/follow.c \
	src/query/blame/tracks.c src/query/blame/tracks.h \
	src/query/blame/walk.h \
	src/query/branch.c src/query/branch.h \
	src/query/call_graph.c src/query/call_graph.h \
	src/query/call_times.c src/query/call_times.h \
	src/query/calls.c \
	src/query/cmdlines.c src/query/cmdlines.h \
	src/query/counters.c src/query/counters.h \
	src/query/diff.c src/query/diff.h \
	src/query/idleness.c src/query/idleness.h \
	src/query/keys.c src/query/keys.h \
	src/query/memory.c src/query/memory.h \
	src/query/own_code.c src/query/own_code.h \
	src/query/profile.c src/query/profile.h \
	src/query/query.c src/query/query.h \
	src/query/scan.c src/query/scan.h \
	src/query/scan_leaves.c \
	src/query/scan_sites.c \
	src/query/scan_waits.c \
	src/query/script_names.c src/query/script_names.h \
	src/query/script_source.c src/query/script_source.h \
	src/query/sliding.c \
	src/query/slow_calls.c src/query/slow_calls.h \
	src/query/standing.c src/query/standing.h \
	src/query/thread_pools.c src/query/thread_pools.h \
	src/query/timeline.c src/query/timeline.h \
	src/query/trace.c src/query/trace.h \
	src/query/tree.c src/query/tree.h \
	src/query/usage.c src/query/usage.h \
	src/query/waits.c src/query/waits.h \
	src/query/window.c src/query/window.h
