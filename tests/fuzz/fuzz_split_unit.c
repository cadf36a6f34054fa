/* Any bytes as the sections of a split DWARF unit, each behind its 16-bit size, after its id. */
#include "symbols/dwarf/split_unit.h"

static struct error *check_call(void *calls, const struct call_source *call)
{
	uint32_t *count = calls;

	/* A caller that did not come earlier would make the chain of inlined calls a loop. */
	if (call->caller != UINT32_MAX && call->caller >= *count)
		abort();
	++*count;
	return NULL;
}

static struct error *check_range(void *calls, UNUSED uint64_t start, UNUSED uint64_t end)
{
	if (!*(uint32_t *)calls)
		abort();
	return NULL;
}

static struct cursor next_section(struct cursor *bytes)
{
	return cursor_split(bytes, cursor_u16(bytes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor bytes = cursor_over(data, size, false);
	struct split_sections sections = { .id = cursor_u64(&bytes) };
	uint32_t calls = 0;
	bool is_found;

	sections.info = next_section(&bytes);
	sections.abbreviations = next_section(&bytes);
	sections.strings = next_section(&bytes);
	sections.string_offsets = next_section(&bytes);
	sections.range_lists = sections.old_ranges = sections.addresses = next_section(&bytes);
	split_package_select(bytes, &sections);
	error_free(split_unit_visit(
		&sections, &(struct split_visitor){ check_call, check_range, &calls }, &is_found));
	return 0;
}
