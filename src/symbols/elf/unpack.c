#include "symbols/elf/unpack.h"

#include <zstd.h>

/* ELFCOMPRESS_ZSTD, which older headers lack. */
#define PACKED_BY_ZSTD 2

static bool unpack_zstd(Elf *elf, Elf_Scn *section, GElf_Shdr *header, const GElf_Chdr *packing,
			unpacked_sections *unpacked)
{
	Elf_Data *data = elf_getdata(section, NULL);
	size_t skipped = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);

	if (packing->ch_type != PACKED_BY_ZSTD || !data || !data->d_buf || data->d_size < skipped ||
	    failed(vector_reserve(unpacked, unpacked->count + 1)))
		return false;

	AUTO_FREE void *bytes = malloc(packing->ch_size + 1);

	if (!bytes || ZSTD_decompress(bytes, packing->ch_size, (const char *)data->d_buf + skipped,
				      data->d_size - skipped) != packing->ch_size)
		return false;
	data->d_buf = unpacked->items[unpacked->count++] = TAKE(bytes);
	data->d_size = header->sh_size = packing->ch_size;
	data->d_type = ELF_T_BYTE;
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	return gelf_update_shdr(section, header);
}

bool section_unpack(Elf *elf, Elf_Scn *section, uint64_t limit, unpacked_sections *unpacked)
{
	GElf_Chdr packing;
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header) || header.sh_size > limit)
		return false;
	if (!(header.sh_flags & SHF_COMPRESSED))
		return true;
	if (!gelf_getchdr(section, &packing) || packing.ch_size > limit)
		return false;
	return elf_compress(section, 0, 0) >= 0 ||
	       unpack_zstd(elf, section, &header, &packing, unpacked);
}

void unpacked_sections_free(unpacked_sections *unpacked)
{
	vector_for_each(bytes, unpacked)
		free(*bytes);
	vector_free(unpacked);
}
