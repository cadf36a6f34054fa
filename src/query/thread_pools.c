#include "query/thread_pools.h"

#include "base/lookalike.h"

struct search {
	VECTOR(struct buffer) patterns; /* A name that has no fellow yet is here as it is. */
	struct map places;		/* in those, plus 1, by hash_without_numbers() */
	struct map names_seen;
};

static void search_deinit(struct search *search)
{
	vector_for_each(pattern, &search->patterns)
		buffer_deinit(pattern);
	vector_free(&search->patterns);
	map_deinit(&search->places);
	map_deinit(&search->names_seen);
}

static bool may_join_a_pool(const struct comm *comm)
{
	const struct thread *thread = comm->thread;

	/* A thread that nobody has named inherits the name of its process, such as python3. */
	return thread->tid != thread->process->pid && !comm->is_placeholder &&
	       !(thread->leader && thread->leader->name == comm->name);
}

static struct error *add_pattern(struct search *search, uint64_t likeness, const char *pattern)
{
	TRY(vector_push(&search->patterns, (struct buffer){}));
	buffer_puts(vector_last(&search->patterns), pattern);
	return map_set(&search->places, likeness, search->patterns.count);
}

static struct error *add_known_pool(struct search *search, const char *pattern)
{
	AUTO_FREE char *member = strdup(pattern);

	TRY_ALLOC(member);
	for (char *star = member; (star = strchr(star, '*'));)
		*star = '0';
	return add_pattern(search, hash_without_numbers(member), pattern);
}

static struct error *add_comm(struct search *search, const struct comm *comm)
{
	const char *name = comm->name->text;

	if (!may_join_a_pool(comm) || map_get(&search->names_seen, (uintptr_t)comm->name))
		return NULL;
	TRY(map_set(&search->names_seen, (uintptr_t)comm->name, true));
	/* Such a name could not be told from a pattern. */
	if (strchr(name, '*'))
		return NULL;

	uint64_t likeness = hash_without_numbers(name), place = map_get(&search->places, likeness);

	if (!place)
		return add_pattern(search, likeness, name);
	pattern_widen(&search->patterns.items[place - 1], name);
	return NULL;
}

struct error *thread_pools_find(text_vector *patterns, struct session *const *sessions,
				size_t count)
{
	AUTO(search_deinit) struct search search = {};
	AUTO(text_vector_free) text_vector found = {};

	vector_for_each(pattern, patterns)
		TRY(add_known_pool(&search, *pattern));
	for (size_t i = 0; i < count; i++)
		pool_for_each(id, &sessions[i]->history.contexts)
			TRY(add_comm(&search, context_at(&sessions[i]->history, id)->comm));
	vector_for_each(pattern, &search.patterns) {
		const char *text = buffer_text(pattern);

		TRY(buffer_check(pattern));
		if (strchr(text, '*') && found.count < MAX_THREAD_POOLS)
			TRY(text_vector_add(&found, text, strlen(text)));
	}
	found = TAKE_OR(*patterns, found);
	return NULL;
}

bool comm_goes_by(const struct comm *comm, const char *name)
{
	return !strcmp(comm->name->text, name) ||
	       (may_join_a_pool(comm) && name_fits_pattern(comm->name->text, name));
}

/* Whoever has asked for this thread, by its id or its name, wants to see that name. */
static bool is_singled_out(const struct filter *filter, const char *name)
{
	vector_for_each(zoom, &filter->zooms)
		if (zoom->key == SORT_TID || (zoom->key == SORT_COMM && !strcmp(zoom->name, name)))
			return true;
	return filter->tids.count || text_vector_contains(&filter->comms, name);
}

const char *thread_pool_of(const struct query *query, const struct comm *comm)
{
	const struct filter *filter = query->filter;

	if (!filter->thread_pools.count || query->keys & KEY_BIT(SORT_TID) ||
	    !may_join_a_pool(comm) || is_singled_out(filter, comm->name->text))
		return NULL;
	vector_for_each(pattern, &filter->thread_pools)
		if (name_fits_pattern(comm->name->text, *pattern))
			return *pattern;
	return NULL;
}
