/* The registry, and the life of a binary in it. */
#include "base/clock.h"
#include "symbols/cache/cache.h"
#include "symbols/registry.h"

struct error *binaries_new(const struct binaries_config *config, struct binaries **result)
{
	struct binaries *binaries = calloc(1, sizeof(*binaries));

	TRY_ALLOC(binaries);
	elf_version(EV_CURRENT);
	binaries->config = *config;
	binaries->cache = cache_directory();
	binaries->created = clock_read(CLOCK_REALTIME);
	binaries->epoch = 1;
	binaries->owner = pthread_self();
	binaries->examined = examined_files_new();
	*result = binaries;
	return NULL;
}

void binaries_free(struct binaries *binaries)
{
	if (!binaries)
		return;
	assert(!binaries->by_hash.count && !binaries->loads);
	binaries_forget_expectations(binaries);
	binaries_forget_examined(binaries);
	map_deinit(&binaries->by_hash);
	map_deinit(&binaries->shared);
	map_deinit(&binaries->followed);
	error_free(binaries->error);
	free(binaries);
}

/* Without the build-id, which a file may give only after the binary has been added. */
uint64_t identity_hash(const struct binary_identity *identity)
{
	uint64_t hash = hash_bytes(identity->path, strlen(identity->path));

	hash = hash_mix(hash, pair_key(identity->kind, identity->pid));
	return hash_mix(hash_mix(hash, identity->serial), identity->extent);
}

/* An id from a file's table is only a claim about a path, so the files must be the same too. */
static bool same_identity(const struct binary_identity *a, const struct binary_identity *b,
			  bool has_own_id)
{
	if (a->kind != b->kind || a->pid != b->pid || a->serial != b->serial ||
	    a->extent != b->extent || strcmp(a->path, b->path))
		return false;
	if (a->build_id.size || b->build_id.size) {
		if (!build_id_matches(&a->build_id, &b->build_id))
			return false;
		if (has_own_id)
			return true;
	}
	return a->major == b->major && a->minor == b->minor && a->inode == b->inode &&
	       a->generation == b->generation && a->modified == b->modified;
}

bool identities_match(const struct binary_identity *a, const struct binary_identity *b)
{
	return same_identity(a, b, true);
}

struct binary_state *binaries_alike(const struct binaries *binaries,
				    const struct binary_identity *identity)
{
	return map_get_pointer(&binaries->by_hash, identity_hash(identity));
}

static struct error *add_binary(struct binaries *binaries, const struct binary_identity *identity,
				uint64_t hash, struct binary **binary)
{
	AUTO_FREE struct binary_state *state =
		calloc(1, sizeof(*state) + strlen(identity->path) + 1);
	AUTO(string_drop) struct string *name = NULL;
	const struct binary_ops *ops = binary_ops_of(identity->kind);

	TRY_ALLOC(state);
	TRY(string_intern(binaries->config.strings, ops->name(binaries, identity).text, &name));
	state->next = map_get_pointer(&binaries->by_hash, hash);
	TRY(map_set_pointer(&binaries->by_hash, hash, state));
	state->binary = (struct binary){ *identity, TAKE(name), ++binaries->last_serial,
					 binary_traits_of(identity->kind) };
	state->ops = ops;
	state->binary.identity.path = strcpy(state->path, identity->path);
	state->registry = binaries;
	state->hash = hash;
	state->first_seen = clock_read(CLOCK_REALTIME);
	state->references = state->epoch = 1;
	binary_account(state);
	*binary = &TAKE(state)->binary;
	return NULL;
}

struct error *binaries_get(struct binaries *binaries, const struct binary_identity *given,
			   struct binary **binary)
{
	struct binary_identity identity = *given;

	identity.path = identity.path ?: "";
	if (!identity.build_id.size) {
		TRY(binaries_note_file(binaries, &identity));
		identity.build_id = binaries_expected_id(binaries, &identity);
	}

	uint64_t hash = identity_hash(&identity);
	struct binary_state *state = map_get_pointer(&binaries->by_hash, hash);

	while (state && !same_identity(&state->binary.identity, &identity,
				       state->has_own_id || given->build_id.size))
		state = state->next;
	if (state)
		*binary = binary_hold(&state->binary);
	else
		TRY(add_binary(binaries, &identity, hash, binary));
	state_of(*binary)->has_own_id |= given->build_id.size > 0;
	return NULL;
}

struct binary *binary_hold(struct binary *binary)
{
	assert(state_of(binary)->references);
	state_of(binary)->references++;
	return binary;
}

static void drop_what_users_need(struct binary_state *state)
{
	for (size_t i = 0; i < ATTACHMENT_SLOTS; i++) {
		struct attachment *attachment = TAKE(state->attachments[i]);

		if (attachment)
			attachment->destroy(attachment);
	}
	binary_drop_functions(state);
	binary_drop_symbols(state);
	binary_account(state);
}

