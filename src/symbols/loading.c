/* Loading symbols on the workers, and sharing them between the binaries of one build-id. */
#include <errno.h>

#include "symbols/cache/download.h"
#include "symbols/registry.h"

struct load {
	struct job job;
	/* The worker does not use these. */
	struct binary_state *state; /* NULL once an overdue load has lost its binary */
	uint32_t generation;
	int32_t pid; /* that the binary was last sampled in */

	struct binary_request request;
	struct workers *workers;
	bool wants_executable, has_downloaded;

	struct symbols *symbols;
	struct error *error;
};

static struct error *read_symbols(const struct binary_request *request,
				  struct loaded_symbols *loaded)
{
	struct error *error = binary_ops_of(request->identity.kind)->read_symbols(request, loaded);

	if (error) {
		symbol_table_deinit(&loaded->table);
		loaded->finding.status = SYMBOLS_UNREADABLE;
	} else if (loaded->table.symbols.count) {
		loaded->finding.status = SYMBOLS_OK;
	}
	if (error && error->code != ENOMEM)
		error_free(TAKE(error));
	return error;
}

static void run_load(struct job *job)
{
	struct load *load = CONTAINER_OF(job, struct load, job);
	struct loaded_symbols loaded = {};

	load->error = read_symbols(&load->request, &loaded);
	load->symbols = malloc(sizeof(*load->symbols) + strlen(loaded.finding.path.text) + 1);
	if (!load->symbols) {
		symbol_table_deinit(&loaded.table);
		load->error = load->error ?: error_no_memory();
		return;
	}
	*load->symbols = (struct symbols){ .table = loaded.table,
					   .origin = loaded.origin,
					   .status = loaded.finding.status,
					   .seen = loaded.finding.seen,
					   .debug_file = loaded.debug_file,
					   .has_binary = loaded.has_binary,
					   .build_id = load->request.identity.build_id };
	strcpy(load->symbols->path, loaded.finding.path.text);
}

static void run_download(struct job *job)
{
	struct load *load = CONTAINER_OF(job, struct load, job);

	load->has_downloaded =
		download(&load->request.identity.build_id, load->wants_executable, load->workers);
}

size_t symbols_bytes(const struct symbols *symbols)
{
	return sizeof(*symbols) + strlen(symbols->path) + symbol_table_bytes(&symbols->table);
}

static struct symbols *hold_symbols(struct binaries *binaries, struct symbols *symbols)
{
	if (symbols && !symbols->references++)
		binaries->bytes += symbols_bytes(symbols);
	return symbols;
}

static void release_symbols(struct binaries *binaries, struct symbols *symbols)
{
	if (!symbols || --symbols->references)
		return;
	if (map_get_pointer(&binaries->shared, symbols->shared_as) == symbols)
		map_remove(&binaries->shared, symbols->shared_as);
	binaries->bytes -= symbols_bytes(symbols);
	symbol_table_deinit(&symbols->table);
	free(symbols);
}

static void adopt(struct binary_state *state, struct symbols *symbols)
{
	if (symbols == state->symbols)
		return;
	hold_symbols(state->registry, symbols);
	release_symbols(state->registry, state->symbols);
	state->symbols = symbols;
	map_deinit(&state->function_by_key);
	binary_account(state);
}

void binary_drop_symbols(struct binary_state *state)
{
	adopt(state, NULL);
	state->has_asked_servers &= state->load != LOAD_DOWNLOADING;
	if (state->load != LOAD_READING)
		state->load = LOAD_IDLE;
	state->generation++;
}

/* 0 for symbols that are not shared: a kernel's offsets depend on its reference symbol. */
static uint64_t sharing_key(const struct binary_identity *identity)
{
	if (identity->kind != BINARY_FILE || !identity->build_id.size)
		return 0;
	return hash_bytes(identity->build_id.bytes, BUILD_ID_MAX) | 1;
}

static struct symbols *find_shared(const struct binary_state *state)
{
	const struct binary_identity *identity = &state->binary.identity;
	struct symbols *shared = map_get_pointer(&state->registry->shared, sharing_key(identity));

	return shared && build_id_matches(&shared->build_id, &identity->build_id) ? shared : NULL;
}

static void share(struct binary_state *state)
{
	struct symbols *symbols = state->symbols;

	symbols->shared_as = sharing_key(&state->binary.identity);
	if (symbols->shared_as && !symbols->status)
		error_free(map_set_pointer(&state->registry->shared, symbols->shared_as, symbols));
}

/* Copies of one build differ in how far they were stripped. */
static int richness(const struct symbols *symbols)
{
	return !symbols || symbols->status ? 0
					   : 2 * ((int)symbols->origin + 1) + symbols->has_binary;
}

static bool tells_more(const struct symbols *symbols, const struct symbols *other)
{
	if (richness(symbols) != richness(other))
		return richness(symbols) > richness(other);
	return symbols->status > other->status;
}

static bool is_complete(const struct symbols *symbols)
{
	return symbols && !symbols->status && symbols->origin >= ORIGIN_SYMTAB;
}

static void take_result(struct binary_state *state, struct symbols *loaded)
{
	struct symbols *best = loaded, *shared = find_shared(state), *before = state->symbols;

	if (shared && richness(shared) >= richness(best))
		best = shared;
	if (before && !tells_more(best, before))
		return;
	adopt(state, best);
	share(state);
	binary_bump_epoch(&state->binary);
}

