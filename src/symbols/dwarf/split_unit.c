#include "symbols/dwarf/split_unit.h"

#include <dwarf.h>

#include "base/map.h"
#include "base/vector.h"

#define MAX_NESTING 256
#define MAX_ORIGINS 8
#define MAX_ATTRIBUTES 256
#define MAX_RANGES_OF_CALL 4096
#define STRING_OFFSETS_HEADER 8
#define RANGE_LISTS_HEADER 12
#define NO_CALLER UINT32_MAX

struct unit {
	const struct split_sections *sections;
	struct cursor bytes; /* with its header, since references count from there */
	uint16_t version;
	uint8_t address_size;
	struct map abbreviations; /* by code: 1 + the offset of its tag */
};

/* What is wanted of a debugging information entry. */
struct entry {
	uint64_t tag; /* 0 at the end of a list of children */
	bool has_children, has_ranges, high_is_size;
	const char *name, *linkage_name;
	uint64_t origin, low, high, ranges, file, line, id;
};

struct value {
	uint64_t number;
	const char *text;
};

static struct cursor skipping(struct cursor bytes, uint64_t size)
{
	cursor_take(&bytes, size);
	return bytes;
}

static uint64_t read_number(struct cursor *bytes, size_t size)
{
	uint64_t low;

	switch (size) {
	case 1:
		return cursor_u8(bytes);
	case 2:
		return cursor_u16(bytes);
	case 3: /* only little-endian machines have been seen to use it */
		low = cursor_u16(bytes);
		return low | (uint64_t)cursor_u8(bytes) << 16;
	case 4:
		return cursor_u32(bytes);
	default:
		return cursor_u64(bytes);
	}
}

static uint64_t item_at(struct cursor items, uint64_t index, size_t size)
{
	cursor_take_array(&items, index, size);
	return read_number(&items, size);
}

static uint64_t address_at(const struct unit *unit, uint64_t index)
{
	return item_at(unit->sections->addresses, index, unit->address_size);
}

static const char *string_at(const struct unit *unit, uint64_t index)
{
	struct cursor offsets = skipping(unit->sections->string_offsets,
					 unit->version >= 5 ? STRING_OFFSETS_HEADER : 0);
	struct cursor text = skipping(unit->sections->strings, item_at(offsets, index, 4));

	return index < offsets.left / 4 ? cursor_string(&text) : "";
}

static struct value read_value(const struct unit *unit, uint64_t form, struct cursor *bytes)
{
	switch (form) {
	case DW_FORM_flag_present:
		return (struct value){};
	case DW_FORM_data1:
	case DW_FORM_ref1:
	case DW_FORM_flag:
		return (struct value){ .number = cursor_u8(bytes) };
	case DW_FORM_data2:
	case DW_FORM_ref2:
		return (struct value){ .number = cursor_u16(bytes) };
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_sec_offset:
		return (struct value){ .number = cursor_u32(bytes) };
	case DW_FORM_data8:
	case DW_FORM_ref8:
		return (struct value){ .number = cursor_u64(bytes) };
	case DW_FORM_udata:
	case DW_FORM_sdata:
	case DW_FORM_ref_udata:
	case DW_FORM_loclistx:
		return (struct value){ .number = cursor_varint(bytes) };
	case DW_FORM_addr:
		return (struct value){ .number = read_number(bytes, unit->address_size) };
	case DW_FORM_addrx:
	case DW_FORM_GNU_addr_index:
		return (struct value){ .number = address_at(unit, cursor_varint(bytes)) };
	case DW_FORM_addrx1 ... DW_FORM_addrx4:
		return (struct value){
			.number = address_at(unit, read_number(bytes, form - DW_FORM_addrx1 + 1))
		};
	case DW_FORM_rnglistx:
		return (struct value){ .number = RANGE_LISTS_HEADER +
						 item_at(skipping(unit->sections->range_lists,
								  RANGE_LISTS_HEADER),
							 cursor_varint(bytes), 4) };
	case DW_FORM_string:
		return (struct value){ .text = cursor_string(bytes) };
	case DW_FORM_strx:
	case DW_FORM_GNU_str_index:
		return (struct value){ .text = string_at(unit, cursor_varint(bytes)) };
	case DW_FORM_strx1 ... DW_FORM_strx4:
		return (struct value){
			.text = string_at(unit, read_number(bytes, form - DW_FORM_strx1 + 1))
		};
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_ref_addr:
		cursor_take(bytes, 4);
		break;
	case DW_FORM_ref_sig8:
		cursor_take(bytes, 8);
		break;
	case DW_FORM_data16:
		cursor_take(bytes, 16);
		break;
	case DW_FORM_block:
	case DW_FORM_exprloc:
		cursor_take(bytes, cursor_varint(bytes));
		break;
	case DW_FORM_block1:
		cursor_take(bytes, cursor_u8(bytes));
		break;
	case DW_FORM_block2:
		cursor_take(bytes, cursor_u16(bytes));
		break;
	case DW_FORM_block4:
		cursor_take(bytes, cursor_u32(bytes));
		break;
	default:
		cursor_fail(bytes);
	}
	return (struct value){};
}

