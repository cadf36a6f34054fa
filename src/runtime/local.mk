libptop_a_SOURCES += \
	src/runtime/bpf_walker.h \
	src/runtime/language.c src/runtime/language.h \
	src/runtime/remote.c src/runtime/remote.h \
	src/runtime/runtime.c src/runtime/runtime.h \
	src/runtime/hotspot/blobs.c \
	src/runtime/hotspot/frames.c \
	src/runtime/hotspot/hotspot.c \
	src/runtime/hotspot/jvm.c src/runtime/hotspot/jvm.h \
	src/runtime/hotspot/layout.c src/runtime/hotspot/layout.h \
	src/runtime/hotspot/methods.c \
	src/runtime/hotspot/objects.c \
	src/runtime/hotspot/scopes.c \
	src/runtime/hotspot/threads.c \
	src/runtime/hotspot/unread.c src/runtime/hotspot/unread.h \
	src/runtime/interpreter/abi.h \
	src/runtime/interpreter/codes.c src/runtime/interpreter/codes.h \
	src/runtime/interpreter/interpreter.c src/runtime/interpreter/interpreter.h \
	src/runtime/interpreter/outside.c src/runtime/interpreter/outside.h \
	src/runtime/interpreter/script_chain.c \
	src/runtime/interpreter/script_runtime.c src/runtime/interpreter/script_runtime.h \
	src/runtime/interpreter/walk.h \
	src/runtime/jit/cache.c src/runtime/jit/cache.h \
	src/runtime/jit/chain.c \
	src/runtime/jit/process.c src/runtime/jit/process.h \
	src/runtime/jit/walk.c src/runtime/jit/walk.h \
	src/runtime/php/php.c \
	src/runtime/php/walk.h \
	src/runtime/python/abi.h \
	src/runtime/python/chain.c \
	src/runtime/python/code.c src/runtime/python/code.h \
	src/runtime/python/functions.c src/runtime/python/functions.h \
	src/runtime/python/interpreter.c src/runtime/python/interpreter.h \
	src/runtime/python/layouts.c src/runtime/python/layouts.h \
	src/runtime/python/outside.c src/runtime/python/outside.h \
	src/runtime/python/python.c src/runtime/python/python.h \
	src/runtime/python/thread_name.h \
	src/runtime/python/walk.h \
	src/runtime/ruby/ruby.c \
	src/runtime/ruby/walk.h \
	src/runtime/v8/code.c \
	src/runtime/v8/command.c src/runtime/v8/command.h \
	src/runtime/v8/frames.c \
	src/runtime/v8/functions.c \
	src/runtime/v8/heap.h \
	src/runtime/v8/layout.c src/runtime/v8/layout.h \
	src/runtime/v8/objects.c \
	src/runtime/v8/positions.c \
	src/runtime/v8/v8.c
