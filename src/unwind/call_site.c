#include "unwind/call_site.h"

#include <endian.h>

#include "base/file.h"

#define MAX_CACHED_SITES ((size_t)64 * 1024)

/* The code just before and after a return address. */
struct surroundings {
	uint8_t before[8], after[3];
};

struct call {
	bool is_indirect, is_direct;
	int64_t distance; /* from the return address to the target */
};

/* Of an x86 instruction with one opcode byte, from its ModRM byte and the next. */
static size_t x86_length(uint8_t modrm, uint8_t sib)
{
	uint8_t mode = modrm >> 6, base = modrm & 7;
	bool has_sib = mode != 3 && base == 4;
	bool is_absolute = !mode && (has_sib ? sib & 7 : base) == 5;

	return 2 + has_sib + (mode == 1) + (mode == 2 || is_absolute ? 4 : 0);
}

static uint32_t last_word(const struct surroundings *code)
{
	uint32_t word;

	memcpy(&word, code->before + sizeof(code->before) - sizeof(word), sizeof(word));
	return le32toh(word);
}

static struct call decode_x86(const struct surroundings *code)
{
	const uint8_t *end = code->before + sizeof(code->before);
	struct call call = { .is_direct = end[-5] == 0xe8, .distance = (int32_t)last_word(code) };

	for (size_t length = 2; length < sizeof(code->before); length++) {
		const uint8_t *start = end - length;

		call.is_indirect |= start[0] == 0xff && (start[1] & 0x38) == 0x10 &&
				    x86_length(start[1], length > 2 ? start[2] : 0) == length;
	}
	return call;
}

static struct call decode_aarch64(const struct surroundings *code)
{
	uint32_t instruction = last_word(code);

	return (struct call){ .is_indirect = (instruction & 0xfefff000) == 0xd63f0000, /* blr */
			      .is_direct = (instruction & 0xfc000000) == 0x94000000,   /* bl */
			      .distance = (int32_t)(instruction << 6) / 16 - 4 };
}

/* Such code begins by loading the number of that system call. */
static bool is_sigreturn(const struct surroundings *code)
{
	static const uint8_t starts[][sizeof(code->after)] = {
		{ 0x48, 0xc7, 0xc0 }, /* mov $15, %rax */
		{ 0xb8, 0x0f, 0x00 }, /* mov $15, %eax */
		{ 0x68, 0x11, 0x80 }, /* mov x8, #139 */
	};

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (!memcmp(code->after, starts[i], sizeof(code->after)))
			return true;
	return false;
}

static enum call_kind kind_of_target(struct unwind_tables *tables, uint64_t target)
{
	if (unwind_tables_has_stub_at(tables, target))
		return CALL_INDIRECT;

	AUTO_FREE Dwarf_Frame *rules = unwind_tables_find(tables, target);

	return rules ? CALL_TO_RULES : CALL_TO_BARE_CODE;
}

struct code_reading {
	uint64_t offset;
	struct surroundings code;
	bool is_read;
};

static void read_surroundings(int fd, void *data)
{
	struct code_reading *reading = data;

	reading->is_read = read_exactly(fd, &reading->code, sizeof(reading->code),
					reading->offset - sizeof(reading->code.before));
}

static struct call_site decode_site(struct unwind_tables *tables,
				    const struct code_reading *reading)
{
	static const uint8_t move_result_and_call[] = { 0x89, 0xc7, 0xe8 };
	bool is_x86 = tables->architecture->machine == EM_X86_64;
	struct surroundings code = reading->code;
	uint64_t address;

	if (!reading->is_read ||
	    !code_layout_address(&tables->layout, reading->offset - 1, &address))
		return (struct call_site){ .kind = CALL_UNREADABLE };

	struct call call = is_x86 ? decode_x86(&code) : decode_aarch64(&code);
	uint64_t target = address + 1 + call.distance;

	if (call.is_direct && code_layout_segment(&tables->layout, target))
		return (struct call_site){ kind_of_target(tables, target), .target = target };
	if (!call.is_indirect)
		return (struct call_site){ .kind = is_sigreturn(&code) ? CALL_OF_SIGNAL_HANDLER
								       : CALL_NONE };
	return (struct call_site){ CALL_INDIRECT,
				   .passes_on_result =
					   is_x86 && !memcmp(code.after, move_result_and_call,
							     sizeof(code.after)) };
}

struct error *call_site_at(struct unwind_tables *tables, uint64_t offset, struct call_site *site)
{
	struct known_site {
		uint64_t offset;
		struct call_site site;
	};
	struct table *sites = &tables->call_sites;

	if (!sites->item_size)
		*sites = TABLE_OF(struct known_site, uint64_t);

	uint32_t number = table_find(sites, &offset);
	struct code_reading reading = { .offset = offset };

	if (number != TABLE_ABSENT) {
		*site = ((const struct known_site *)table_at(sites, number))->site;
		return NULL;
	}
	*site = (struct call_site){ .kind = CALL_UNREADABLE };
	if (!binary_inspect(tables->binary, NULL, read_surroundings, &reading, sizeof(reading)))
		return NULL;
	*site = decode_site(tables, &reading);
	if (sites->count >= MAX_CACHED_SITES)
		table_deinit(sites);
	TRY(table_intern(sites, &offset, &number));
	((struct known_site *)table_at(sites, number))->site = *site;
	unwind_tables_account(tables);
	return NULL;
}
