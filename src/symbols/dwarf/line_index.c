#include "symbols/dwarf/line_index.h"

#include <dwarf.h>

#define MAX_NESTING 256
#define MAX_DWARF_BYTES (4 * GIB)

static const char *const line_sections[] = { "info",	    "abbrev", "line",	"line_str", "str",
					     "str_offsets", "addr",   "ranges", "rnglists", NULL };

/* Code that the linker dropped is still described, at address 0 or thereabouts. */
static struct error *add_span(const struct line_index *index, struct code_span span,
			      span_vector *spans)
{
	if (!span.start || span.start >= span.end ||
	    !code_layout_segment(&index->layout, span.start))
		return NULL;
	return vector_push(spans, span);
}

static struct error *add_spans(const struct line_index *index, Dwarf_Die *die, size_t item,
			       span_vector *spans)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		TRY(add_span(index, (struct code_span){ start, end, (uint32_t)item, NO_ITEM },
			     spans));
	return NULL;
}

/* Of calls with the same span, the outer has the lower number. */
static int outer_first(const void *left, const void *right)
{
	const struct code_span *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(b->end, a->end) ?: COMPARE(a->item, b->item);
}

/* Looks outward from span @at for one that reaches @address. */
static uint32_t span_reaching(const span_vector *spans, uint32_t at, uint64_t address)
{
	while (at != NO_ITEM && spans->items[at].end <= address)
		at = spans->items[at].around;
	return at;
}

static void nest_spans(span_vector *spans)
{
	vector_shrink(spans);
	vector_sort(spans, outer_first);
	for (uint32_t at = 1; at < spans->count; at++)
		spans->items[at].around = span_reaching(spans, at - 1, spans->items[at].start);
}

static uint32_t innermost_item(const span_vector *spans, uint64_t address)
{
	size_t after = PARTITION_POINT(at, spans->count, spans->items[at].start <= address);
	uint32_t found = after ? span_reaching(spans, (uint32_t)after - 1, address) : NO_ITEM;

	return found == NO_ITEM ? NO_ITEM : spans->items[found].item;
}

static struct error *list_units(struct line_index *index)
{
	Dwarf_Die die;

	for (Dwarf_CU *unit = NULL;
	     !dwarf_get_units(index->main.dwarf, unit, &unit, NULL, NULL, &die, NULL);) {
		size_t before = index->unit_spans.count;

		if (!die.addr)
			continue;
		TRY(vector_reserve(&index->units, index->units.count + 1));
		TRY(add_spans(index, &die, index->units.count, &index->unit_spans));
		if (index->unit_spans.count > before)
			index->units.items[index->units.count++] = (struct line_unit){ .die = die };
	}
	nest_spans(&index->unit_spans);
	return NULL;
}

static struct error *read_shared(struct line_index *index, const struct binary_request *request,
				 int fd)
{
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	struct cursor link = elf_reader_bytes(elf, elf_reader_section(elf, ".gnu_debugaltlink"));
	const char *path = cursor_string(&link);

	if (!link.left)
		return NULL;

	struct build_id id = build_id_from(link.at, link.left);
	AUTO_CLOSE int shared = request_open_alt(request, path, &id);

	TRY(dwarf_copy_read(&index->shared, shared, line_sections, MAX_DWARF_BYTES));
	if (index->shared.dwarf)
		dwarf_setalt(index->main.dwarf, index->shared.dwarf);
	return NULL;
}

static struct error *read_layout(struct line_index *index, const struct binary_request *request,
				 int fd)
{
	AUTO_ELF Elf *elf = elf_reader_open(fd);

	TRY(code_layout_read(&index->layout, elf));
	if (request->identity.kind == BINARY_KERNEL &&
	    !code_layout_anchor(&index->layout, elf, request->path.text))
		code_layout_deinit(&index->layout);
	return NULL;
}

static struct error *read_go_lines(struct line_index *index, int fd)
{
	AUTO_ELF Elf *elf = elf_reader_open(fd);

	if (!elf || !pclntab_find(&index->go, elf))
		return NULL;
	TRY(code_layout_read(&index->layout, elf));
	elf_cntl(elf, ELF_C_FDDONE);
	index->go_file = TAKE(elf);
	return NULL;
}

static struct error *prepare_for_split_units(struct line_index *index,
					     const struct binary_request *request)
{
	vector_for_each(unit, &index->units) {
		if (!is_skeleton(&unit->die))
			continue;
		TRY_ALLOC(index->request = malloc(sizeof(*request)));
		*index->request = *request;
		split_package_open(&index->package, request);
		break;
	}
	return NULL;
}

struct error *line_index_load(struct line_index *index, const struct binary_request *request)
{
	AUTO_CLOSE int fd = request_open(request), debug = -1;
	bool is_kernel = request->identity.kind == BINARY_KERNEL;

	/*
	 * A debug file does not keep the file offsets of the code, which only a kernel can do
	 * without.
	 */
	if (fd < 0 && !is_kernel)
		return NULL;
	TRY(dwarf_copy_read(&index->main, fd, line_sections, MAX_DWARF_BYTES));
	if (!index->main.dwarf) {
		debug = request_open_debug(request, fd);
		TRY(dwarf_copy_read(&index->main, debug, line_sections, MAX_DWARF_BYTES));
	}
	if (!index->main.dwarf)
		return is_kernel ? NULL : read_go_lines(index, fd);

