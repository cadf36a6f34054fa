#include "machine/space.h"

#include "base/hash.h"

void mapping_release(struct mapping *mapping)
{
	if (!mapping || --mapping->references)
		return;
	*mapping->account -= sizeof(*mapping);
	if (mapping->binary)
		binary_release(mapping->binary);
	free(mapping);
}

static struct vma_node *node_hold(struct vma_node *node)
{
	if (node)
		node->references++;
	return node;
}

static void node_release(struct vma_node *node)
{
	if (!node || --node->references)
		return;

	struct mapping *mapping = node->vma.mapping;

	node_release(node->below);
	node_release(node->above);
	*mapping->account -= sizeof(*node);
	if (mapping->binary)
		binary_count_mapped(mapping->binary, -1);
	mapping_release(mapping);
	free(node);
}

static void node_drop(struct vma_node **node)
{
	node_release(TAKE(*node));
}

static struct error *node_new(struct vma vma, struct vma_node **result)
{
	struct vma_node *node = malloc(sizeof(*node));

	TRY_ALLOC(node);
	/* The priority owes nothing to the vma, so no file can make the tree lopsided. */
	*node = (struct vma_node){ vma, .references = 1,
				   .priority = hash_mix(hash_mix(0, (uintptr_t)node),
							vma.mapping->serial) };
	mapping_hold(vma.mapping);
	if (vma.mapping->binary)
		binary_count_mapped(vma.mapping->binary, 1);
	*vma.mapping->account += sizeof(*node);
	*result = node;
	return NULL;
}

void space_clear(struct space *space)
{
	node_release(space->root);
	*space = (struct space){ .changes = space->changes + 1,
				 .replacements = space->replacements + 1 };
}

void space_copy(struct space *to, const struct space *from)
{
	struct vma_node *root = node_hold(from->root);
	size_t count = from->count;

	space_clear(to);
	to->root = root;
	to->count = count;
}

/*
 * Copies the shared nodes on the way to @address, which are all that a split there and the joins
 * after it change. Gives the last vma that starts before @address, or NULL.
 */
static struct error *unshare_path(struct space *space, uint64_t address, struct vma **before)
{
	*before = NULL;
	for (struct vma_node **link = &space->root; *link;) {
		struct vma_node *node = *link, *shared = node;

		if (shared->references > 1) {
			TRY(node_new(shared->vma, &node));
			node->below = node_hold(shared->below);
			node->above = node_hold(shared->above);
			node->priority = shared->priority;
			shared->references--;
			*link = node;
		}
		if (node->vma.start < address)
			*before = &node->vma;
		link = node->vma.start < address ? &node->above : &node->below;
	}
	return NULL;
}

/* Into the VMAs that start before @address, and the rest. */
static void split(struct vma_node *node, uint64_t address, struct vma_node **below,
		  struct vma_node **above)
{
	if (!node) {
		*below = *above = NULL;
	} else if (node->vma.start < address) {
		*below = node;
		split(node->above, address, &node->above, above);
	} else {
		*above = node;
		split(node->below, address, below, &node->below);
	}
}

static struct vma_node *join(struct vma_node *below, struct vma_node *above)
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

static size_t count_vmas(const struct vma_node *node)
{
	return node ? 1 + count_vmas(node->below) + count_vmas(node->above) : 0;
}

struct error *space_map(struct space *space, struct vma vma)
{
	AUTO(node_drop) struct vma_node *added = NULL, *remainder = NULL, *covered = NULL;
	struct vma_node *below, *above;
	struct vma *first, *last;

	if (vma.start >= vma.end)
		return NULL;
	TRY(unshare_path(space, vma.start, &first));
	TRY(unshare_path(space, vma.end, &last));
	if (vma.mapping)
		TRY(node_new(vma, &added));
	if (last && last->end > vma.end)
		TRY(node_new((struct vma){ vma.end, last->end, last->mapping }, &remainder));
	space->changes++;
	space->replacements += last && last->end > vma.start;
	if (first)
		first->end = MIN(first->end, vma.start);
	split(space->root, vma.start, &below, &above);
	split(above, vma.end, &covered, &above);
	space->count += count_vmas(added) + count_vmas(remainder) - count_vmas(covered);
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

	struct error *error = space_map(space, (struct vma){ copy->start, copy->end, copy });

	mapping_release(copy);
	return error;
}

struct vma space_vma_or_hole(const struct space *space, uint64_t address)
{
	struct vma hole = { 0, UINT64_MAX, NULL };

	for (const struct vma_node *node = space->root; node;) {
		if (node->vma.end <= address) {
			hole.start = node->vma.end;
			node = node->above;
		} else if (node->vma.start > address) {
			hole.end = node->vma.start;
			node = node->below;
		} else {
			return node->vma;
		}
	}
	return hole;
}
