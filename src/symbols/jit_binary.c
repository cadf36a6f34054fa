/* The JIT code of a process as a binary: its versions, and what it inherits across fork. */
#include "symbols/registry.h"

/* Each link keeps the names of an ancestor alive. */
#define MAX_JIT_ANCESTORS 4

static struct error *ensure_jit(struct binary_state *state)
{
	const struct binaries *binaries = state->registry;

	if (!state->jit)
		TRY_ALLOC(state->jit = jit_new(state->binary.identity.pid,
					       binaries->config.live ? binaries->created : 0));
	return NULL;
}

void binary_drop_jit(struct binary_state *state)
{
	if (state->is_followed)
		map_remove(&state->registry->followed, state->binary.serial);
	jit_free(TAKE(state->jit));
	if (state->jit_parent)
		binary_release(&state->jit_parent->binary);
}

static struct error *look_at(struct binary_state *state, uint64_t now, bool thorough)
{
	struct jit *jit = state->jit;
	struct jit_look look = { &state->registry->config,
				 state->where.ancestors[0],
				 now,
				 state->where.executed_at,
				 thorough,
				 binaries_maybe_this_host(state->registry) };
	size_t count = jit->code.entries.count;
	enum absence absence = jit->absence;
	struct error *error = jit_refresh(jit, &look);

	if (count == jit->code.entries.count && absence == jit->absence)
		return error;
	binary_account(state);
	/* A version never changes its name, so only the addresses without one are affected. */
	if (TAKE_OR(state->awaits_names, false))
		binary_bump_epoch(&state->binary);
	return error;
}

static struct error *follow(struct binary_state *state, uint64_t time)
{
	struct binaries *binaries = state->registry;

	if (state->is_followed)
		return NULL;
	TRY(ensure_jit(state));
	TRY(map_set_pointer(&binaries->followed, state->binary.serial, state));
	state->is_followed = true;
	return look_at(state, MAX(binaries->now, time), false);
}

/* Copies the entry that an ancestor had at @offset when the process was forked. */
static struct error *inherit(struct binary_state *state, uint64_t offset, uint32_t *version)
{
	struct binary_state *parent = state->jit_parent;
	struct code_map *own = &state->jit->code;
	uint32_t theirs;

	if (!parent || parent->has_saved_names)
		return NULL;
	TRY(binary_version_at(&parent->binary, offset, state->fork_time, &theirs));
	if (!theirs)
		return NULL;

	struct code_entry entry = *code_map_entry(&parent->jit->code, theirs);
	const char *name = code_map_name(&parent->jit->code, &entry);

	entry.earliest = entry.latest = entry.code_offset = 0;
	TRY(code_map_add(own, entry, name, strlen(name)));
	binary_account(state);
	*version = code_map_version_at(own, offset, 0);
	*version |= *version && version_is_doubtful(theirs);
	return NULL;
}

struct error *binary_version_at(struct binary *binary, uint64_t offset, uint64_t time,
				uint32_t *version)
{
	struct binary_state *state = state_of(binary);

	*version = 0;
	if (binary->identity.kind != BINARY_JIT)
		return NULL;
	if (state->has_saved_names) {
		*version = code_map_version_at(&state->saved, offset, time);
		return NULL;
	}
	TRY(follow(state, time));
	*version = code_map_version_at(&state->jit->code, offset, time);
	return *version ? NULL : inherit(state, offset, version);
}

struct error *binary_late_version(struct binary_state *state, uint64_t offset, uint32_t *version)
{
	if (state->has_saved_names) {
		*version = code_map_first_version(&state->saved, offset);
		return NULL;
	}
	TRY(follow(state, 0));
	*version = code_map_first_version(&state->jit->code, offset);
	if (!*version)
		TRY(inherit(state, offset, version));
	state->awaits_names |= !*version;
	return NULL;
}

struct error *binary_set_jitdump(struct binary *binary, const char *path)
{
	struct binary_state *state = state_of(binary);

	TRY(ensure_jit(state));
	TRY(jit_set_dump(state->jit, path));
	/* A file has no polls that would come back to it. */
	if (state->is_followed && !state->registry->config.live)
		TRY(look_at(state, 0, true));
	return NULL;
}

void binary_inherit_jit(struct binary *binary, struct binary *parent_binary, uint64_t fork_time)
{
	struct binary_state *state = state_of(binary), *parent = state_of(parent_binary);
	size_t ancestors = 0;

	if (!parent || state->jit_parent)
		return;
	for (const struct binary_state *older = parent; older; older = older->jit_parent) {
		if (older == state)
			return;
		ancestors++;
	}
	if (ancestors > MAX_JIT_ANCESTORS) {
		fork_time = parent->fork_time;
		parent = parent->jit_parent;
	}
	state->jit_parent = state_of(binary_hold(&parent->binary));
	state->fork_time = fork_time;
}

static size_t inherited_entries(const struct binary_state *state)
{
	size_t count = 0;

	while ((state = state->jit_parent))
		count += state->jit ? state->jit->code.entries.count : 0;
	return count;
}

struct error *binaries_refresh(struct binaries *binaries, uint64_t now, bool thorough)
{
	binaries->now = now;
	map_for_each(slot, &binaries->followed) {
		struct binary_state *state = map_slot_pointer(slot);

		if (!state->jit->is_finished)
			TRY(look_at(state, now, thorough));
	}
	/* An ancestor's map may come late too. */
	map_for_each(slot, &binaries->followed) {
		struct binary_state *state = map_slot_pointer(slot);
		size_t count = inherited_entries(state);

		if (TAKE_OR(state->inheritable, count) != count &&
		    TAKE_OR(state->awaits_names, false))
			binary_bump_epoch(&state->binary);
	}
	return NULL;
}

int binary_open_dump(const struct binary *binary, uint64_t offset, uint64_t *file_offset)
{
	const struct jit *jit = state_of(binary)->jit;

	if (!jit)
		return -1;

	const struct code_entry *entry =
		code_map_entry(&jit->code, code_map_version_at(&jit->code, offset, UINT64_MAX));

	if (!entry || !entry->code_offset)
		return -1;
	*file_offset = entry->code_offset + (offset - entry->start);
	return jit_open_dump(jit);
}
