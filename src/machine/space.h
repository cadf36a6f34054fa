/* Address spaces: which code is mapped where. */
#pragma once

#include "symbols/binary.h"

/* One mapping as it was announced. Immutable, and shared by forked processes and old samples. */
struct mapping {
	uint64_t start, end;
	uint64_t offset;       /* in the binary, of @start */
	uint64_t serial;       /* a later mapping has a higher one */
	struct binary *binary; /* NULL in a copy that only stands for a mapping */
	size_t *account;       /* where its size is counted */
	uint32_t references;
};

/* The part of a mapping that no newer one covers. */
struct vma {
	uint64_t start, end;
	struct mapping *mapping;
};

/* Of a treap, ordered by address. A node that has more than one reference never changes. */
struct vma_node {
	struct vma vma;
	struct vma_node *below, *above;
	uint32_t priority, references;
};

/*
 * Disjoint VMAs. A copy shares its nodes with the original, so a fork costs nothing, and a later
 * change to either costs only the nodes on its way. All zeroes is empty.
 */
struct space {
	struct vma_node *root;
	size_t count; /* of VMAs */
	/* The latter are the changes that took a VMA or a part of one. */
	uint64_t changes, replacements;
};

void mapping_release(struct mapping *mapping);

static inline struct mapping *mapping_hold(struct mapping *mapping)
{
	mapping->references++;
	return mapping;
}

static inline uint64_t mapping_offset_of(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->offset;
}

void space_clear(struct space *space);
/* Replaces all that @to had. */
void space_copy(struct space *to, const struct space *from);
/*
 * Puts @vma over whatever was there. With a NULL mapping, it leaves a hole. A failure changes
 * nothing.
 */
MUST_CHECK struct error *space_map(struct space *space, struct vma vma);

/* Maps a new copy of @mapping, which takes a reference to the binary. */
MUST_CHECK struct error *space_map_new(struct space *space, struct mapping mapping);

/* The vma at @address, or with no mapping the hole between VMAs that it lies in. */
struct vma space_vma_or_hole(const struct space *space, uint64_t address);

/* The lowest vma that ends after @address, or NULL. It is valid until the next change. */
static inline const struct vma *space_next(const struct space *space, uint64_t address)
{
	const struct vma *next = NULL;

	for (const struct vma_node *node = space->root; node;) {
		if (node->vma.end <= address) {
			node = node->above;
			continue;
		}
		next = &node->vma;
		if (next->start <= address)
			break;
		node = node->below;
	}
	return next;
}

static inline const struct vma *space_find(const struct space *space, uint64_t address)
{
	const struct vma *vma = space_next(space, address);

	return vma && vma->start <= address ? vma : NULL;
}
