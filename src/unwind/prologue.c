#include "unwind/prologue.h"

#include <endian.h>

#include "base/file.h"
#include "unwind/steppers.h"

#define MAX_CACHED_PROLOGUES 4096
/* How far before an instruction its prologue is looked for. */
#define REACH (16 * KIB)

static const uint8_t set_frame_pointer[] = { 0x48, 0x89, 0xe5 }; /* mov %rsp, %rbp */
/* Of -fstack-clash-protection: sub $4096, %rsp; orq $0, (%rsp) */
static const uint8_t probe_page[] = { 0x48, 0x81, 0xec, 0, 0x10, 0, 0, 0x48, 0x83, 0x0c, 0x24, 0 };

/* The bytes may be part of another instruction, so the rules must change there too. */
static struct error *begins_frame(struct unwind_tables *tables, uint64_t offset, bool *begins)
{
	enum return_place before, after;

	TRY(find_return_place(tables, offset, NULL, &before));
	TRY(find_return_place(tables, offset + sizeof(set_frame_pointer), NULL, &after));
	*begins = before == RETURN_ELSEWHERE && after == RETURN_IN_FRAME_RECORD;
	return NULL;
}

/* By how much the instruction lowers the stack pointer, if it adds or subtracts a constant. */
static int64_t growth_by(const uint8_t *code)
{
	enum { MODRM_SUB = 0xec, MODRM_ADD = 0xc4 };
	uint32_t word;

	if (code[0] != 0x48 || (code[1] != 0x83 && code[1] != 0x81) ||
	    (code[2] != MODRM_SUB && code[2] != MODRM_ADD))
		return 0;
	memcpy(&word, code + 3, sizeof(word));

	int64_t constant = code[1] == 0x83 ? (int8_t)code[3] : (int32_t)le32toh(word);

	return code[2] == MODRM_SUB ? constant : -constant;
}

/* These come with alloca(), with locals that are aligned further, and with a loop of probes. */
static bool makes_size_vary(const uint8_t *code)
{
	bool is_sub_or_cmp = (code[0] & 0xfb) == 0x48 && (code[1] == 0x29 || code[1] == 0x39);
	bool is_and = code[0] == 0x48 && (code[1] == 0x83 || code[1] == 0x81);

	return (is_sub_or_cmp && (code[2] & 0xc7) == 0xc4) || (is_and && code[2] == 0xe4);
}

/* False unless the stack pointer is lowered by a constant, and at most once beside any probes. */
static bool find_locals(const uint8_t *code, const uint8_t *end, uint64_t *size)
{
	bool has_all = false;

	for (*size = 0; code < end; code++) {
		int64_t growth = growth_by(code);

		if (makes_size_vary(code) || (growth > 0 && has_all))
			return false;
		if (growth <= 0)
			continue;
		*size += growth;
		has_all = memcmp(code, probe_page, sizeof(probe_page)) != 0;
	}
	return true;
}

/* The code that leads up to an instruction. */
struct code_reading {
	uint64_t start, length;
	bool is_read;
	uint8_t code[REACH + sizeof(probe_page)];
};

static void read_code(int fd, void *data)
{
	struct code_reading *reading = data;

	reading->is_read = read_exactly(fd, reading->code, reading->length, reading->start);
}

static struct error *decode_prologue(struct unwind_tables *tables, uint64_t offset,
				     const struct code_reading *reading, struct prologue *prologue)
{
	uint64_t length = reading->length, start = reading->start, at = length, locals;
	const uint8_t *code = reading->code;
	uint32_t saved;
	bool begins = false;

	if (!reading->is_read)
		return NULL;
	while (!begins && at--)
		if (!memcmp(code + at, set_frame_pointer, sizeof(set_frame_pointer)))
			TRY(begins_frame(tables, start + at, &begins));
	if (!begins || !find_locals(code + at, code + length, &locals))
		return NULL;
	TRY(count_saved_registers(tables, offset, &saved));
	/* The frame pointer is one of those, and belongs to the record. */
	if (saved && code_layout_address(&tables->layout, start + at, &prologue->address))
		prologue->size = (saved - 1) * sizeof(uint64_t) + locals;
	return NULL;
}

struct error *prologue_of(struct unwind_tables *tables, uint64_t offset, struct prologue *prologue)
{
	struct known_prologue {
		uint64_t offset;
		struct prologue prologue;
	};
	struct table *prologues = &tables->prologues;

	if (!prologues->item_size)
		*prologues = TABLE_OF(struct known_prologue, uint64_t);

	uint32_t number = table_find(prologues, &offset);

	if (number == TABLE_ABSENT) {
		struct known_prologue found = { .offset = offset };
		struct code_reading reading = { .start = saturating_sub(offset + 1, REACH),
						.length = MIN(offset + 1, REACH) };

		*prologue = found.prologue;
		if (!binary_inspect(tables->binary, NULL, read_code, &reading, sizeof(reading)))
			return NULL;
		TRY(decode_prologue(tables, offset, &reading, &found.prologue));
		if (prologues->count >= MAX_CACHED_PROLOGUES)
			table_deinit(prologues);
		TRY(table_intern(prologues, &offset, &number));
		*(struct known_prologue *)table_at(prologues, number) = found;
		unwind_tables_account(tables);
	}
	*prologue = ((const struct known_prologue *)table_at(prologues, number))->prologue;
	return NULL;
}
