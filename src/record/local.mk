libptop_a_SOURCES += \
	src/record/container.c src/record/container.h \
	src/record/decode.c \
	src/record/encode.c src/record/encode.h \
	src/record/event_names.c src/record/event_names.h \
	src/record/item_types.h src/record/items.h \
	src/record/probe_types.h \
	src/record/record.h \
	src/record/recording.c src/record/recording.h \
	src/record/resource.c src/record/resource.h \
	src/record/sorter.c src/record/sorter.h \
	src/record/span_items.h \
	src/record/system_calls.c src/record/system_calls.h \
	src/record/wait.c src/record/wait.h \
	src/record/wait_item.c src/record/wait_item.h \
	src/record/wait_types.h \
	src/record/wall_clock.c src/record/wall_clock.h