static bool is_constant(uint64_t form)
{
	return form == DW_FORM_data1 || form == DW_FORM_data2 || form == DW_FORM_data4 ||
	       form == DW_FORM_data8 || form == DW_FORM_udata || form == DW_FORM_implicit_const;
}

static void keep_value(struct entry *entry, uint64_t attribute, uint64_t form, struct value value)
{
	switch (attribute) {
	case DW_AT_name:
		entry->name = value.text;
		break;
	case DW_AT_linkage_name:
	case DW_AT_MIPS_linkage_name:
		entry->linkage_name = value.text;
		break;
	case DW_AT_abstract_origin:
	case DW_AT_specification:
		entry->origin = value.number;
		break;
	case DW_AT_low_pc:
		entry->low = value.number;
		break;
	case DW_AT_high_pc:
		entry->high = value.number;
		entry->high_is_size = is_constant(form);
		break;
	case DW_AT_ranges:
		entry->ranges = value.number;
		entry->has_ranges = true;
		break;
	case DW_AT_call_file:
		entry->file = value.number;
		break;
	case DW_AT_call_line:
		entry->line = value.number;
		break;
	case DW_AT_GNU_dwo_id:
		entry->id = value.number;
		break;
	default:
		break;
	}
}

/* Steps over the next attribute of an abbreviation. False at its end. */
static bool next_attribute(struct cursor *abbreviation, uint64_t *attribute, uint64_t *form,
			   uint64_t *constant)
{
	*attribute = cursor_varint(abbreviation);
	*form = cursor_varint(abbreviation);
	*constant = *form == DW_FORM_implicit_const ? cursor_varint(abbreviation) : 0;
	return *attribute;
}

static struct error *index_abbreviations(struct unit *unit, uint64_t offset)
{
	struct cursor all = unit->sections->abbreviations, bytes = skipping(all, offset);
	uint64_t code, attribute, form, constant;

	while ((code = cursor_varint(&bytes))) {
		TRY(map_set(&unit->abbreviations, code, all.left - bytes.left + 1));
		cursor_varint(&bytes);
		cursor_u8(&bytes);
		while (next_attribute(&bytes, &attribute, &form, &constant))
			;
	}
	return NULL;
}

static bool read_entry(const struct unit *unit, struct cursor *bytes, struct entry *entry)
{
	uint64_t code = cursor_varint(bytes), position = map_get(&unit->abbreviations, code);
	uint64_t attribute, form, constant;

	*entry = (struct entry){};
	if (!position)
		return !code && !bytes->overrun;

	struct cursor abbreviation = skipping(unit->sections->abbreviations, position - 1);

	entry->tag = cursor_varint(&abbreviation);
	entry->has_children = cursor_u8(&abbreviation);
	for (size_t count = 0; next_attribute(&abbreviation, &attribute, &form, &constant);
	     count++) {
		if (count == MAX_ATTRIBUTES)
			return false;
		keep_value(entry, attribute, form,
			   form == DW_FORM_implicit_const ? (struct value){ .number = constant }
							  : read_value(unit, form, bytes));
	}
	return !bytes->overrun && entry->tag;
}

static struct call_source call_of(const struct unit *unit, struct entry entry, uint32_t caller)
{
	struct call_source call = { .file = entry.file, .line = entry.line, .caller = caller };

	for (size_t i = 0; i < MAX_ORIGINS; i++) {
		struct cursor origin = skipping(unit->bytes, entry.origin);

		call.name = call.name ?: entry.name;
		call.linkage_name = call.linkage_name ?: entry.linkage_name;
		if (!entry.origin || !read_entry(unit, &origin, &entry))
			break;
	}
	return call;
}

static struct error *visit_old_ranges(const struct unit *unit, uint64_t offset,
				      const struct split_visitor *visitor)
{
	struct cursor bytes = skipping(unit->sections->old_ranges, offset);
	uint64_t base = unit->sections->base_address;

	for (size_t i = 0; i < MAX_RANGES_OF_CALL; i++) {
		uint64_t start = read_number(&bytes, unit->address_size);
		uint64_t end = read_number(&bytes, unit->address_size);

		if (!start && !end)
			break;
		if (start == UINT64_MAX >> (64 - 8 * unit->address_size))
			base = end;
		else
			TRY(visitor->range(visitor->context, base + start, base + end));
	}
	return NULL;
}

static struct error *visit_range_list(const struct unit *unit, uint64_t offset,
				      const struct split_visitor *visitor)
{
	struct cursor bytes = skipping(unit->sections->range_lists, offset);
	uint64_t base = unit->sections->base_address;

	for (size_t i = 0; i < MAX_RANGES_OF_CALL; i++) {
		uint8_t kind = cursor_u8(&bytes);
		uint64_t first = cursor_varint(&bytes);

		if (kind == DW_RLE_base_addressx) {
			base = address_at(unit, first);
			continue;
		}

		uint64_t second = cursor_varint(&bytes), start = address_at(unit, first);

		/* The other kinds hold addresses, which a file without relocations cannot have. */
		if (kind == DW_RLE_startx_endx)
			TRY(visitor->range(visitor->context, start, address_at(unit, second)));
		else if (kind == DW_RLE_startx_length)
			TRY(visitor->range(visitor->context, start, start + second));
		else if (kind == DW_RLE_offset_pair)
			TRY(visitor->range(visitor->context, base + first, base + second));
		else
			break;
	}
	return NULL;
}

