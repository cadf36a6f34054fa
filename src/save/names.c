#include "save/names.h"

#include "host/kernel.h"
#include "save/replay.h"
#include "symbols/request.h"

void name_index_deinit(struct name_index *index)
{
	map_deinit(&index->binaries);
	map_deinit(&index->names);
}

struct error *names_are_ready(const struct binary_hits *hits, bool *ready)
{
	const struct function *function;

	*ready = true;
	for (uint32_t i = 0; *ready && i < hits->hits.count; i++) {
		TRY(hit_function(hits, i, &function));
		*ready = function->kind != FUNCTION_PENDING;
	}
	return NULL;
}

static struct error *find_binary(struct contents *contents, struct name_index *index,
				 const struct binary *binary, size_t *position)
{
	struct saved_binary saved = { .identity = replay_identity(binary) };
	uint64_t key = hash_mix(hash_bytes(&saved.identity.build_id, sizeof(struct build_id)),
				saved.identity.generation);

	key = hash_mix(hash_mix(key, saved.identity.inode), identity_hash(&saved.identity));
	*position = map_get(&index->binaries, key) - 1;
	if (*position < contents->binaries.count &&
	    identities_match(&contents->binaries.items[*position].identity, &saved.identity))
		return NULL;
	*position = contents->binaries.count;
	TRY(vector_reserve(&contents->binaries, *position + 1));
	TRY(map_set(&index->binaries, key, *position + 1));
	TRY_ALLOC(saved.identity.path = strdup(saved.identity.path));
	return vector_push(&contents->binaries, saved);
}

struct error *names_add(struct contents *contents, struct name_index *index,
			const struct binary_hits *hits, bool *is_new)
{
	size_t known = contents->binaries.count, position;
	const struct function *function;

	TRY(find_binary(contents, index, hits->binary, &position));
	*is_new = position == known;

	struct saved_binary *saved = &contents->binaries.items[position];

	for (uint32_t i = 0; i < hits->hits.count; i++) {
		const struct hit *hit = table_at(&hits->hits, i);

		TRY(hit_function(hits, i, &function));

		struct saved_name name = { .start = function->start,
					   .size = function->size,
					   .ordinal = function->ordinal,
					   .binding = function->binding,
					   .kind = function->kind };
		uint64_t key = hash_mix(hash_mix(function->name->hash, position), function->start);

		if (hits->binary->traits.names_vary) {
			name.start = hit->key.offset - hit->key.is_return;
			name.size = 1;
			name.since = hit->first_time;
		} else if (map_get(&index->names, key)) {
			continue;
		} else {
			TRY(map_set(&index->names, key, true));
		}
		TRY(vector_reserve(&saved->names, saved->names.count + 1));
		TRY_ALLOC(name.name = strdup(function->name->text));
		TRY(vector_push(&saved->names, name));
	}
	return NULL;
}

static struct error *add_build_id(struct contents *contents, const struct binary_identity *identity)
{
	struct build_id_entry entry = { identity->build_id,
					binary_traits_of(identity->kind).is_of_kernel, NULL };

	TRY(vector_reserve(&contents->build_ids, contents->build_ids.count + 1));
	TRY_ALLOC(entry.path =
			  strdup(identity->kind == BINARY_KERNEL ? KERNEL_PATH : identity->path));
	return vector_push(&contents->build_ids, entry);
}

static uint64_t path_key(const struct saved_binary *binary)
{
	struct path path = path_undeleted(binary->identity.path);

	return hash_bytes(path.text, strlen(path.text));
}

/* Readers apply an entry to every file of its path that has no id, so such a path gets none. */
struct error *names_add_build_ids(struct contents *contents)
{
	AUTO(map_deinit) struct map bare_paths = {};

	vector_for_each(binary, &contents->binaries)
		if (!binary->identity.build_id.size ||
		    build_id_is_of_go(&binary->identity.build_id))
			TRY(map_set(&bare_paths, path_key(binary), 1));
	vector_for_each(binary, &contents->binaries)
		if (!map_get(&bare_paths, path_key(binary)))
			TRY(add_build_id(contents, &binary->identity));
	return NULL;
}
