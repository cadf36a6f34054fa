/* The types, strings and arrays of V8's heap. */
#include "base/text.h"
#include "runtime/v8/heap.h"

#define MAX_BYTES (4 * MIB)
#define MAX_TEXT 1024
#define MAX_STRING_DEPTH 64

/* These have been the same in all versions that ptop reads. */
enum { STRING_LENGTH = 12, STRING_FIRST = 16, STRING_SECOND = 24, ARRAY_LENGTH = 8 };
/* These are the bits of a string's type. */
enum { SEQUENTIAL, CONCATENATED, EXTERNAL, SLICED, THIN = 5, SHAPE = 7, ONE_BYTE, UNCACHED = 16 };

uint32_t v8_type_of(struct v8 *v8, uint64_t object)
{
	const struct v8_layout *layout = &v8->file.layout;
	struct remote *memory = &v8->process.memory;
	uint64_t map = field_of(v8, object, 0), map_of_map = field_of(v8, map, 0);

	if (!is_object(map_of_map) ||
	    remote_u16(memory, field_address(map_of_map, layout->map_type)) != layout->type_of_map)
		return NO_TYPE;
	return remote_u16(memory, field_address(map, layout->map_type));
}

uint32_t v8_string_length(struct v8 *v8, uint64_t string)
{
	if (v8_type_of(v8, string) >= v8->file.layout.first_other_type)
		return 0;
	return remote_u32(&v8->process.memory, field_address(string, STRING_LENGTH));
}

struct piece {
	uint64_t string;
	uint32_t from, count;
	uint16_t *to;
};

static bool read_flat(struct v8 *v8, uint64_t characters, bool is_narrow, struct piece piece)
{
	uint8_t *bytes = (uint8_t *)piece.to;
	uint64_t width = is_narrow ? 1 : 2;

	if (!remote_read(&v8->process.memory, characters + piece.from * width, bytes,
			 piece.count * width))
		return false;
	for (uint32_t i = is_narrow ? piece.count : 0; i--;)
		piece.to[i] = bytes[i];
	return true;
}

static bool read_piece(struct v8 *v8, struct piece piece, unsigned depth);

static bool read_halves(struct v8 *v8, struct piece piece, unsigned depth)
{
	struct piece first = piece, second = piece;

	first.string = field_of(v8, piece.string, STRING_FIRST);
	second.string = field_of(v8, piece.string, STRING_SECOND);

	uint32_t length = v8_string_length(v8, first.string);

	first.count = MIN(piece.count, saturating_sub(length, piece.from));
	second.from = saturating_sub(piece.from, length);
	second.count -= first.count;
	second.to += first.count;
	return read_piece(v8, first, depth + 1) && read_piece(v8, second, depth + 1);
}

static bool read_piece(struct v8 *v8, struct piece piece, unsigned depth)
{
	if (!piece.count)
		return true;
	if (depth > MAX_STRING_DEPTH ||
	    (uint64_t)piece.from + piece.count > v8_string_length(v8, piece.string))
		return false;

	uint32_t type = v8_type_of(v8, piece.string);
	uint64_t string = piece.string;

	switch (type & SHAPE) {
	case SEQUENTIAL:
		return read_flat(v8, field_address(string, STRING_FIRST), type & ONE_BYTE, piece);
	case EXTERNAL:
		return !(type & UNCACHED) &&
		       read_flat(v8, field_of(v8, string, STRING_SECOND), type & ONE_BYTE, piece);
	case CONCATENATED:
		return read_halves(v8, piece, depth);
	case SLICED:
		piece.from += integer_of(field_of(v8, string, STRING_SECOND));
		__attribute__((fallthrough));
	case THIN:
		piece.string = field_of(v8, string, STRING_FIRST);
		return read_piece(v8, piece, depth + 1);
	default:
		return false;
	}
}

bool v8_read_characters(struct v8 *v8, uint64_t string, uint32_t from, uint32_t count, uint16_t *to)
{
	return read_piece(v8, (struct piece){ string, from, count, to }, 0);
}

void v8_read_text(struct v8 *v8, uint64_t string, char *to, size_t size)
{
	uint32_t length = v8_string_length(v8, string);
	AUTO_BUFFER struct buffer text = {};
	uint16_t units[MAX_TEXT];
	bool is_cut = length > MAX_TEXT;

	*to = '\0';
	length = MIN(length, MAX_TEXT);
	if (!length || !v8_read_characters(v8, string, 0, length, units))
		return;
	text_from_units(&text, cursor_over(units, length * sizeof(*units), false), sizeof(*units));
	v8->process.cache.lacks_memory |= text.failed;
	if (text.failed)
		return;
	text_copy(to, size, text.data);
	if (is_cut || text.size > size)
		text_mark_cut(to, MIN(size, strlen(to) + sizeof(CUT_MARK)));
}

uint8_t *v8_read_bytes(struct v8 *v8, uint64_t array, uint64_t data_offset, size_t *size)
{
	uint64_t length = field_of(v8, array, ARRAY_LENGTH);

	*size = (uint32_t)integer_of(length);
	if (!is_integer(length) || !*size || *size > MAX_BYTES)
		return NULL;

	AUTO_FREE uint8_t *bytes = malloc(*size);

	v8->process.cache.lacks_memory |= !bytes;
	if (!bytes ||
	    !remote_read(&v8->process.memory, field_address(array, data_offset), bytes, *size))
		return NULL;
	return TAKE(bytes);
}
