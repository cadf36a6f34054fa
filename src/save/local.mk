libptop_a_SOURCES += \
	src/save/dump.c src/save/dump.h \
	src/save/hits.c src/save/hits.h \
	src/save/item_writer.c src/save/item_writer.h \
	src/save/names.c src/save/names.h \
	src/save/recorder.c src/save/recorder.h \
	src/save/replay.c src/save/replay.h \
	src/save/replay_order.c \
	src/save/replay_private.h \
	src/save/saver.c src/save/saver.h \
	src/save/sink.c src/save/sink.h
