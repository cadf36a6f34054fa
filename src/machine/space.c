#include "machine/space.h"

#include "base/hash.h"

void mapping_release(struct mapping *mapping)
{
	if (!mapping || --mapping->references)
		return;
	*mapping->account -= sizeof(*mapping);
	if (mapping->binary)
		binary_release(mapping->binary);
	if (mapping->script) {
		*mapping->account -= sizeof(*mapping->script);
		string_release(mapping->script->function.name);
		string_release(mapping->script->path);
		free(mapping->script);
	}
	free(mapping);
}

static struct span_node *node_hold(struct span_node *node)
{
	if (node)
		node->references++;
	return node;
}

static void node_release(struct span_node *node)
{
	if (!node || --node->references)
		return;

	struct mapping *mapping = node->span.mapping;

	node_release(node->below);
	node_release(node->above);
	*mapping->account -= sizeof(*node);
	if (mapping->binary)
		binary_count_mapped(mapping->binary, -1);
	mapping_release(mapping);
	free(node);
}

static void node_drop(struct span_node **node)
{
	node_release(TAKE(*node));
}

static struct error *node_new(struct span span, struct span_node **result)
{
	struct span_node *node = malloc(sizeof(*node));

	TRY_ALLOC(node);
	/* The priority owes nothing to the span, so no file can make the tree lopsided. */
	*node = (struct span_node){ span, .references = 1,
				    .priority = hash_mix(hash_mix(0, (uintptr_t)node),
							 span.mapping->serial) };
	mapping_hold(span.mapping);
	if (span.mapping->binary)
		binary_count_mapped(span.mapping->binary, 1);
	*span.mapping->account += sizeof(*node);
	*result = node;
	return NULL;
}

void space_clear(struct space *space)
{
	node_release(space->root);
	*space = (struct space){};
}

void space_copy(struct space *to, const struct space *from)
{
	struct space copy = { node_hold(from->root), from->count };

	space_clear(to);
	*to = copy;
}

/*
 * Copies the shared nodes on the way to @address, which are all that a split there and the joins
 * after it change. Gives the last span that starts before @address, or NULL.
 */
static struct error *unshare_path(struct space *space, uint64_t address, struct span **before)
{
	*before = NULL;
	for (struct span_node **link = &space->root; *link;) {
		struct span_node *node = *link, *shared = node;

		if (shared->references > 1) {
			TRY(node_new(shared->span, &node));
			node->below = node_hold(shared->below);
			node->above = node_hold(shared->above);
			node->priority = shared->priority;
			shared->references--;
			*link = node;
		}
		if (node->span.start < address)
			*before = &node->span;
		link = node->span.start < address ? &node->above : &node->below;
	}
	return NULL;
}

/* Into the spans that start before @address, and the rest. */
static void split(struct span_node *node, uint64_t address, struct span_node **below,
		  struct span_node **above)
{
	if (!node) {
		*below = *above = NULL;
	} else if (node->span.start < address) {
		*below = node;
		split(node->above, address, &node->above, above);
	} else {
		*above = node;
		split(node->below, address, below, &node->below);
	}
}

static struct span_node *join(struct span_node *below, struct span_node *above)
{
	if (!below || !above)
		return below ?: above;
	if (below->priority > above->priority) {
		below->above = join(below->above, above);
		return below;
	}
	above->below = join(below, above->below);
	return above;
}

static size_t count_spans(const struct span_node *node)
{
	return node ? 1 + count_spans(node->below) + count_spans(node->above) : 0;
}

struct error *space_map(struct space *space, struct span span)
{
	AUTO(node_drop) struct span_node *added = NULL, *remainder = NULL, *covered = NULL;
	struct span_node *below, *above;
	struct span *first, *last;

	if (span.start >= span.end)
		return NULL;
	TRY(unshare_path(space, span.start, &first));
	TRY(unshare_path(space, span.end, &last));
	if (span.mapping)
		TRY(node_new(span, &added));
	if (last && last->end > span.end)
		TRY(node_new((struct span){ span.end, last->end, last->mapping }, &remainder));
	if (first)
		first->end = MIN(first->end, span.start);
	split(space->root, span.start, &below, &above);
	split(above, span.end, &covered, &above);
	space->count += count_spans(added) + count_spans(remainder) - count_spans(covered);
	space->root = join(join(below, TAKE(added)), join(TAKE(remainder), above));
	return NULL;
}

struct error *space_map_new(struct space *space, struct mapping mapping)
{
	struct mapping *copy;

	TRY_ALLOC(copy = malloc(sizeof(*copy)));
	*copy = mapping;
	copy->references = 1;
	*copy->account += sizeof(*copy);
	if (copy->binary)
		binary_hold(copy->binary);

	struct error *error = space_map(space, (struct span){ copy->start, copy->end, copy });

	mapping_release(copy);
	return error;
}

struct span space_span_or_hole(const struct space *space, uint64_t address)
{
	struct span hole = { 0, UINT64_MAX, NULL };

	for (const struct span_node *node = space->root; node;) {
		if (node->span.end <= address) {
			hole.start = node->span.end;
			node = node->above;
		} else if (node->span.start > address) {
			hole.end = node->span.start;
			node = node->below;
		} else {
			return node->span;
		}
	}
	return hole;
}
