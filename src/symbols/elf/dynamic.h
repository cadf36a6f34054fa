/* The dynamic symbols of a file without section headers, found as the loader finds them. */
#pragma once

#include "symbols/elf/elf_reader.h"

/* Empty if there are none. It belongs to @elf. */
struct elf_symtab dynamic_symtab(Elf *elf);
