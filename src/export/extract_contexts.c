#include "export/extract_contexts.h"

#include "record/container.h"

void context_copier_deinit(struct context_copier *copier)
{
	map_deinit(&copier->positions);
	map_deinit(&copier->by_hash);
}

static struct error *describe(struct context_copier *copier, const struct context_key *context,
			      struct extract_context *copy)
{
	const struct comm *parent = context->comm->thread->process->parent;
	struct wait_facts wait = context_wait(&copier->session->recording, context);
	struct extract *extract = copier->extract;
	AUTO_BUFFER struct buffer container = {};

	copy->parent_pid = parent ? parent->thread->process->pid : 0;
	container_of_cgroup(&container, string_text(context->cgroup));
	TRY(extract_text(extract, string_text(context->user), &copy->user));
	TRY(extract_text(extract, copier->copies_cmdlines ? string_text(context->cmdline) : "",
			 &copy->cmdline));
	TRY(extract_text(extract, string_text(context->cgroup), &copy->cgroup));
	TRY(extract_text(extract, buffer_text(&container), &copy->container));
	TRY(extract_text(extract, thread_state_name(wait.state), &copy->state));
	TRY(extract_text(extract, wait_is_known(wait) ? wait_kind_name(wait.kind) : "",
			 &copy->wait));
	TRY(extract_text(extract, wait.resource, &copy->resource));
	TRY(extract_text(extract, wait.chain, &copy->chain));
	return extract_text(extract, wait.waker.name, &copy->waker) ?: buffer_check(&container);
}

struct error *context_copier_add(struct context_copier *copier, uint32_t id, uint32_t *position)
{
	__auto_type contexts = &copier->extract->contexts;
	struct extract_context copy;

	*position = map_get(&copier->positions, id) - 1;
	if (*position != NO_POSITION)
		return NULL;
	TRY(describe(copier, context_at(&copier->session->history, id), &copy));

	uint64_t hash = hash_bytes(&copy, sizeof(copy));

	*position = map_get(&copier->by_hash, hash) - 1;
	if (*position == NO_POSITION ||
	    memcmp(&contexts->items[*position], &copy, sizeof(copy)) != 0) {
		*position = contexts->count;
		TRY(vector_push(contexts, copy));
		TRY(map_set(&copier->by_hash, hash, *position + 1));
	}
	return map_set(&copier->positions, id, *position + 1);
}