static void give_up(struct binary_state *state)
{
	state->load = LOAD_FAILED;
	binary_bump_epoch(&state->binary);
}

static void finish_load(struct job *job);

static struct load **overdue_slot(struct binary_state *state, const struct load *load)
{
	return &state->overdue[state->overdue[0] != load];
}

static void set_aside(struct job *job)
{
	struct load *load = CONTAINER_OF(job, struct load, job);
	struct binary_state *state = load->state;

	*overdue_slot(state, NULL) = load;
	state->load = LOAD_IDLE;
	state->registry->loads--;
	binary_bump_epoch(&state->binary);
	if (state->users && load->request.where.pid && !workers_stopping(load->workers))
		binary_start_loading(state);
	binary_release(&state->binary);
}

void binary_abandon_loads(struct binary_state *state)
{
	for (size_t i = 0; i < ARRAY_SIZE(state->overdue); i++)
		if (state->overdue[i])
			state->overdue[i]->state = NULL;
}

bool binary_is_unanswered(const struct binary_state *state)
{
	return (state->overdue[0] || state->overdue[1]) && state->load != LOAD_READING &&
	       (!state->symbols || state->symbols->status);
}

static void submit(struct binary_state *state, bool is_download)
{
	struct binaries *binaries = state->registry;
	struct load *load = calloc(1, sizeof(*load));

	if (!load) {
		binaries_note_error(binaries, error_no_memory());
		give_up(state);
		return;
	}
	load->job = (struct job){ .run = is_download ? run_download : run_load,
				  .finish = finish_load,
				  .overdue = is_download ? NULL : set_aside,
				  .dispensable = is_download };
	load->pid = state->where.pid;
	load->state = state_of(binary_hold(&state->binary));
	load->generation = state->generation;
	load->workers = binaries->config.workers;
	load->wants_executable = is_download && !state->symbols->has_binary &&
				 state->binary.identity.kind == BINARY_FILE;
	binary_make_request(&state->binary, &load->request);
	/* It may be the root of the process that hangs, and not the file. */
	if (state->overdue[0] || state->overdue[1])
		load->request.where = (struct mapped_by){ .start = state->where.start };
	state->load = is_download ? LOAD_DOWNLOADING : LOAD_READING;
	state->has_asked_servers |= is_download;
	binaries->loads += !is_download;
	workers_submit(load->workers, &load->job);
}

static bool wants_download(const struct binary_state *state)
{
	return !state->has_asked_servers && state->binary.identity.build_id.size &&
	       state->symbols && !is_complete(state->symbols) &&
	       state->symbols->status != SYMBOLS_HIDDEN && downloads_enabled();
}

static void continue_after(struct binary_state *state, const struct load *load)
{
	if (load->generation != state->generation) {
		/* Someone may have been told to wait for this load since it became useless. */
		if (state->users)
			binary_start_loading(state);
	} else if (binary_was_unreachable(state) && state->where.pid != load->pid) {
		binary_start_loading(state);
	} else if (!state->symbols) {
		give_up(state);
	} else if (wants_download(state)) {
		submit(state, true);
	}
}

static void take_load(struct binary_state *state, struct load *load)
{
	binaries_note_error(state->registry, TAKE(load->error));
	if (hold_symbols(state->registry, load->symbols) && load->generation == state->generation)
		take_result(state, load->symbols);
	release_symbols(state->registry, TAKE(load->symbols));
}

static void finish_overdue(struct load *load)
{
	struct binary_state *state = load->state;

	if (state) {
		*overdue_slot(state, load) = NULL;
		take_load(state, load);
		binary_bump_epoch(&state->binary);
		if (state->load == LOAD_IDLE)
			continue_after(state, load);
	} else if (load->symbols) {
		symbol_table_deinit(&load->symbols->table);
		free(load->symbols);
	}
	error_free(load->error);
}

static void finish_load(struct job *job)
{
	AUTO_FREE struct load *load = CONTAINER_OF(job, struct load, job);
	struct binary_state *state = load->state;

	if (job->is_overdue) {
		finish_overdue(load);
		return;
	}
	take_load(state, load);
	if (state->load == (job->dispensable ? LOAD_DOWNLOADING : LOAD_READING))
		state->load = LOAD_IDLE;
	if (!job->dispensable) {
		state->registry->loads--;
		/* Its rows were pending, and now say that another load is overdue. */
		if (binary_is_unanswered(state))
			binary_bump_epoch(&state->binary);
		continue_after(state, load);
	} else if (load->has_downloaded && load->generation == state->generation) {
		binary_start_loading(state);
	}
	binary_release(&state->binary);
}

void binary_start_loading(struct binary_state *state)
{
	if (state->load == LOAD_READING || state->load == LOAD_FAILED ||
	    !state->ops->read_symbols || (state->overdue[0] && state->overdue[1]))
		return;

	struct symbols *shared = find_shared(state);

	if (is_complete(shared))
		take_result(state, shared);
	else
		submit(state, false);
}

bool binary_was_unreachable(const struct binary_state *state)
{
	return state->binary.identity.kind == BINARY_FILE && state->symbols &&
	       state->symbols->status && state->symbols->status <= SYMBOLS_NO_DESCRIPTORS;
}

bool binaries_loading(const struct binaries *binaries)
{
	return binaries->loads;
}
