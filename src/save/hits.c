#include "save/hits.h"

static struct error *add_binary(struct hit_list *list, struct binary *binary,
				struct binary_hits **result)
{
	AUTO_FREE struct binary_hits *hits = malloc(sizeof(*hits));

	TRY_ALLOC(hits);
	*hits = (struct binary_hits){ binary, .hits = TABLE_OF(struct hit, struct hit_key) };
	TRY(vector_reserve(&list->binaries, list->binaries.count + 1));
	TRY(map_set_pointer(&list->by_binary, (uintptr_t)binary, hits));
	*result = TAKE(hits);
	return vector_push(&list->binaries, *result);
}

struct error *hit_list_add(struct hit_list *list, const struct frame_key *frame, uint64_t time)
{
	struct binary *binary = frame->binary;
	struct binary_hits *hits = map_get_pointer(&list->by_binary, (uintptr_t)binary);
	struct hit_key key = { frame->offset, frame->version, frame->kind == FRAME_RETURN };
	uint32_t number;

	if (!hits)
		TRY(add_binary(list, binary, &hits));

	uint32_t known = hits->hits.count;

	TRY(table_intern(&hits->hits, &key, &number));
	if (number == known)
		((struct hit *)table_at(&hits->hits, number))->first_time = time;
	hits->last_time = time;
	return NULL;
}

void hit_list_release(struct hit_list *list, struct binary_hits *hits)
{
	map_remove(&list->by_binary, (uintptr_t)hits->binary);
	if (hits->is_held)
		binary_unuse(hits->binary);
	table_deinit(&hits->hits);
	free(hits);
}

void hit_list_deinit(struct hit_list *list)
{
	vector_for_each(hits, &list->binaries)
		hit_list_release(list, *hits);
	vector_free(&list->binaries);
	map_deinit(&list->by_binary);
}

void hit_list_hold(struct hit_list *list)
{
	for (size_t i = list->binaries.count; i-- && !list->binaries.items[i]->is_held;) {
		binary_use_again(list->binaries.items[i]->binary);
		list->binaries.items[i]->is_held = true;
	}
}