static struct error *visit_call(const struct unit *unit, const struct entry *entry, uint32_t caller,
				const struct split_visitor *visitor)
{
	struct call_source call = call_of(unit, *entry, caller);

	TRY(visitor->call(visitor->context, &call));
	if (!entry->has_ranges)
		return visitor->range(visitor->context, entry->low,
				      entry->high + (entry->high_is_size ? entry->low : 0));
	return unit->version >= 5 ? visit_range_list(unit, entry->ranges, visitor)
				  : visit_old_ranges(unit, entry->ranges, visitor);
}

/* @bytes are at the children of the unit's own entry. */
static struct error *visit_entries(const struct unit *unit, struct cursor bytes,
				   const struct split_visitor *visitor)
{
	uint32_t callers[MAX_NESTING] = { NO_CALLER }, calls = 0;
	struct entry entry;

	for (size_t depth = 1; depth && depth < MAX_NESTING && read_entry(unit, &bytes, &entry);) {
		uint32_t inside = entry.tag == DW_TAG_subprogram ? NO_CALLER : callers[depth - 1];

		if (entry.tag == DW_TAG_inlined_subroutine) {
			TRY(visit_call(unit, &entry, inside, visitor));
			inside = calls++;
		}
		if (entry.has_children)
			callers[depth++] = inside;
		depth -= !entry.tag;
	}
	return NULL;
}

static void unit_deinit(struct unit *unit)
{
	map_deinit(&unit->abbreviations);
}

static struct error *visit_if_wanted(const struct split_sections *sections, struct cursor bytes,
				     const struct split_visitor *visitor, bool *is_found)
{
	AUTO(unit_deinit) struct unit unit = { sections, .bytes = bytes };
	uint64_t abbreviations, id = 0;
	struct entry entry;

	cursor_u32(&bytes);
	unit.version = cursor_u16(&bytes);
	if (unit.version >= 5) {
		if (cursor_u8(&bytes) != DW_UT_split_compile)
			return NULL;
		unit.address_size = cursor_u8(&bytes);
		abbreviations = cursor_u32(&bytes);
		id = cursor_u64(&bytes);
	} else {
		abbreviations = cursor_u32(&bytes);
		unit.address_size = cursor_u8(&bytes);
	}
	if ((unit.address_size != 4 && unit.address_size != 8) || (id && id != sections->id))
		return NULL;
	TRY(index_abbreviations(&unit, abbreviations));
	*is_found = read_entry(&unit, &bytes, &entry) && (id ?: entry.id) == sections->id;
	return *is_found && entry.has_children ? visit_entries(&unit, bytes, visitor) : NULL;
}

struct error *split_unit_visit(const struct split_sections *sections,
			       const struct split_visitor *visitor, bool *is_found)
{
	enum { MAX_UNITS = 65536 };
	struct cursor info = sections->info;

	*is_found = false;
	for (size_t i = 0; i < MAX_UNITS && info.left && !*is_found; i++) {
		uint64_t length = item_at(info, 0, 4);

		TRY(visit_if_wanted(sections, cursor_split(&info, length + 4), visitor, is_found));
	}
	return NULL;
}

static struct cursor *section_numbered(struct split_sections *sections, uint32_t number,
				       bool is_standard)
{
	switch (number) {
	case DW_SECT_INFO:
		return &sections->info;
	case DW_SECT_ABBREV:
		return &sections->abbreviations;
	case DW_SECT_STR_OFFSETS:
		return &sections->string_offsets;
	case DW_SECT_RNGLISTS:
		return is_standard ? &sections->range_lists : NULL;
	default:
		return NULL;
	}
}

bool split_package_select(struct cursor index, struct split_sections *sections)
{
	enum { MAX_COLUMNS = 16 };
	bool is_standard = cursor_u32(&index) != 2;
	uint64_t columns = cursor_u32(&index), units = cursor_u32(&index),
		 slots = cursor_u32(&index);
	struct cursor ids = cursor_split(&index, 8 * slots), rows = cursor_split(&index, 4 * slots);
	uint64_t row = 0;

	for (uint64_t slot = 0; !row && ids.left; slot++)
		if (cursor_u64(&ids) == sections->id)
			row = item_at(rows, slot, 4);
	if (!row || row > units || columns > MAX_COLUMNS)
		return false;
	/* A row of section numbers comes first, then the offsets of each unit, then the sizes. */
	for (uint64_t column = 0; column < columns; column++) {
		struct cursor *section =
			section_numbered(sections, item_at(index, column, 4), is_standard);

		if (!section)
			continue;
		cursor_take(section, item_at(index, row * columns + column, 4));
		*section =
			cursor_split(section, item_at(index, (units + row) * columns + column, 4));
	}
	return true;
}
