#include "save/names.h"

#include "host/kernel.h"
#include "save/replay.h"
#include "symbols/request.h"

void name_index_deinit(struct name_index *index)
{
	map_deinit(&index->positions);
	map_deinit(&index->added);
}

/* One binary whose names are being added. */
struct naming {
	struct contents *contents;
	struct name_index *index;
	struct binary *binary;
	struct binary_identity identity; /* as a reader will know it */
	uint64_t key;
};

static uint64_t key_of(const struct binary_identity *identity)
{
	uint64_t key = hash_bytes(&identity->build_id, sizeof(identity->build_id));

	key = hash_mix(key, identity->generation);
	key = hash_mix(key, identity->inode);
	return hash_mix(key, identity_hash(identity));
}

/* Finds the binary's entry in the contents, or adds it. */
static struct error *find_binary(const struct naming *naming, struct saved_binary **result)
{
	__auto_type binaries = &naming->contents->binaries;
	struct saved_binary saved = { .identity = naming->identity };
	size_t position = map_get(&naming->index->positions, naming->key) - 1;

	if (position >= binaries->count ||
	    !identities_match(&binaries->items[position].identity, &saved.identity)) {
		position = binaries->count;
		TRY(vector_reserve(binaries, position + 1));
		TRY(map_set(&naming->index->positions, naming->key, position + 1));
		TRY_ALLOC(saved.identity.path = strdup(saved.identity.path));
		binaries->items[binaries->count++] = saved;
	}
	*result = &binaries->items[position];
	return NULL;
}

static struct error *add_name(const struct naming *naming, const struct hit *hit,
			      const struct function *function)
{
	struct saved_name name = { .start = function->start,
				   .size = function->size,
				   .ordinal = function->ordinal,
				   .binding = function->binding,
				   .kind = function->kind };
	uint64_t key = hash_mix(hash_mix(function->name->hash, naming->key), function->start);
	struct saved_binary *saved;

	if (naming->binary->traits.names_vary) {
		name.start = hit->key.offset - hit->key.is_return;
		name.size = 1;
		name.since = hit->first_time;
	} else if (map_get(&naming->index->added, key)) {
		return NULL;
	} else {
		TRY(map_set(&naming->index->added, key, true));
	}
	TRY(find_binary(naming, &saved));
	TRY(vector_reserve(&saved->names, saved->names.count + 1));
	TRY_ALLOC(name.name = strdup(function->name->text));
	return vector_push(&saved->names, name);
}

static struct error *add_or_keep(const struct naming *naming, const struct hit *hit,
				 struct table *pending)
{
	const struct function *function;
	uint32_t number;

	TRY(binary_function_at(naming->binary, hit->key.offset, hit->key.version,
			       hit->key.is_return, &function));
	if (function->kind != FUNCTION_PENDING)
		return add_name(naming, hit, function);
	TRY(table_intern(pending, &hit->key, &number));
	*(struct hit *)table_at(pending, number) = *hit;
	return NULL;
}

struct error *names_add(struct contents *contents, struct name_index *index,
			struct binary_hits *hits, bool *is_new)
{
	AUTO(table_deinit) struct table pending = TABLE_OF(struct hit, struct hit_key);
	struct naming naming = { .contents = contents,
				 .index = index,
				 .binary = hits->binary,
				 .identity = replay_identity(hits->binary) };
	struct saved_binary *saved;

	naming.key = key_of(&naming.identity);
	*is_new = !map_get(&index->added, naming.key);
	/* Even without any name, its build-id lets a reader find it. */
	if (*is_new) {
		TRY(find_binary(&naming, &saved));
		TRY(map_set(&index->added, naming.key, true));
	}
	for (uint32_t i = 0; i < hits->hits.count; i++)
		TRY(add_or_keep(&naming, table_at(&hits->hits, i), &pending));
	table_deinit(&hits->hits);
	hits->hits = pending;
	pending = (struct table){};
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
