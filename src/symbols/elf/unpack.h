/* Sections that are compressed. libelf knows zlib, but zstd only in some recent builds. */
#pragma once

#include "base/vector.h"
#include "symbols/elf/elf_reader.h"

/* The memory of the sections that libelf could not unpack itself. It must outlive their file. */
typedef VECTOR(void *) unpacked_sections;

/* Afterwards the section reads as a plain one. False if it cannot be, or is too large. */
bool section_unpack(Elf *elf, Elf_Scn *section, uint64_t limit, unpacked_sections *unpacked);
void unpacked_sections_free(unpacked_sections *unpacked);
