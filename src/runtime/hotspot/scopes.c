/* Which methods, inlined into each other, a place in compiled code belongs to. */
#include "runtime/hotspot/jvm.h"

static size_t places_before(const struct code_blob *blob, uint64_t pc)
{
	return PARTITION_POINT(i, blob->place_count, blob->places[i].offset < pc - blob->code);
}

const struct pc_desc *blob_call_at(const struct code_blob *blob, uint64_t pc)
{
	size_t at = places_before(blob, pc);

	return at < blob->place_count && blob->places[at].offset == pc - blob->code &&
			       !blob->places[at].is_branch
		       ? &blob->places[at]
		       : NULL;
}

/* A blob keeps its methods from being unloaded, so they need no check of their own later. */
static const struct java_method *method_numbered(struct jvm *jvm, struct code_blob *blob,
						 uint32_t index)
{
	if (index >= blob->metadata_count)
		return NULL;
	if (!blob->methods[index])
		blob->methods[index] = jvm_method_at(jvm, blob->metadata[index]);
	return blob->methods[index];
}

/* A scope begins with its caller's offset, and its method and bci, each plus one. */
size_t blob_scopes_of(struct jvm *jvm, struct code_blob *blob, const struct pc_desc *place,
		      struct scope scopes[MAX_SCOPES])
{
	size_t count = 0;

	for (uint32_t offset = place->scope; offset; count++) {
		struct cursor stream = blob->scopes;

		if (count == MAX_SCOPES)
			return 0;
		cursor_take(&stream, offset);
		offset = jvm_unsigned5(jvm, &stream);
		scopes[count].method = method_numbered(jvm, blob, jvm_unsigned5(jvm, &stream) - 1);
		scopes[count].bci = (int32_t)(jvm_unsigned5(jvm, &stream) - 1);
		if (!scopes[count].method || stream.overrun)
			return 0;
	}
	return count;
}

/* Counts the outer methods that two places have in common, where each was called from one site. */
static size_t common_scopes(const struct scope *a, size_t a_count, const struct scope *b,
			    size_t b_count)
{
	size_t common = 0;

	while (common < MIN(a_count, b_count)) {
		const struct scope *of_a = &a[a_count - 1 - common],
				   *of_b = &b[b_count - 1 - common];

		if (of_a->method != of_b->method)
			break;
		common++;
		if (of_a->bci != of_b->bci)
			break;
	}
	return common;
}

static bool are_on_one_line(struct scope a, struct scope b)
{
	return a.method == b.method &&
	       java_line_at(a.method, a.bci) == java_line_at(b.method, b.bci);
}

/*
 * Only some places have scopes. A poll ends the body of a loop, so the code before it is that
 * loop's. Other code may be of any method that was inlined between two places, so it goes to the
 * innermost one that both are in. Its line is that of the next place, unless much time may pass
 * between, in a whole loop or in the call of a stub.
 */
size_t blob_scopes_near(struct jvm *jvm, struct code_blob *blob, uint64_t pc, bool is_in_call,
			struct scope scopes[MAX_SCOPES])
{
	size_t next = places_before(blob, pc + 1);
	struct scope before[MAX_SCOPES];

	if (next && blob->places[next - 1].is_poll &&
	    blob->places[next - 1].offset == pc - blob->code)
		next--;
	if (pc - blob->code < blob->frame_complete || next == blob->place_count) {
		*scopes = (struct scope){ blob->method,
					  pc - blob->code < blob->frame_complete ? 0 : NO_BCI };
		return 1;
	}

	size_t count = blob_scopes_of(jvm, blob, &blob->places[next], scopes);

	if (!count || blob->places[next].is_poll || jvm->has_all_positions)
		return count;

	size_t before_count = next ? blob_scopes_of(jvm, blob, &blob->places[next - 1], before) : 0;
	size_t common = common_scopes(scopes, count, before, before_count);
	bool is_line_sure =
		common && are_on_one_line(scopes[count - common], before[before_count - common]);

	common = MAX(common, 1);
	memmove(scopes, scopes + count - common, common * sizeof(*scopes));
	if (!is_line_sure && (is_in_call || !jvm->polls_in_all_loops))
		scopes->bci = NO_BCI;
	return common;
}
