libptop_a_SOURCES += \
	src/base/buffer.c src/base/buffer.h \
	src/base/build_id.c src/base/build_id.h \
	src/base/clock.h \
	src/base/cpu_set.c src/base/cpu_set.h \
	src/base/crc32.c src/base/crc32.h \
	src/base/cursor.h \
	src/base/deadline.c src/base/deadline.h \
	src/base/directory.c src/base/directory.h \
	src/base/elision.c src/base/elision.h \
	src/base/error.c src/base/error.h \
	src/base/file.c src/base/file.h \
	src/base/hash.h \
	src/base/helper.c src/base/helper.h \
	src/base/huge.h \
	src/base/intern.c src/base/intern.h \
	src/base/linux_abi.h \
	src/base/lookalike.c src/base/lookalike.h \
	src/base/macros.h \
	src/base/map.c src/base/map.h \
	src/base/output.c src/base/output.h \
	src/base/pool.c src/base/pool.h \
	src/base/prefetch.h \
	src/base/secret_names.c src/base/secret_names.h \
	src/base/secrets.c src/base/secrets.h \
	src/base/shorten.c src/base/shorten.h \
	src/base/shorten_command.c \
	src/base/shorten_symbol.c \
	src/base/stream.c src/base/stream.h \
	src/base/suggest.c src/base/suggest.h \
	src/base/table.c src/base/table.h \
	src/base/text.c src/base/text.h \
	src/base/thread.c src/base/thread.h \
	src/base/trusted_path.c src/base/trusted_path.h \
	src/base/units.c src/base/units.h \
	src/base/vector.c src/base/vector.h \
	src/base/when.c src/base/when.h \
	src/base/workers.c src/base/workers.h \
	src/base/write_queue.c src/base/write_queue.h

unit_tests += tests/unit/test_deadline
end_to_end_tests += tests/e2e/test_stalls.py
