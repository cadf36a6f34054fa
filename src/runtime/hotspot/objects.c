/* Reads a thread's name from the Java heap. The offsets of the fields come from their classes. */
#include "base/text.h"
#include "runtime/hotspot/jvm.h"

#define MAX_FIELD_TABLE 4096
#define IS_STATIC 8
#define FIRST_JDK_WITH_PACKED_ARRAYS 23

struct field {
	uint32_t access, name, offset;
};

/* Up to JDK 20, a field is six shorts. The offset has a tag of two bits below it. */
static struct field next_of_array(struct cursor *table)
{
	struct field field = { .access = cursor_u16(table) };

	field.name = cursor_u16(table);
	cursor_take(table, 2 * sizeof(uint16_t));
	field.offset = cursor_u32(table) >> 2;
	return field;
}

static struct field next_of_stream(const struct jvm *jvm, struct cursor *table)
{
	/* Each of these flags adds a number: an initial value, a generic signature, a group. */
	enum { OPTIONAL_NUMBERS = 1 << 0 | 1 << 2 | 1 << 4 };
	struct field field = { .name = jvm_unsigned5(jvm, table) };

	jvm_unsigned5(jvm, table);
	field.offset = jvm_unsigned5(jvm, table);
	field.access = jvm_unsigned5(jvm, table);
	for (int left = __builtin_popcount(jvm_unsigned5(jvm, table) & OPTIONAL_NUMBERS); left;
	     left--)
		jvm_unsigned5(jvm, table);
	return field;
}

/* Gives 0 if the class has no such field. @variable holds the address of the class. */
static uint32_t offset_of_field(struct jvm *jvm, uint64_t variable, const char *name)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;
	bool is_stream = layout->class_field_stream;
	uint64_t class = remote_word(memory, variable);
	uint64_t pool = remote_word(memory, class + layout->class_pool);
	uint64_t array = remote_word(
		memory, class + (is_stream ? layout->class_field_stream : layout->class_fields));
	uint64_t size = remote_u32(memory, array) * (is_stream ? 1 : sizeof(uint16_t));
	uint8_t bytes[MAX_FIELD_TABLE];
	struct cursor table = cursor_over(bytes, MIN(size, sizeof(bytes)), false);
	char found[32];

	remote_read(memory, array + sizeof(uint32_t), bytes, table.left);

	/* The fields that the JVM adds come last, and their names are not in the pool. */
	uint32_t left = is_stream ? jvm_unsigned5(jvm, &table) : UINT32_MAX;

	if (is_stream)
		jvm_unsigned5(jvm, &table);
	for (; left && table.left; left--) {
		struct field field =
			is_stream ? next_of_stream(jvm, &table) : next_of_array(&table);

		jvm_pool_symbol(jvm, pool, field.name, found, sizeof(found));
		if (!(field.access & IS_STATIC) && !strcmp(found, name))
			return field.offset;
	}
	return 0;
}

static void find_fields(struct jvm *jvm, struct name_fields *fields)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint32_t hash = offset_of_field(jvm, layout->string_class, "hash");

	fields->string_value = offset_of_field(jvm, layout->string_class, "value");
	fields->string_coder =
		jvm->version > 8 ? offset_of_field(jvm, layout->string_class, "coder") : 0;
	/* An array has its length where any other object has its first field. */
	fields->array_length = MIN(hash, fields->string_value);
	fields->has_narrow_references =
		jvm_read_flag(&jvm->process.memory, layout, "UseCompressedOops");
	if (fields->array_length)
		fields->thread_name = offset_of_field(jvm, layout->thread_class, "name");
}

static uint64_t reference_in(struct jvm *jvm, uint64_t field)
{
	struct remote *memory = &jvm->process.memory;

	if (!jvm->name_fields.has_narrow_references)
		return remote_word(memory, field);
	return remote_word(memory, jvm->layout.narrow_base) +
	       ((uint64_t)remote_u32(memory, field)
		<< remote_u32(memory, jvm->layout.narrow_shift) % 32);
}

void jvm_read_name_of(struct jvm *jvm, uint64_t object, char *name, size_t size)
{
	struct name_fields *fields = &jvm->name_fields;
	struct remote *memory = &jvm->process.memory;

	if (object && !fields->thread_name)
		find_fields(jvm, fields);
	if (!object || !fields->thread_name)
		return;

	uint32_t failures = memory->failures;
	uint64_t string = reference_in(jvm, object + fields->thread_name);
	uint64_t array = reference_in(jvm, string + fields->string_value);
	uint64_t length = remote_u32(memory, array + fields->array_length);
	uint64_t first = fields->array_length + sizeof(uint32_t);
	/* JDK 8 has an array of chars. Later ones have bytes, and a flag for two to a character. */
	uint8_t width =
		!fields->string_coder || remote_u8(memory, string + fields->string_coder) ? 2 : 1;
	uint8_t units[2 * MAX_THREAD_NAME];
	AUTO_BUFFER struct buffer text = {};

	if (jvm->version < FIRST_JDK_WITH_PACKED_ARRAYS)
		first = ROUND_UP(first, WORD);
	length *= fields->string_coder ? 1 : 2;

	bool is_cut = length > (uint64_t)width * MAX_THREAD_NAME;

	length = MIN(length, (uint64_t)width * MAX_THREAD_NAME);
	remote_read(memory, array + first, units, length);
	text_from_units(&text, cursor_over(units, length, false), width);
	if (memory->failures != failures || text.failed)
		return;
	text_copy(name, size, text.data);
	if (is_cut || text.size > size)
		text_mark_cut(name, MIN(size, strlen(name) + sizeof(CUT_MARK)));
}