static void unlist(struct binary_state *state)
{
	struct map *by_hash = &state->registry->by_hash;
	struct binary_state *before = map_get_pointer(by_hash, state->hash);

	if (before != state) {
		while (before->next != state)
			before = before->next;
		before->next = state->next;
	} else if (state->next) {
		map_probe(by_hash, state->hash)->value = (uintptr_t)state->next;
	} else {
		map_remove(by_hash, state->hash);
	}
}

void binary_release(struct binary *binary)
{
	struct binary_state *state = state_of(binary);

	if (!binary)
		return;
	assert_owner(state->registry->owner);
	assert(state->references > state->users);
	if (--state->references)
		return;
	assert(!state->mappings);
	unlist(state);
	drop_what_users_need(state);
	binary_abandon_loads(state);
	late_result_cancel(&state->late_inspection);
	binary_drop_jit(state);
	code_map_deinit(&state->saved);
	free(state->saved_unknown);
	string_release(binary->name);
	state->registry->bytes -= state->bytes;
	free(state);
}

void binary_use(struct binary *binary, const struct mapped_by *where)
{
	struct binary_state *state = state_of(binary);
	bool is_new_route = where && where->pid > 0 && where->pid != state->where.pid;

	binary_use_again(binary);
	if (!state->registry->config.live) {
		/* The kernel's list is long, so it is read while the samples are. */
		if (binary->identity.kind == BINARY_KERNEL && binary->identity.build_id.size &&
		    !state->symbols && !state->has_saved_names)
			binary_start_loading(state);
		return;
	}
	if (is_new_route)
		state->where = *where;
	if (!state->symbols || (is_new_route && binary_was_unreachable(state)))
		binary_start_loading(state);
}

void binary_use_again(struct binary *binary)
{
	state_of(binary_hold(binary))->users++;
}

void binary_unuse(struct binary *binary)
{
	assert(state_of(binary)->users);
	if (!--state_of(binary)->users)
		drop_what_users_need(state_of(binary));
	binary_release(binary);
}

void binary_count_mapped(struct binary *binary, int change)
{
	state_of(binary)->mappings += change;
}

bool binary_is_mapped(const struct binary *binary)
{
	return state_of(binary)->mappings > 0;
}

void binary_account(struct binary_state *state)
{
	size_t bytes = sizeof(*state) + strlen(state->path) + state->function_bytes +
		       map_bytes(&state->function_by_key) + code_map_bytes(&state->saved);

	if (state->jit)
		bytes += sizeof(*state->jit) + code_map_bytes(&state->jit->code) +
			 map_bytes(&state->inherited);
	for (size_t i = 0; i < ATTACHMENT_SLOTS; i++)
		bytes += state->attachments[i] ? state->attachments[i]->bytes : 0;
	state->registry->bytes += bytes - state->bytes;
	state->bytes = bytes;
}

size_t binaries_bytes(const struct binaries *binaries)
{
	return binaries->bytes;
}

size_t binaries_mapped_bytes(const struct binaries *binaries)
{
	size_t bytes = 0;

	map_for_each(slot, &binaries->by_hash) {
		for (struct binary_state *state = map_slot_pointer(slot); state;
		     state = state->next) {
			if (state->mappings <= 0)
				continue;
			bytes += state->bytes;
			if (state->symbols)
				bytes += symbols_bytes(state->symbols) / state->symbols->references;
		}
	}
	return bytes;
}

uint32_t binary_epoch(const struct binary *binary)
{
	return state_of(binary)->epoch;
}

uint32_t binaries_epoch(const struct binaries *binaries)
{
	return binaries->epoch;
}

void binary_bump_epoch(struct binary *binary)
{
	struct binary_state *state = state_of(binary);

	state->epoch = state->epoch + 1 ?: 1;
	state->registry->epoch = state->registry->epoch + 1 ?: 1;
}

void binaries_note_error(struct binaries *binaries, struct error *error)
{
	if (binaries->error)
		error_free(error);
	else
		binaries->error = error;
}

struct error *binaries_take_error(struct binaries *binaries)
{
	return TAKE(binaries->error);
}

struct attachment *binary_attachment(const struct binary *binary, enum attachment_slot slot)
{
	return state_of(binary)->attachments[slot];
}

void binary_attach(struct binary *binary, enum attachment_slot slot, struct attachment *attachment)
{
	state_of(binary)->attachments[slot] = attachment;
	binary_account(state_of(binary));
}

void binary_attachment_grew(struct binary *binary, enum attachment_slot slot, size_t bytes)
{
	state_of(binary)->attachments[slot]->bytes += bytes;
	binary_account(state_of(binary));
}

struct binaries *binary_registry(const struct binary *binary)
{
	return state_of(binary)->registry;
}

const struct binaries_config *binaries_config(const struct binaries *binaries)
{
	return &binaries->config;
}

const struct mapped_by *binary_mapped_by(const struct binary *binary)
{
	return &state_of(binary)->where;
}
