#include "query/branch.h"

/* Of a frame, or without a @label of the group. */
static struct error *name_step(struct buffer *name, const struct scan *scan, uint32_t group,
			       const struct label_key *label)
{
	uint32_t keys = scan->query.keys & (label ? FRAME_KEYS : ~FRAME_KEYS);
	struct label scratch;

	name->size = 0;
	for (enum sort_key key = 0; key < SORT_KEYS; key++) {
		if (!(keys & KEY_BIT(key)))
			continue;

		const char *text = key_text(scan_group(scan, group), label, key, &scratch);

		/* With lengths, since a name can hold any separator. */
		buffer_printf(name, "%zu:%s", strlen(text), text);
	}
	return buffer_check(name);
}

struct error *branch_add_step(text_vector *branch, const struct profile *profile,
			      const struct row *row)
{
	AUTO_BUFFER struct buffer name = {};
	bool is_frame = row->site != NO_SITE;

	if (is_frame && !branch->count)
		TRY(text_vector_add(branch, "", 0));
	TRY(name_step(&name, &profile->scan, row->group,
		      is_frame ? row_label(profile, row) : NULL));
	return text_vector_add(branch, buffer_text(&name), name.size);
}

void branch_test_deinit(struct branch_test *test)
{
	map_deinit(&test->verdicts);
	vector_free(&test->sites);
	buffer_deinit(&test->name);
}

static struct error *test_frames(struct branch_test *test, struct scan *scan,
				 const struct scanned *scanned, bool *holds)
{
	const struct stacks *stacks = &scanned->source->session->history.stacks;
	uint32_t site;

	test->sites.count = 0;
	for (uint32_t at = scanned->stack; at; at = stack_caller(stacks, at)) {
		TRY(scan_site(scan, scanned->source, stack_frame(stacks, at), &site));
		for (; site != NO_SITE; site = scan->sites.items[site].outer)
			TRY(vector_push(&test->sites, site));
	}
	*holds = test->sites.count + 1 >= test->branch->count;
	for (size_t step = 1; *holds && step < test->branch->count; step++) {
		site = test->sites.items[test->sites.count - step];
		TRY(name_step(&test->name, scan, scanned->group,
			      scan_label(scan, scan->sites.items[site].label)));
		*holds = !strcmp(buffer_text(&test->name), test->branch->items[step]);
	}
	return map_set(&test->verdicts, scanned->stack, *holds + 1);
}

struct error *branch_holds(struct branch_test *test, struct scan *scan,
			   const struct scanned *scanned, bool *holds)
{
	if ((*holds = !test->branch->count))
		return NULL;
	TRY(name_step(&test->name, scan, scanned->group, NULL));
	if (strcmp(buffer_text(&test->name), test->branch->items[0]) != 0)
		return NULL;

	uint64_t verdict = map_get(&test->verdicts, scanned->stack);

	*holds = verdict > 1;
	return verdict ? NULL : test_frames(test, scan, scanned, holds);
}
