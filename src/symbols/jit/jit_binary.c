/* The JIT code of a process as a binary: its versions, and what it inherits across fork. */
#include "base/text.h"
#include "symbols/registry.h"

/* Each link keeps the names of an ancestor alive. */
#define MAX_JIT_ANCESTORS 4
#define VERSION_DEFERRED (1u << 31)
#define DEFERRED_TIME_UNIT (100 * MILLISECOND)

/* By the wall clock: files from before this are not those of a process that cannot be asked. */
static uint64_t oldest_accepted(const struct binary_state *state)
{
	const struct binaries_config *config = &state->registry->config;

	if (config->live)
		return state->registry->created;
	/* The recorder has been through what there was, and found no name in it. */
	return state->saved_unknown && config->recording ? config->recording->wall_reference : 0;
}

static struct error *ensure_jit(struct binary_state *state)
{
	if (!state->jit)
		TRY_ALLOC(state->jit = jit_new(state->binary.identity.pid, oldest_accepted(state)));
	return NULL;
}

void binary_drop_jit(struct binary_state *state)
{
	if (state->is_followed)
		map_remove(&state->registry->followed, state->binary.serial);
	late_result_cancel(&state->late_jit);
	jit_free(TAKE(state->jit));
	map_deinit(&state->inherited);
	vector_free(&state->deferred_times);
	if (state->jit_parent)
		binary_release(&state->jit_parent->binary);
}

/* A version never changes its name, so new entries affect only the addresses that had none. */
static void wake_waiting_names(struct binary_state *state)
{
	if (state->awaits_names)
		binary_bump_epoch(&state->binary);
	state->awaits_names = false;
}

static bool samples_are_monotonic(const struct binaries_config *config)
{
	if (config->live || !config->recording || !config->recording->events.count)
		return true;

	const struct perf_event_attr *attr = &config->recording->events.items[0].attr;

	return attr->use_clockid && attr->clockid == CLOCK_MONOTONIC;
}

static void take_late_look(struct late_result *late, void *look)
{
	struct binary_state *state = CONTAINER_OF(late, struct binary_state, late_jit);

	binaries_note_error(state->registry, jit_take_late(state->jit, look));
	binary_account(state);
	wake_waiting_names(state);
}

static struct error *look_at(struct binary_state *state, uint64_t now, bool thorough)
{
	const struct binaries_config *config = &state->registry->config;
	struct jit *jit = state->jit;

	if (jit->files.is_finished || state->late_jit.job ||
	    (now < jit->files.next_look && !thorough))
		return NULL;

	struct jit_look look = { .host = config->host,
				 .parent = state->where.ancestors[0],
				 .now = now,
				 .executed_at = state->where.executed_at,
				 .live = config->live,
				 .maybe_this_host = binaries_maybe_this_host(state->registry),
				 .clocks_agree = samples_are_monotonic(config) };
	size_t count = jit->code.entries.count;
	enum symbol_status status = jit->files.status;
	bool was_behind = jit_is_behind(jit);

	state->late_jit.take = take_late_look;

	struct error *error =
		jit_refresh(jit, &look, thorough, binary_workers(&state->binary), &state->late_jit);

	if (count == jit->code.entries.count && status == jit->files.status &&
	    was_behind == jit_is_behind(jit))
		return error;
	binary_account(state);
	wake_waiting_names(state);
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

/* The copy is unlisted, since newer entries of the parent may cover a part of its range. */
static struct error *copy_from_parent(struct binary_state *state, uint32_t theirs,
				      uint32_t *version)
{
	const struct code_map *parents = &state->jit_parent->jit->code;
	struct code_entry entry = *code_map_entry(parents, theirs);

	entry.code_offset = 0;
	TRY(code_map_add_unlisted(&state->jit->code, entry, code_map_name(parents, &entry),
				  version));
	if (!*version)
		return NULL;
	*version |= version_is_doubtful(theirs);
	TRY(map_set(&state->inherited, theirs, *version));
	binary_account(state);
	return NULL;
}

/* The version for what an ancestor had at @offset when the process was forked, or 0. */
static struct error *inherit(struct binary_state *state, uint64_t offset, uint32_t *version)
{
	struct binary_state *parent = state->jit_parent;
	uint32_t theirs;

	if (!parent || has_only_saved_names(parent))
		return NULL;
	TRY(binary_version_at(&parent->binary, offset, state->fork_time, &theirs));
	if (theirs & VERSION_DEFERRED) {
		*version = 0;
		return NULL;
	}
	*version = (uint32_t)map_get(&state->inherited, theirs);
	return theirs && !*version ? copy_from_parent(state, theirs, version) : NULL;
}

/* Until the poll that found a child's own entry, the inherited code may still have been there. */
static struct error *doubt_if_inherited(struct binary_state *state, uint64_t offset, uint64_t time,
					uint32_t *version)
{
	const struct code_map *code = &state->jit->code;
	uint32_t inherited = 0;

	if (!state->registry->config.live || time >= code_map_entry(code, *version)->latest)
		return NULL;
	TRY(inherit(state, offset, &inherited));
	if (inherited && strcmp(code_map_name(code, code_map_entry(code, inherited)),
				code_map_name(code, code_map_entry(code, *version))) != 0)
		*version |= 1;
	return NULL;
}

/* Stands for "whatever was there at @time", until the files have been read to their end. */
static struct error *defer_version(struct binary_state *state, uint64_t time, uint32_t *version)
{
	__auto_type times = &state->deferred_times;

