#include "export/extract.h"

void extract_deinit(struct extract *extract)
{
	vector_for_each(string, &extract->held)
		string_release(*string);
	string_pool_deinit(&extract->strings);
	vector_free(&extract->held);
	vector_free(&extract->hosts);
	vector_free(&extract->events);
	vector_free(&extract->threads);
	vector_free(&extract->comms);
	vector_free(&extract->contexts);
	vector_free(&extract->objects);
	vector_free(&extract->mappings);
	vector_free(&extract->functions);
	vector_free(&extract->locations);
	vector_free(&extract->stacks);
	vector_free(&extract->totals);
	vector_free(&extract->samples);
	vector_free(&extract->counters);
	vector_free(&extract->readings);
	*extract = (struct extract){};
}

struct error *extract_text(struct extract *extract, const char *text, const struct string **copy)
{
	struct string *string;

	TRY(vector_reserve(&extract->held, extract->held.count + 1));
	TRY(string_intern(&extract->strings, text, &string));
	if (string->references == 1)
		extract->held.items[extract->held.count++] = string;
	else
		string_release(string);
	*copy = string;
	return NULL;
}

uint64_t extract_period(const struct extract *extract)
{
	uint64_t period = 0;

	vector_for_each(total, &extract->totals)
		period = saturating_add(period, total->period);
	return period;
}

void stack_iterator_deinit(struct stack_iterator *iterator)
{
	map_deinit(&iterator->nodes);
	vector_free(&iterator->missing);
}

struct error *stack_iterator_descend(struct stack_iterator *iterator, uint32_t root, uint32_t stack,
				     uint64_t *node)
{
	const struct extract *extract = iterator->extract;

	iterator->missing.count = 0;
	for (*node = root; stack != EMPTY_STACK; stack = extract->stacks.items[stack].caller) {
		uint64_t known = map_get(&iterator->nodes, pair_key(root, stack));

		if (known) {
			*node = known;
			break;
		}
		TRY(vector_push(&iterator->missing, stack));
	}
	while (iterator->missing.count) {
		stack = iterator->missing.items[--iterator->missing.count];

		const struct extract_location *location = extract_leaf(extract, stack);

		for (uint32_t i = 0; i < location->function_count; i++)
			TRY(iterator->step(iterator->context, location,
					   &extract->functions.items[location->first_function + i],
					   node));
		TRY(map_set(&iterator->nodes, pair_key(root, stack), *node));
	}
	return NULL;
}
