#include "symbols/dwarf/line_lookup.h"

#include <dwarf.h>

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint64_t number_attribute(Dwarf_Die *die, unsigned name, uint64_t fallback)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? fallback : value;
}

static struct found_place place_of_address(struct line_unit *unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
	int line;

	if (!row || dwarf_lineno(row, &line))
		return (struct found_place){};
	return (struct found_place){ text_attribute(&unit->die, DW_AT_comp_dir),
				     dwarf_linesrc(row, NULL, NULL), .line = (uint32_t)line };
}

static struct call_source describe_call(struct line_unit *unit, uint32_t number)
{
	Dwarf_Die *die = &unit->calls.items[number].die;

	if (unit->split_calls.count)
		return unit->split_calls.items[number];
	return (struct call_source){
		.name = text_attribute(die, DW_AT_name),
		.linkage_name = text_attribute(die, DW_AT_linkage_name)
					?: text_attribute(die, DW_AT_MIPS_linkage_name),
		.file = number_attribute(die, DW_AT_call_file, UINT32_MAX),
		.line = number_attribute(die, DW_AT_call_line, 0),
	};
}

static struct found_place place_of_call(struct line_unit *unit, const struct call_source *call)
{
	struct found_place place = { text_attribute(&unit->die, DW_AT_comp_dir),
				     .line = call->line };
	Dwarf_Files *files;
	size_t count;

	if (!dwarf_getsrcfiles(&unit->die, &files, &count) && call->file < count)
		place.file = dwarf_filesrc(files, call->file, NULL, NULL);
	return place;
}

static struct error *look_up_go(const struct line_index *index, uint64_t address,
				found_places *places)
{
	struct found_place place = {};

	place.file = pclntab_place(&index->go, address, &place.line);
	return place.file ? vector_push(places, place) : NULL;
}

struct error *line_lookup(struct line_index *index, uint64_t offset, found_places *places)
{
	size_t first = places->count;
	struct line_unit *unit;
	uint64_t address;
	uint32_t call;

	if (!code_layout_address(&index->layout, offset, &address))
		return NULL;
	if (index->go_file)
		return look_up_go(index, address, places);
	TRY(line_index_find(index, address, &unit, &call));
	if (!unit)
		return NULL;

	struct found_place place = place_of_address(unit, address);

	for (; call != NO_ITEM; call = unit->calls.items[call].caller) {
		struct call_source described = describe_call(unit, call);

		place.linkage_name = described.linkage_name;
		place.inlined = described.name ?: place.linkage_name ?: "[inlined]";
		/* When they are too many, the outermost place still comes last. */
		if (places->count - first < MAX_INLINE_DEPTH - 1)
			TRY(vector_push(places, place));
		place = place_of_call(unit, &described);
	}
	return place.file || places->count > first ? vector_push(places, place) : NULL;
}
