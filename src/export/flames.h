/* Stacks merged by name into one tree: the root, below it the comms, below them the functions. */
#pragma once

#include "base/table.h"
#include "export/export.h"

struct flame_key {
	const struct string *name;   /* NULL in the root */
	const struct string *script; /* the path of a script's function, if that counts */
	uint64_t parent;
};

/* Number 0 is the root, so as a link it means "none". */
struct flame_node {
	struct flame_key key;
	uint32_t first_child, next_sibling; /* in alphabetical order */
	uint32_t depth;
	bool is_comm, is_kernel, is_wait_kind;
	bool has_vanished; /* It is "[vanished]" or above that; see flames_build_drawn(). */
	uint64_t own_samples, own_period;
	uint64_t samples, period; /* with those of its descendants */
	uint64_t offset;	  /* the period of all that is to the left of it */
	uint64_t baseline_period; /* with that of its descendants, in the baseline's own periods */
};

struct flames {
	struct table nodes;
	struct extract texts; /* It holds only the names that no extract has, or that two share. */

	/* These are for a comparison. */
	uint64_t whole_before, whole_after;
	uint64_t vanished; /* the period of "[vanished]" */
	uint64_t too_rare; /* the baseline's period of the stacks that may be missing by chance */
};

#define NO_FLAMES ((struct flames){ .nodes = TABLE_OF(struct flame_node, struct flame_key) })

void flames_deinit(struct flames *flames);

/* Start with NO_FLAMES, and do not move them afterwards. Most names belong to the extract. */
MUST_CHECK struct error *flames_build(struct flames *flames, struct export_output *output);
/*
 * The same for a picture. Each wait ends in its kind, and functions of one name in two scripts are
 * two flames, unless it is a comparison: a deploy often moves its scripts.
 *
 * In a comparison, the root's last child holds the baseline's branches that have vanished.
 * Their periods are scaled so that equal shares are equally wide, and count in the root's.
 */
MUST_CHECK struct error *flames_build_drawn(struct flames *flames, struct export_output *output);

/* What a picture calls the kind of wait @name. There, "cpu" would read as running. */
const char *drawn_wait_kind(const char *name);

static inline struct flame_node *flame_at(const struct flames *flames, uint32_t number)
{
	return table_at(&flames->nodes, number);
}

/* The next flame, depth first, or 0 after the last. */
uint32_t flame_after(const struct flames *flames, uint32_t number);
