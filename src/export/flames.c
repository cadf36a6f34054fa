#include "export/flames.h"

struct builder {
	struct table *flames;
	struct map known;   /* by the comm's flame and a stack of the present origin */
	u32_vector missing; /* stacks on the way to a known one */
};

static void builder_deinit(struct builder *builder)
{
	map_deinit(&builder->known);
	vector_free(&builder->missing);
}

/* Moves @flame to its child of that name. */
static struct error *descend(struct table *flames, const struct string *name, uint32_t *flame)
{
	return table_intern(flames, &(struct flame_key){ name, *flame }, flame);
}

static struct error *descend_to_site(struct table *flames, const struct origin *origin,
				     const struct site *site, uint32_t *flame)
{
	const struct site *outer = origin_outer_site(origin, site);

	if (outer)
		TRY(descend_to_site(flames, origin, outer, flame));
	TRY(descend(flames, site->symbol, flame));
	flame_at(flames, *flame)->is_kernel = frame_is_kernel(site->frame);
	return NULL;
}

static struct error *add_sample(void *context, const struct selected *selected)
{
	struct builder *builder = context;
	const struct origin *origin = selected->origin;
	uint32_t stack = selected->sample->stack, comm = 0, flame = 0;

	TRY(descend(builder->flames, selected->comm->name, &comm));
	for (; stack && !(flame = map_get(&builder->known, pair_key(comm, stack)));
	     stack = origin_stack(origin, stack).caller)
		TRY(vector_push(&builder->missing, stack));
	flame = flame ?: comm;
	while (builder->missing.count) {
		stack = builder->missing.items[--builder->missing.count];
		TRY(descend_to_site(builder->flames, origin, origin_leaf(origin, stack), &flame));
		TRY(map_set(&builder->known, pair_key(comm, stack), flame));
	}

	struct flame *leaf = flame_at(builder->flames, flame);

	leaf->own_samples++;
	leaf->own_period = saturating_add(leaf->own_period, selected->period);
	leaf->samples++;
	leaf->period = saturating_add(leaf->period, selected->period);
	return NULL;
}

/* A flame comes after its parent, so one pass from the end has every child done in time. */
static void sum_up(struct table *flames)
{
	for (uint32_t i = flames->count - 1; i; i--) {
		struct flame *flame = flame_at(flames, i);
		struct flame *parent = flame_at(flames, flame->key.parent);

		parent->samples += flame->samples;
		parent->period = saturating_add(parent->period, flame->period);
	}
}

static int compare_siblings(const void *a, const void *b, void *flames)
{
	const struct flame_key *left = &flame_at(flames, *(const uint32_t *)a)->key;
	const struct flame_key *right = &flame_at(flames, *(const uint32_t *)b)->key;

	return COMPARE(left->parent, right->parent) ?: strcmp(left->name->text, right->name->text);
}

static struct error *arrange(struct table *flames)
{
	AUTO_FREE uint32_t *order = calloc(flames->count, sizeof(*order));
	struct flame *previous = NULL;

	TRY_ALLOC(order);
	for (uint32_t i = 0; i < flames->count; i++)
		order[i] = i;
	qsort_r(order + 1, flames->count - 1, sizeof(*order), compare_siblings, flames);
	for (uint32_t i = 1; i < flames->count; i++) {
		struct flame *flame = flame_at(flames, order[i]);
		struct flame *parent = flame_at(flames, flame->key.parent);

		flame->depth = parent->depth + 1;
		if (previous && previous->key.parent == flame->key.parent) {
			previous->next_sibling = order[i];
			flame->period_before = previous->period_before + previous->period;
		} else {
			parent->first_child = order[i];
			flame->period_before = parent->period_before;
		}
		previous = flame;
	}
	return NULL;
}

struct error *flames_build(struct table *flames, struct selection *selection)
{
	uint32_t root = 0;

	TRY(descend(flames, NULL, &root));
	vector_for_each(origin, &selection->origins) {
		AUTO(builder_deinit) struct builder builder = { .flames = flames };

		TRY(selection_visit(selection, origin, add_sample, &builder));
	}
	sum_up(flames);
	return arrange(flames);
}

uint32_t flame_after(const struct table *flames, uint32_t number)
{
	const struct flame *flame = flame_at(flames, number);

	if (flame->first_child)
		return flame->first_child;
	while (flame->depth && !flame->next_sibling)
		flame = flame_at(flames, flame->key.parent);
	return flame->next_sibling;
}
