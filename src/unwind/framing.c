#include "unwind/framing.h"

#include "symbols/elf/eh_frame.h"
#include "symbols/go/pclntab.h"

/* A gap between functions of up to this size is padding, and not code without rules. */
#define MAX_PADDING 64
#define MAX_GO_DEPTHS (16 * MIB)
#define MAX_GO_BORDERS 32

/* A function that never moves the stack makes no call, so it can count as its neighbours do. */
static struct error *add_function(void *context, const struct fde *fde)
{
	struct unwind_tables *tables = context;
	const struct architecture *architecture = tables->architecture;
	struct fde_habits habits = fde_habits_of(fde, architecture->fp);
	/* With a link register, compilers go on describing the frame by the stack pointer. */
	bool is_kept = architecture->link == NO_REGISTER ? habits.bases_on_frame_pointer
							 : habits.saves_frame_pointer;
	struct framing_span span = { fde->start, fde->start + fde->size, FRAMING_UNKNOWN };

	if (habits.moves_stack)
		span.framing = is_kept ? FRAMING_KEPT : FRAMING_OMITTED;
	return vector_push(&tables->framing, span);
}

static int by_start(const void *left, const void *right)
{
	const struct framing_span *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

static void join_neighbours(struct unwind_tables *tables)
{
	struct framing_span *last = NULL;

	vector_for_each(span, &tables->framing) {
		if (last && span->start <= last->end + MAX_PADDING &&
		    (span->framing == last->framing || span->framing == FRAMING_UNKNOWN)) {
			last->end = MAX(last->end, span->end);
			continue;
		}
		if (last)
			last->end = MIN(last->end, span->start);
		last = last ? last + 1 : tables->framing.items;
		*last = *span;
	}
	tables->framing.count = last ? last - tables->framing.items + 1 : 0;
	vector_shrink(&tables->framing);
}

static struct error *add_go_code(struct unwind_tables *tables)
{
	struct framing_span rest = { tables->go_text.start,
				     tables->go_text.start + tables->go_text.size, FRAMING_KEPT };

	vector_for_each(border, &tables->go_borders) {
		TRY(vector_push(&tables->framing,
				(struct framing_span){ rest.start, border->start, FRAMING_KEPT }));
		TRY(vector_push(&tables->framing, (struct framing_span){ border->start, border->end,
									 FRAMING_OMITTED }));
		rest.start = border->end;
	}
	return vector_push(&tables->framing, rest);
}

struct error *framing_read(struct unwind_tables *tables)
{
	tables->framing.count = 0;
	TRY(eh_frame_scan(tables->elf, add_function, tables));
	if (tables->go_depths.count)
		TRY(add_go_code(tables));
	vector_sort(&tables->framing, by_start);
	join_neighbours(tables);
	tables->has_framing = true;
	return NULL;
}

struct error *framing_at(struct unwind_tables *tables, uint64_t offset,
			 struct framing_around *around)
{
	uint64_t address;

	*around = (struct framing_around){};
	if (!tables->has_framing) {
		TRY(framing_read(tables));
		unwind_tables_account(tables);
	}
	if (!code_layout_address(&tables->layout, offset, &address))
		return NULL;

	const struct framing_span *spans = tables->framing.items;
	size_t after = PARTITION_POINT(i, tables->framing.count, spans[i].start <= address);

	if (after && address < spans[after - 1].end)
		*around = (struct framing_around){ spans[after - 1].framing,
						   address - spans[after - 1].start,
						   .above = spans[after - 1].end - address };
	return NULL;
}

static struct error *add_go_depths(struct unwind_tables *tables, struct go_values depths)
{
	while (go_values_next(&depths) && tables->go_depths.count < MAX_GO_DEPTHS) {
		uint64_t start = depths.start - tables->go_text.start;

		if (start < tables->go_text.size || depths.end - tables->go_text.start > UINT32_MAX)
			break;
		TRY(vector_push(&tables->go_depths,
				(struct go_depth){ start, MAX(depths.value, 0) }));
		tables->go_text.size = depths.end - tables->go_text.start;
	}
	return NULL;
}

static struct error *add_if_go_border(struct unwind_tables *tables,
				      const struct go_function *function)
{
	static const struct {
		const char *name;
		enum go_border_kind kind;
	} borders[] = {
		{ "runtime.mcall", GO_STACK_SWITCH },
		{ "runtime.morestack", GO_STACK_SWITCH },
		{ "runtime.asyncPreempt", GO_INJECTED_CALL },
		{ "runtime.sigpanic", GO_INJECTED_CALL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(borders) && tables->go_borders.count < MAX_GO_BORDERS;
	     i++)
		if (!strcmp(function->name, borders[i].name))
			return vector_push(&tables->go_borders,
					   (struct go_border){ function->start, function->end,
							       borders[i].kind });
	return NULL;
}

struct error *go_depths_read(struct unwind_tables *tables, Elf *elf)
{
	struct go_function function;
	struct pclntab table;

	if (!pclntab_find(&table, elf))
		return NULL;
	for (uint64_t number = 0; number < table.function_count; number++) {
		if (!pclntab_function(&table, number, &function))
			continue;
		if (!tables->go_depths.count)
			tables->go_text = (struct address_span){ function.start, 0 };
		TRY(add_go_depths(tables, go_values_of(&table, &function, function.depths)));
		TRY(add_if_go_border(tables, &function));
	}
	vector_shrink(&tables->go_depths);
	return NULL;
}

bool go_depth_at(const struct unwind_tables *tables, uint64_t offset, uint32_t *depth)
{
	const struct go_depth *depths = tables->go_depths.items;
	uint64_t address;

	if (!tables->go_depths.count || !code_layout_address(&tables->layout, offset, &address))
		return false;

	uint64_t distance = address - tables->go_text.start;
	size_t after = PARTITION_POINT(i, tables->go_depths.count, depths[i].start <= distance);

	if (!after || distance >= tables->go_text.size)
		return false;
	*depth = depths[after - 1].depth;
	return true;
}

enum go_border_kind go_border_at(const struct unwind_tables *tables, uint64_t offset)
{
	uint64_t address;

	if (!tables->go_borders.count || !code_layout_address(&tables->layout, offset, &address))
		return GO_NO_BORDER;
	vector_for_each(border, &tables->go_borders)
		if (address >= border->start && address < border->end)
			return border->kind;
	return GO_NO_BORDER;
}