	int described = debug >= 0 ? debug : fd;

	TRY(read_layout(index, request, is_kernel ? described : fd));
	TRY(read_shared(index, request, described));
	TRY(list_units(index));
	TRY(prepare_for_split_units(index, request));
	index->bytes = index->main.bytes + index->shared.bytes + vector_bytes(&index->units) +
		       vector_bytes(&index->unit_spans);
	return NULL;
}

void line_index_deinit(struct line_index *index)
{
	vector_for_each(unit, &index->units) {
		vector_free(&unit->calls);
		vector_free(&unit->split_calls);
		vector_free(&unit->call_spans);
	}
	vector_free(&index->units);
	vector_free(&index->unit_spans);
	dwarf_copy_deinit(&index->main);
	dwarf_copy_deinit(&index->shared);
	code_layout_deinit(&index->layout);
	split_file_deinit(&index->package);
	text_vector_free(&index->split_names);
	elf_end(index->go_file);
	free(index->request);
	*index = (struct line_index){};
}

static bool may_hold_code(int tag)
{
	switch (tag) {
	case DW_TAG_subprogram:
	case DW_TAG_inlined_subroutine:
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return true;
	default:
		return false;
	}
}

static struct error *collect_calls(const struct line_index *index, struct line_unit *unit,
				   Dwarf_Die *parent, uint32_t caller, unsigned depth)
{
	Dwarf_Die die;

	if (depth == MAX_NESTING || dwarf_child(parent, &die))
		return NULL;
	do {
		int tag = dwarf_tag(&die);
		uint32_t inside = tag == DW_TAG_subprogram ? NO_ITEM : caller;

		if (tag == DW_TAG_inlined_subroutine) {
			inside = (uint32_t)unit->calls.count;
			TRY(vector_push(&unit->calls, (struct inlined_call){ die, caller }));
			TRY(add_spans(index, &die, inside, &unit->call_spans));
		}
		if (may_hold_code(tag))
			TRY(collect_calls(index, unit, &die, inside, depth + 1));
	} while (!dwarf_siblingof(&die, &die));
	return NULL;
}

struct split_reading {
	struct line_index *index;
	struct line_unit *unit;
	struct map copies; /* of the names, by their addresses in the file that is about to close */
};

static void split_reading_deinit(struct split_reading *reading)
{
	map_deinit(&reading->copies);
}

static struct error *keep_name(struct split_reading *reading, const char **name)
{
	const char *original = *name;
	text_vector *names = &reading->index->split_names;

	if (!original || (*name = map_get_pointer(&reading->copies, (uintptr_t)original)))
		return NULL;
	TRY(text_vector_add(names, original, strlen(original)));
	*name = *vector_last(names);
	return map_set_pointer(&reading->copies, (uintptr_t)original, *vector_last(names));
}

static struct error *add_split_call(void *context, const struct call_source *found)
{
	struct split_reading *reading = context;
	struct call_source call = *found;

	TRY(keep_name(reading, &call.name));
	TRY(keep_name(reading, &call.linkage_name));
	TRY(vector_push(&reading->unit->split_calls, call));
	return vector_push(&reading->unit->calls, (struct inlined_call){ .caller = call.caller });
}

static struct error *add_split_range(void *context, uint64_t start, uint64_t end)
{
	struct split_reading *reading = context;
	struct line_unit *unit = reading->unit;

	return add_span(reading->index,
			(struct code_span){ start, end, unit->calls.count - 1, NO_ITEM },
			&unit->call_spans);
}

static struct error *collect_split_calls(struct line_index *index, struct line_unit *unit)
{
	AUTO(split_reading_deinit) struct split_reading reading = { index, .unit = unit };

	return split_visit(&index->main, &unit->die, &index->package, index->request,
			   &(struct split_visitor){ add_split_call, add_split_range, &reading });
}

static struct error *read_calls(struct line_index *index, struct line_unit *unit)
{
	unit->calls.count = unit->split_calls.count = unit->call_spans.count = 0;
	if (index->request && is_skeleton(&unit->die))
		TRY(collect_split_calls(index, unit));
	else
		TRY(collect_calls(index, unit, &unit->die, NO_ITEM, 0));
	nest_spans(&unit->call_spans);
	vector_shrink(&unit->calls);
	unit->calls_read = true;
	index->bytes += vector_bytes(&unit->calls) + vector_bytes(&unit->call_spans);
	return NULL;
}

struct error *line_index_find(struct line_index *index, uint64_t address, struct line_unit **unit,
			      uint32_t *call)
{
	uint32_t number = innermost_item(&index->unit_spans, address);

	*unit = number == NO_ITEM ? NULL : &index->units.items[number];
	*call = NO_ITEM;
	if (!*unit)
		return NULL;
	if (!(*unit)->calls_read)
		TRY(read_calls(index, *unit));
	*call = innermost_item(&(*unit)->call_spans, address);
	return NULL;
}
