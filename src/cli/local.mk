libptop_a_SOURCES += \
	src/cli/allocator.c src/cli/allocator.h \
	src/cli/buildid_cache.c \
	src/cli/buildid_list.c \
	src/cli/calls.c \
	src/cli/catalogue.c \
	src/cli/commands.h \
	src/cli/common.c \
	src/cli/counters.c \
	src/cli/diff.c \
	src/cli/export.c \
	src/cli/input_paths.c \
	src/cli/inputs.c \
	src/cli/list.c \
	src/cli/options.c src/cli/options.h \
	src/cli/preferences.c src/cli/preferences.h \
	src/cli/record.c \
	src/cli/report.c \
	src/cli/sampling.c \
	src/cli/settings.c src/cli/settings.h \
	src/cli/sinks.c \
	src/cli/top.c \
	src/cli/why.c