	if (!times->count || time / DEFERRED_TIME_UNIT != *vector_last(times) / DEFERRED_TIME_UNIT)
		TRY(vector_push(times, time));
	*version = VERSION_DEFERRED | (times->count - 1);
	return NULL;
}

struct error *jit_version_at(struct binary_state *state, uint64_t offset, uint64_t time,
			     uint32_t *version)
{
	if (has_only_saved_names(state)) {
		*version = code_map_version_at(&state->saved, offset, time);
		return NULL;
	}
	TRY(follow(state, time));
	if (jit_is_behind(state->jit))
		return defer_version(state, time, version);
	*version = code_map_version_at(&state->jit->code, offset, time);
	return *version ? doubt_if_inherited(state, offset, time, version)
			: inherit(state, offset, version);
}

/* Replaces a @version that was 0 or deferred when the address was sampled, if it can by now. */
static struct error *find_late_version(struct binary_state *state, uint64_t offset,
				       uint32_t *version)
{
	uint32_t deferred = *version;

	if (has_only_saved_names(state)) {
		*version = code_map_first_version(&state->saved, offset);
		return NULL;
	}
	TRY(follow(state, 0));
	*version = 0;
	if (deferred && !jit_is_behind(state->jit))
		*version = code_map_version_at(
			&state->jit->code, offset,
			state->deferred_times.items[deferred & ~VERSION_DEFERRED]);
	if (!*version && !jit_is_behind(state->jit))
		*version = code_map_first_version(&state->jit->code, offset);
	if (!*version && !jit_is_behind(state->jit))
		TRY(inherit(state, offset, version));
	state->awaits_names |= !*version;
	return NULL;
}

struct error *jit_look_up(struct binary_state *state, uint64_t offset, uint32_t version,
			  bool is_return, struct place_info *info)
{
	offset -= is_return;
	if (!version || version & VERSION_DEFERRED)
		TRY(find_late_version(state, offset, &version));
	if (has_only_saved_names(state))
		*info = place_in_code_map(&state->saved, FROM_SAVED, version);
	else if (!state->jit)
		*info = place_unknown(SYMBOLS_NO_PERF_MAP);
	else if (version)
		*info = place_in_code_map(&state->jit->code, FROM_JIT, version);
	else if (state->jit->answer == JIT_OVERDUE)
		*info = place_unknown(SYMBOLS_NO_ANSWER);
	else if (jit_is_behind(state->jit))
		*info = place_pending();
	else
		*info = place_unknown(state->jit->files.status);
	*info = place_or_saved_unknown(state, *info);
	return NULL;
}

void jit_explain(const struct binary_state *state, struct buffer *out,
		 struct binary_explanation *explanation)
{
	const struct jit *jit = state->jit;

	if (jit && jit->answer == JIT_OVERDUE) {
		explain_status(out, SYMBOLS_NO_ANSWER, explanation);
		return;
	}
	if (!jit || (jit->files.status != SYMBOLS_NOT_IN_MAP && !jit->code.entries.count)) {
		explain_status(out, jit ? jit->files.status : SYMBOLS_NO_PERF_MAP, explanation);
		return;
	}
	if (jit->files.has_map)
		buffer_printf(out, "the perf map /tmp/perf-%d.map", jit->files.inner_pid);
	if (jit->files.dump_inode)
		buffer_printf(out, "%sthe jitdump %s", out->size ? " and " : "", jit->dump_path);
	if (!out->size)
		buffer_puts(out, "the process that it was forked from");
	if (jit->files.has_map)
		text_copy(
			explanation->advice, sizeof(explanation->advice),
			"A name that ends in (?) may be that of other code at the same "
			"address. Java updates its map only when asked, as J and --attach-jvm do.");
}

struct error *binary_set_jitdump(struct binary *binary, const char *path, uint64_t inode)
{
	struct binary_state *state = state_of(binary);

	TRY(ensure_jit(state));
	TRY(jit_set_dump(state->jit, path, inode));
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
	map_for_each(slot, &binaries->followed)
		TRY(look_at(map_slot_pointer(slot), now, thorough));
	/* An ancestor's map may come late too. */
	map_for_each(slot, &binaries->followed) {
		struct binary_state *state = map_slot_pointer(slot);
		size_t count = inherited_entries(state);

		if (state->inheritable != count)
			wake_waiting_names(state);
		state->inheritable = count;
	}
	return NULL;
}

bool binary_read_dump(const struct binary *binary, const struct function *function, void *bytes)
{
	const struct jit *jit = state_of(binary)->jit;
	uint32_t version = CONTAINER_OF(function, struct owned_function, function)->jit_version;
	const struct code_entry *entry = jit ? code_map_entry(&jit->code, version) : NULL;

	return entry && entry->code_offset &&
	       jit_read_dump(jit, binary_workers(binary), entry->code_offset, bytes,
			     function->size);
}
