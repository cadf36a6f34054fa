/* A recording's table of build-ids, which completes the binaries that came without one. */
#include "base/text.h"
#include "host/kernel.h"
#include "symbols/kernel/kernel_symbols.h"
#include "symbols/registry.h"

struct expectation {
	struct build_id id; /* none if the table contradicts itself */
	struct expectation *next;
	char key[];
};

/* The table and the records spell the paths of the kernel and its modules differently. */
static struct path expectation_key(enum binary_kind kind, const char *path)
{
	if (kind == BINARY_KERNEL)
		return path_format(KERNEL_PATH);
	return kind == BINARY_MODULE ? kernel_module_name(path) : path_undeleted(path);
}

static struct expectation *find_expectation(const struct binaries *binaries, const char *key)
{
	struct expectation *expectation =
		map_get_pointer(&binaries->expectations, hash_bytes(key, strlen(key)));

	while (expectation && strcmp(expectation->key, key))
		expectation = expectation->next;
	return expectation;
}

struct build_id binaries_expected_id(const struct binaries *binaries,
				     const struct binary_identity *identity)
{
	if (!binaries->expectations.count || identity->kind == BINARY_JIT ||
	    identity_stamp(identity))
		return (struct build_id){};

	const struct expectation *expectation =
		find_expectation(binaries, expectation_key(identity->kind, identity->path).text);

	return expectation ? expectation->id : (struct build_id){};
}

static struct error *add_expectation(struct binaries *binaries, const char *key,
				     const struct build_id *id)
{
	uint64_t hash = hash_bytes(key, strlen(key));
	AUTO_FREE struct expectation *added = malloc(sizeof(*added) + strlen(key) + 1);

	TRY_ALLOC(added);
	added->id = *id;
	added->next = map_get_pointer(&binaries->expectations, hash);
	strcpy(added->key, key);
	TRY(map_set_pointer(&binaries->expectations, hash, added));
	added = NULL;
	return NULL;
}

void binaries_forget_expectations(struct binaries *binaries)
{
	map_for_each(slot, &binaries->expectations) {
		for (struct expectation *next = map_slot_pointer(slot); next;) {
			struct expectation *expectation = next;

			next = next->next;
			free(expectation);
		}
	}
	map_deinit(&binaries->expectations);
}

static struct error *apply_expectation(struct binary_state *state)
{
	struct binaries *binaries = state->registry;
	struct binary *binary = &state->binary;
	struct build_id id = binary->identity.build_id;

	if (state->is_replaced)
		id = (struct build_id){};
	else if (!state->has_own_id)
		id = binaries_expected_id(binaries, &binary->identity);
	if (memcmp(&id, &binary->identity.build_id, sizeof(id))) {
		binary->identity.build_id = id;
		binary_drop_symbols(state);
		binary_bump_epoch(binary);
	}
	if (binary->identity.kind != BINARY_KERNEL)
		return NULL;

	struct string *name;

	TRY(string_intern(binaries->config.strings,
			  state->ops->name(binaries, &binary->identity).text, &name));
	string_release(binary->name);
	binary->name = name;
	return NULL;
}

/* Files on other devices are those of containers, which have the path at the same time. */
static bool is_replaced_by(const struct binary_identity *old, const struct binary_identity *new)
{
	bool has_generations = old->generation && new->generation;

	return old->kind == BINARY_FILE && old->inode && !strcmp(old->path, new->path) &&
	       old->major == new->major && old->minor == new->minor &&
	       (old->inode != new->inode ||
		(has_generations && (uint32_t)old->generation != (uint32_t) new->generation));
}

struct error *binaries_note_file(struct binaries *binaries, const struct binary_identity *identity)
{
	if (binaries->config.live || !identity->inode)
		return NULL;
	for (struct binary_state *state = binaries_alike(binaries, identity); state;
	     state = state->next) {
		if (state->has_own_id || state->is_replaced ||
		    !is_replaced_by(&state->binary.identity, identity))
			continue;
		state->is_replaced = true;
		TRY(apply_expectation(state));
	}
	return NULL;
}

static enum binary_kind kind_in_table(const char *path, bool is_kernel)
{
	if (starts_with(path, KERNEL_PATH))
		return BINARY_KERNEL;
	if (!is_kernel)
		return BINARY_FILE;
	if (is_module_path(path))
		return BINARY_MODULE;
	return strstr(path, "vmlinux") ? BINARY_KERNEL : BINARY_OTHER;
}

struct error *binaries_expect(struct binaries *binaries, const char *path,
			      const struct build_id *build_id, bool is_kernel)
{
	enum binary_kind kind = kind_in_table(path, is_kernel);
	struct path key = expectation_key(kind, path);
	struct expectation *known = find_expectation(binaries, key.text);

	if (kind == BINARY_KERNEL && strstr(path, "vmlinux"))
		binaries->kernel_image = path_format("%s", path);
	if (!known && build_id->size)
		TRY(add_expectation(binaries, key.text, build_id));
	else if (known && build_id->size && !build_id_matches(&known->id, build_id))
		known->id = (struct build_id){};
	map_for_each(slot, &binaries->by_hash)
		for (struct binary_state *state = map_slot_pointer(slot); state;
		     state = state->next)
			if (state->binary.identity.kind != BINARY_FILE ||
			    starts_with(state->path, key.text))
				TRY(apply_expectation(state));
	return NULL;
}
