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

static struct found_place place_of_call(struct line_unit *unit, Dwarf_Die *call)
{
	struct found_place place = { text_attribute(&unit->die, DW_AT_comp_dir),
				     .line = (uint32_t)number_attribute(call, DW_AT_call_line, 0) };
	uint64_t file = number_attribute(call, DW_AT_call_file, UINT64_MAX);
	Dwarf_Files *files;
	size_t count;

	if (!dwarf_getsrcfiles(&unit->die, &files, &count) && file < count)
		place.file = dwarf_filesrc(files, file, NULL, NULL);
	return place;
}

struct error *line_lookup(struct line_index *index, uint64_t offset, found_places *places)
{
	size_t first = places->count;
	struct line_unit *unit;
	uint64_t address;
	uint32_t call;

	if (!code_layout_address(&index->layout, offset, &address))
		return NULL;
	TRY(line_index_find(index, address, &unit, &call));
	if (!unit)
		return NULL;

	struct found_place place = place_of_address(unit, address);

	for (; call != NO_ITEM; call = unit->calls.items[call].caller) {
		Dwarf_Die *die = &unit->calls.items[call].die;

		place.linkage_name = text_attribute(die, DW_AT_linkage_name)
					     ?: text_attribute(die, DW_AT_MIPS_linkage_name);
		place.inlined = text_attribute(die, DW_AT_name) ?: place.linkage_name ?: "[inlined]";
		/* When they are too many, the outermost place still comes last. */
		if (places->count - first < MAX_INLINE_DEPTH - 1)
			TRY(vector_push(places, place));
		place = place_of_call(unit, die);
	}
	return place.file || places->count > first ? vector_push(places, place) : NULL;
}
