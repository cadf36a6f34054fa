libptop_a_SOURCES += \
	ui/actions.c ui/actions.h \
	ui/app.c ui/app.h \
	ui/canvas.h \
	ui/columns.c ui/columns.h \
	ui/command_output.c ui/command_output.h \
	ui/compared_calls.c ui/compared_calls.h \
	ui/detours.c ui/detours.h \
	ui/dialog.c ui/dialog.h \
	ui/dispatch.c \
	ui/event_picker.c ui/event_picker.h \
	ui/exporting.c ui/exporting.h \
	ui/features.c ui/features.h \
	ui/findings.c ui/findings.h \
	ui/function_bar.c ui/function_bar.h \
	ui/growth.c ui/growth.h \
	ui/header.c ui/header.h \
	ui/help.c ui/help.h \
	ui/info.c ui/info.h \
	ui/input.c \
	ui/keyboard.c ui/keyboard.h \
	ui/loading.c ui/loading.h \
	ui/measure_menu.c ui/measure_menu.h \
	ui/message.c ui/message.h \
	ui/owners.c ui/owners.h \
	ui/pen.c ui/pen.h \
	ui/probe_keys.c ui/probe_keys.h \
	ui/probe_menu.c ui/probe_menu.h \
	ui/prompt.c ui/prompt.h \
	ui/rewind.c ui/rewind.h \
	ui/scope.c ui/scope.h \
	ui/screen.c \
	ui/sort_menu.c ui/sort_menu.h \
	ui/stack_copies.c ui/stack_copies.h \
	ui/strip.c ui/strip.h \
	ui/subject.c ui/subject.h \
	ui/terminal.c ui/terminal.h \
	ui/ui.c ui/ui.h \
	ui/view.c ui/view.h \
	ui/views/annotate.c ui/views/annotate.h \
	ui/views/calls.c ui/views/calls.h \
	ui/views/counters.c ui/views/counters.h \
	ui/views/diff.c ui/views/diff.h \
	ui/views/flame.c ui/views/flame.h \
	ui/views/task_groups.c ui/views/task_groups.h \
	ui/views/task_tree.c ui/views/task_tree.h \
	ui/views/thread_lines.c ui/views/thread_lines.h \
	ui/views/threads.c ui/views/threads.h \
	ui/views/top.c ui/views/top.h \
	ui/views/tree.c ui/views/tree.h \
	ui/waiting.c ui/waiting.h
