#include "export/flames.h"

#include "export/formats.h"

/*
 * Any two profiles differ in their rare stacks. So a branch has vanished only if it would have had
 * this many samples, or else this much of the picture.
 */
#define SAMPLES_TO_BE_MISSED 8
#define PERCENT_TO_BE_MISSED 5

/* Adds the stacks of one extract. */
struct building {
	struct flames *flames;
	const struct extract *extract;
	struct stack_iterator stacks;
	bool by_script, by_comm, by_wait_kind;
	bool shares_names; /* with another extract, whose equal texts have other addresses */
};

void flames_deinit(struct flames *flames)
{
	table_deinit(&flames->nodes);
	extract_deinit(&flames->texts);
}

static void building_deinit(struct building *building)
{
	stack_iterator_deinit(&building->stacks);
}

/* Moves @flame to its child that has the name and script of @key. */
static struct error *descend(const struct building *building, struct flame_key key, uint32_t *flame)
{
	struct flames *flames = building->flames;

	key.parent = *flame;
	if (building->shares_names)
		TRY(extract_text(&flames->texts, key.name->text, &key.name));
	return table_intern(&flames->nodes, &key, flame);
}

/* The same for a child that is no function, and so has its name in brackets. */
static struct error *descend_to_note(struct flames *flames, const char *note, uint32_t *flame)
{
	struct flame_key key = { .parent = *flame };

	TRY(extract_text(&flames->texts, format_label("[%s]", note).text, &key.name));
	return table_intern(&flames->nodes, &key, flame);
}

static struct error *descend_to_function(void *context, const struct extract_location *location,
					 const struct extract_function *function, uint64_t *node)
{
	const struct building *building = context;
	struct flame_key key = { .name = function->name };
	uint32_t flame = *node;

	if (building->by_script)
		key.script = extract_script(building->extract, location);
	TRY(descend(building, key, &flame));
	flame_at(building->flames, flame)->is_kernel = location->is_kernel;
	*node = flame;
	return NULL;
}

const char *drawn_wait_kind(const char *name)
{
	return strcmp(name, wait_kind_name(WAIT_CPU)) ? name : "run queue";
}

/* Moves @flame, from which the stacks begin, to the end of the stack of @total. */
static struct error *descend_to_leaf(struct building *building, const struct extract_total *total,
				     uint32_t *flame)
{
	const struct extract *extract = building->extract;
	const struct extract_context *context = &extract->contexts.items[total->key.context];
	struct flame_key comm = { .name = context->cmdline };
	uint64_t node;

	if (!comm.name->length)
		comm.name = extract->comms.items[total->key.comm].name;
	if (building->by_comm) {
		TRY(descend(building, comm, flame));
		flame_at(building->flames, *flame)->is_comm = true;
	}
	TRY(stack_iterator_descend(&building->stacks, *flame, total->key.stack, &node));
	*flame = node;
	if (!building->by_wait_kind || !context->wait->length)
		return NULL;
	TRY(descend_to_note(building->flames, drawn_wait_kind(context->wait->text), flame));
	flame_at(building->flames, *flame)->is_wait_kind = true;
	return NULL;
}

static void add_weight(struct flame_node *leaf, uint64_t samples, uint64_t period)
{
	leaf->own_samples += samples;
	leaf->own_period = saturating_add(leaf->own_period, period);
	leaf->samples = leaf->own_samples;
	leaf->period = leaf->own_period;
}

static struct error *add_extract(struct building how, struct export_output *output)
{
	AUTO(building_deinit) struct building building = how;
	const struct extract *extract = building.extract = output->extract;
	uint32_t root;

	building.stacks = stack_iterator_over(extract, descend_to_function, &building);
	TRY(table_intern(&building.flames->nodes, &(struct flame_key){}, &root));
	for (size_t i = 0; i < extract->totals.count; i++) {
		const struct extract_total *total = &extract->totals.items[i];
		uint32_t leaf = root;

		TRY(descend_to_leaf(&building, total, &leaf));
		add_weight(flame_at(building.flames, leaf), total->samples, total->period);
		export_report_progress(output, i, extract->totals.count);
	}
	return NULL;
}

static void add_baseline_period(struct flame_node *leaf, uint64_t period)
{
	leaf->baseline_period = saturating_add(leaf->baseline_period, period);
}

/* A period of the baseline, as the period that has the same share after. */
static uint64_t scale_to_after(const struct flames *flames, uint64_t period)
{
	double part = percent(period, flames->whole_before) / 100;

	if (!flames->whole_after)
		return period;
	return part < 1 ? (uint64_t)(part * (double)flames->whole_after) : flames->whole_after;
}

static struct error *add_vanished(struct building *building, const struct extract_total *total)
{
	struct flames *flames = building->flames;
	uint64_t period = scale_to_after(flames, total->period);
	uint32_t leaf = 0;

	TRY(descend_to_note(flames, "vanished", &leaf));
	flame_at(flames, leaf)->has_vanished = true;
	TRY(descend_to_leaf(building, total, &leaf));
	add_weight(flame_at(flames, leaf), 0, period);
	add_baseline_period(flame_at(flames, leaf), total->period);
	flames->vanished = saturating_add(flames->vanished, period);
	return NULL;
}

