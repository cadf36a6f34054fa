#include "base/build_id.h"

#include <ctype.h>
#include <elf.h>
#include <endian.h>
#include <stdio.h>

#include "base/file.h"

#define MAX_HEADERS_SEARCHED 128
#define GO_BUILD_ID_NOTE 4

struct build_id build_id_from(const void *bytes, size_t size)
{
	struct build_id id = {};

	if (bytes) {
		id.size = MIN(size, BUILD_ID_MAX);
		memcpy(id.bytes, bytes, id.size);
	}
	return id;
}

static bool is_base64(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (!isalnum(bytes[i]) && bytes[i] != '-' && bytes[i] != '_')
			return false;
	return true;
}

bool build_id_is_of_go(const struct build_id *id)
{
	return id->size == BUILD_ID_MAX && is_base64(id->bytes, id->size);
}

/* Its last part is a hash of the program. Build systems may put any text there instead. */
static struct build_id from_go_note(const uint8_t *bytes, size_t size)
{
	if (size <= BUILD_ID_MAX || bytes[size - BUILD_ID_MAX - 1] != '/' ||
	    !is_base64(bytes + size - BUILD_ID_MAX, BUILD_ID_MAX))
		return (struct build_id){};
	return build_id_from(bytes + size - BUILD_ID_MAX, BUILD_ID_MAX);
}

struct build_id build_id_from_notes(struct cursor notes)
{
	struct build_id of_go = {};

	while (notes.left) {
		uint64_t name_size = cursor_u32(&notes), size = cursor_u32(&notes);
		uint32_t type = cursor_u32(&notes);
		const char *name = cursor_take(&notes, ROUND_UP(name_size, 4));
		const void *bytes = cursor_take(&notes, size);

		if (!name || !bytes)
			break;
		if (type == NT_GNU_BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4))
			return build_id_from(bytes, size);
		if (type == GO_BUILD_ID_NOTE && name_size == 4 && !memcmp(name, "Go\0", 4))
			of_go = from_go_note(bytes, size);
		cursor_take(&notes, ROUND_UP(size, 4) - size);
	}
	return of_go;
}

struct elf_reader {
	int fd;
	bool wide, swap;
};

static uint64_t read_word(const struct elf_reader *elf, struct cursor *cursor)
{
	return elf->wide ? cursor_u64(cursor) : cursor_u32(cursor);
}

/* The id in the notes that one program or section header describes. */
static struct build_id id_in_header(const struct elf_reader *elf, uint64_t position,
				    bool is_section)
{
	uint8_t bytes[4096];
	size_t word = elf->wide ? 8 : 4;

	if (!read_exactly(elf->fd, bytes, elf->wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr),
			  position))
		return (struct build_id){};

	struct cursor header = cursor_over(bytes, sizeof(Elf64_Phdr), elf->swap);

	cursor_take(&header, is_section ? 4 : 0);
	if (cursor_u32(&header) != (is_section ? SHT_NOTE : PT_NOTE))
		return (struct build_id){};
	cursor_take(&header, is_section ? 2 * word : word - 4);

	uint64_t offset = read_word(elf, &header);

	cursor_take(&header, is_section ? 0 : 2 * word);

	uint64_t size = read_word(elf, &header);

	size = MIN(size, sizeof(bytes));
	if (!read_exactly(elf->fd, bytes, size, offset))
		return (struct build_id){};
	return build_id_from_notes(cursor_over(bytes, size, elf->swap));
}

struct build_id build_id_of_file(int fd)
{
	uint8_t bytes[sizeof(Elf64_Ehdr)];
	struct build_id id = {};

	if (!read_exactly(fd, bytes, sizeof(bytes), 0) || memcmp(bytes, ELFMAG, SELFMAG) != 0)
		return id;

	struct elf_reader elf = { fd, bytes[EI_CLASS] == ELFCLASS64,
				  (bytes[EI_DATA] == ELFDATA2LSB) !=
					  (BYTE_ORDER == LITTLE_ENDIAN) };
	struct cursor header = cursor_over(bytes, sizeof(bytes), elf.swap);
	uint64_t tables[2];

	cursor_take(&header, offsetof(Elf64_Ehdr, e_entry));
	read_word(&elf, &header);
	tables[0] = read_word(&elf, &header);
	tables[1] = read_word(&elf, &header);
	cursor_take(&header, sizeof(Elf64_Word) + sizeof(Elf64_Half)); /* e_flags, e_ehsize */
	/* Segments first; modules and some debug files have their notes only as sections. */
	for (size_t table = 0; table < 2; table++) {
		uint64_t stride = cursor_u16(&header), count = cursor_u16(&header);

		for (uint64_t i = 0; i < MIN(count, MAX_HEADERS_SEARCHED); i++) {
			struct build_id found =
				id_in_header(&elf, tables[table] + i * stride, table == 1);

			if (found.size && !build_id_is_of_go(&found))
				return found;
			if (found.size)
				id = found;
		}
	}
	return id;
}

bool build_id_parse(const char *text, struct build_id *id)
{
	size_t length = strspn(text, "0123456789abcdefABCDEF");

	*id = (struct build_id){};
	if (text[length] || length < 4 || length % 2 || length / 2 > BUILD_ID_MAX)
		return false;
	for (; *text; text += 2)
		id->bytes[id->size++] = strtoul((char[]){ text[0], text[1], '\0' }, NULL, 16);
	return true;
}

struct build_id_text build_id_format(const struct build_id *id)
{
	struct build_id_text hex = {};

	for (size_t i = 0; i < id->size; i++)
		snprintf(hex.text + 2 * i, 3, "%02x", id->bytes[i]);
	return hex;
}
