libptop_a_SOURCES += \
	src/symbols/binary.c src/symbols/binary.h \
	src/symbols/binary_private.h \
	src/symbols/binary_request.c \
	src/symbols/code_map.c src/symbols/code_map.h \
	src/symbols/demangle.c src/symbols/demangle.h \
	src/symbols/expectations.c \
	src/symbols/explain.c \
	src/symbols/functions.c \
	src/symbols/identity.c \
	src/symbols/loading.c \
	src/symbols/registry.h \
	src/symbols/request.c src/symbols/request.h \
	src/symbols/symbol_table.c src/symbols/symbol_table.h \
	src/symbols/type.h \
	src/symbols/types.c \
	src/symbols/cache/cache.c src/symbols/cache/cache.h \
	src/symbols/cache/cache_tree.c src/symbols/cache/cache_tree.h \
	src/symbols/cache/download.c src/symbols/cache/download.h \
	src/symbols/cache/cache_binaries.c \
	src/symbols/disassembly/decoders.c src/symbols/disassembly/decoders.h \
	src/symbols/disassembly/disassemble.c src/symbols/disassembly/disassemble.h \
	src/symbols/disassembly/effects.c src/symbols/disassembly/effects.h \
	src/symbols/dwarf/dwarf_copy.c src/symbols/dwarf/dwarf_copy.h \
	src/symbols/dwarf/inlining.c src/symbols/dwarf/inlining.h \
	src/symbols/dwarf/line_index.c src/symbols/dwarf/line_index.h \
	src/symbols/dwarf/line_lookup.c src/symbols/dwarf/line_lookup.h \
	src/symbols/dwarf/lines.c src/symbols/dwarf/lines.h \
	src/symbols/dwarf/source.c \
	src/symbols/dwarf/split_file.c src/symbols/dwarf/split_file.h \
	src/symbols/dwarf/split_unit.c src/symbols/dwarf/split_unit.h \
	src/symbols/elf/code_layout.c src/symbols/elf/code_layout.h \
	src/symbols/elf/debug_file.c \
	src/symbols/elf/dynamic.c src/symbols/elf/dynamic.h \
	src/symbols/elf/eh_frame.c src/symbols/elf/eh_frame.h \
	src/symbols/elf/elf_binary.c \
	src/symbols/elf/exports.c src/symbols/elf/exports.h \
	src/symbols/elf/elf_reader.c src/symbols/elf/elf_reader.h \
	src/symbols/elf/elf_symbols.c src/symbols/elf/elf_symbols.h \
	src/symbols/elf/plt.c src/symbols/elf/plt.h \
	src/symbols/elf/variables.c src/symbols/elf/variables.h \
	src/symbols/elf/unpack.c src/symbols/elf/unpack.h \
	src/symbols/go/pclntab.c src/symbols/go/pclntab.h \
	src/symbols/jit/jit.c src/symbols/jit/jit.h \
	src/symbols/jit/jit_binary.c \
	src/symbols/jit/jit_files.c src/symbols/jit/jit_files.h \
	src/symbols/jit/jit_formats.c src/symbols/jit/jit_formats.h \
	src/symbols/kernel/kernel_binary.c \
	src/symbols/kernel/kernel_symbols.c src/symbols/kernel/kernel_symbols.h
