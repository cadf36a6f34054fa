libptop_a_SOURCES += \
	src/unwind/call_site.c src/unwind/call_site.h \
	src/unwind/code_reader.c src/unwind/code_reader.h \
	src/unwind/cut.h \
	src/unwind/entry_path.c src/unwind/entry_path.h \
	src/unwind/epilogue.c src/unwind/epilogue.h \
	src/unwind/expression.c src/unwind/expression.h \
	src/unwind/frame.c src/unwind/frame.h \
	src/unwind/framing.c src/unwind/framing.h \
	src/unwind/go.c src/unwind/go.h \
	src/unwind/guess.c \
	src/unwind/packed_rule.h \
	src/unwind/packed_walk.c \
	src/unwind/prologue.c src/unwind/prologue.h \
	src/unwind/root.c \
	src/unwind/rule_index.c src/unwind/rule_index.h \
	src/unwind/step_libunwind.c \
	src/unwind/step_rules.c \
	src/unwind/steppers.h \
	src/unwind/tables.c src/unwind/tables.h \
	src/unwind/unwind.c src/unwind/unwind.h \
	src/unwind/walk.c src/unwind/walk.h