/* Flames from @first_missing on are the baseline's alone. Gives the outermost of those, or 0. */
static uint32_t missing_branch(const struct flames *flames, uint32_t leaf, uint32_t first_missing)
{
	uint32_t branch = 0;

	for (uint32_t at = leaf; at >= first_missing; at = flame_at(flames, at)->key.parent)
		branch = at;
	return branch;
}

/* A stack that has vanished still counts in the baseline of those of its callers that are left. */
static struct error *add_baseline(struct building how, const struct export_output *output)
{
	AUTO(building_deinit) struct building building = how;
	AUTO(map_deinit) struct map branch_periods = {};
	AUTO_VECTOR u32_vector branches = {}; /* as the baseline's totals */
	const struct export_comparison *comparison = &output->comparison;
	const struct extract *baseline = building.extract = comparison->baseline;
	struct flames *flames = building.flames;
	uint32_t first_missing = flames->nodes.count;
	uint64_t period_after = extract_period(output->extract);
	uint64_t least = period_after / MAX(output->extract->sample_count / SAMPLES_TO_BE_MISSED,
					    100 / PERCENT_TO_BE_MISSED);
	bool has_wholes = comparison->whole_before && comparison->whole_after;

	building.stacks = stack_iterator_over(baseline, descend_to_function, &building);
	flames->whole_before = has_wholes ? comparison->whole_before : extract_period(baseline);
	flames->whole_after = has_wholes ? comparison->whole_after : period_after;
	vector_for_each(total, &baseline->totals) {
		uint32_t leaf = 0;

		TRY(descend_to_leaf(&building, total, &leaf));
		add_baseline_period(flame_at(flames, leaf), total->period);

		uint32_t branch = missing_branch(flames, leaf, first_missing);

		TRY(vector_push(&branches, branch));
		if (branch && total->period)
			TRY(map_set(
				&branch_periods, branch,
				saturating_add(map_get(&branch_periods, branch), total->period)));
	}
	for (size_t i = 0; i < branches.count; i++) {
		const struct extract_total *total = &baseline->totals.items[i];

		if (!branches.items[i])
			continue;
		if (scale_to_after(flames, map_get(&branch_periods, branches.items[i])) >= least)
			TRY(add_vanished(&building, total));
		else
			flames->too_rare = saturating_add(flames->too_rare, total->period);
	}
	return NULL;
}

/* A flame comes after its parent, so one pass from the end has every child done in time. */
static void sum_up(struct flames *flames)
{
	for (uint32_t i = flames->nodes.count - 1; i; i--) {
		struct flame_node *flame = flame_at(flames, i);
		struct flame_node *parent = flame_at(flames, flame->key.parent);

		parent->samples += flame->samples;
		parent->period = saturating_add(parent->period, flame->period);
		if (!flame->has_vanished)
			add_baseline_period(parent, flame->baseline_period);
	}
}

static int compare_siblings(const void *a, const void *b, void *flames)
{
	const struct flame_node *left = flame_at(flames, *(const uint32_t *)a);
	const struct flame_node *right = flame_at(flames, *(const uint32_t *)b);

	if (left->key.parent != right->key.parent)
		return COMPARE(left->key.parent, right->key.parent);
	if (left->has_vanished != right->has_vanished)
		return COMPARE(left->has_vanished, right->has_vanished);
	return strcmp(left->key.name->text, right->key.name->text)
		       ?: strcmp(string_text(left->key.script), string_text(right->key.script));
}

static struct error *arrange(struct flames *flames)
{
	AUTO_FREE uint32_t *order = calloc(flames->nodes.count, sizeof(*order));
	struct flame_node *previous = NULL;

	TRY_ALLOC(order);
	for (uint32_t i = 0; i < flames->nodes.count; i++)
		order[i] = i;
	qsort_r(order + 1, flames->nodes.count - 1, sizeof(*order), compare_siblings, flames);
	for (uint32_t i = 1; i < flames->nodes.count; i++) {
		struct flame_node *flame = flame_at(flames, order[i]);
		struct flame_node *parent = flame_at(flames, flame->key.parent);

		flame->depth = parent->depth + 1;
		flame->has_vanished |= parent->has_vanished;
		if (previous && previous->key.parent == flame->key.parent) {
			previous->next_sibling = order[i];
			flame->offset = previous->offset + previous->period;
		} else {
			parent->first_child = order[i];
			flame->offset = parent->offset;
		}
		previous = flame;
	}
	return NULL;
}

struct error *flames_build(struct flames *flames, struct export_output *output)
{
	TRY(add_extract((struct building){ .flames = flames, .by_comm = true }, output));
	sum_up(flames);
	return arrange(flames);
}

struct error *flames_build_drawn(struct flames *flames, struct export_output *output)
{
	bool compares = output->comparison.baseline;
	struct building how = { .flames = flames,
				.by_script = !compares,
				.by_comm = !compares || output->comparison.keeps_comms,
				.by_wait_kind = true,
				.shares_names = compares };

	TRY(add_extract(how, output));
	if (compares)
		TRY(add_baseline(how, output));
	sum_up(flames);
	return arrange(flames);
}

uint32_t flame_after(const struct flames *flames, uint32_t number)
{
	const struct flame_node *flame = flame_at(flames, number);

	if (flame->first_child)
		return flame->first_child;
	while (flame->depth && !flame->next_sibling)
		flame = flame_at(flames, flame->key.parent);
	return flame->next_sibling;
}
