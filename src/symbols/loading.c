/* Loading symbols on the workers, and sharing them between the binaries of one build-id. */
#include <errno.h>

#include "symbols/download.h"
#include "symbols/kernel_symbols.h"
#include "symbols/registry.h"

struct load {
	struct job job;
	struct binary_state *state; /* not for the worker */
	uint32_t generation;

	struct binary_request request;
	struct workers *workers;
	bool wants_executable; /* of a download */

	struct symbols *symbols;
	struct error *error;
};

/* A load in progress, before the length of its path is known. */
struct outcome {
	struct symbol_table table;
	enum symbol_origin origin;
	struct finding finding;
	struct file_mark debug_file;
	bool has_binary;
};

static struct error *read_elf(const struct binary_request *request, struct outcome *outcome)
{
	bool is_kernel = request->identity.kind == BINARY_KERNEL;
	struct path debug_path;
	AUTO_CLOSE int fd = request_find(request, &outcome->finding);
	struct stat before, debug_status;
	bool is_open = fd >= 0 && !fstat(fd, &before);
	AUTO_CLOSE int debug_fd = request_find_debug(request, fd, &debug_path);
	AUTO_ELF Elf *binary = elf_reader_open(fd);
	AUTO_ELF Elf *debug = elf_reader_open(debug_fd);
	struct elf_sources sources = { binary, debug,
				       is_kernel ? kernel_reference(request->path.text) : NULL };

	outcome->has_binary = binary;
	if (debug && !fstat(debug_fd, &debug_status))
		outcome->debug_file = file_mark_of(&debug_status);
	if (is_open)
		outcome->finding.absence = binary ? ABSENCE_NO_SYMBOLS : ABSENCE_NOT_ELF;
	TRY(elf_symbols_read(&sources, &outcome->table, &outcome->origin));
	if (is_open && !request_still_matches(request, fd, &before)) {
		symbol_table_deinit(&outcome->table);
		outcome->finding.absence = ABSENCE_CHANGED;
	}
	if (outcome->table.symbols.count && outcome->origin == ORIGIN_DEBUG_FILE)
		outcome->finding.path = debug_path;
	return NULL;
}

static struct error *read_kernel(const struct binary_request *request, struct outcome *outcome)
{
	if (request->identity.kind == BINARY_KERNEL && !request->identity.extent) {
		outcome->finding.absence = ABSENCE_HIDDEN;
		return NULL;
	}
	outcome->origin = ORIGIN_KALLSYMS;
	TRY(kallsyms_read(request, &outcome->table, &outcome->finding));
	if (outcome->table.symbols.count)
		return NULL;

	enum absence absence = outcome->finding.absence;

	symbol_table_deinit(&outcome->table);
	TRY(read_elf(request, outcome));
	outcome->finding.absence = absence;
	return NULL;
}

static struct error *read_symbols(const struct binary_request *request, struct outcome *outcome)
{
	enum binary_kind kind = request->identity.kind;
	struct error *error = kind == BINARY_KERNEL || kind == BINARY_MODULE
				      ? read_kernel(request, outcome)
				      : read_elf(request, outcome);

	if (error) {
		symbol_table_deinit(&outcome->table);
		outcome->finding.absence = ABSENCE_UNREADABLE;
	} else if (outcome->table.symbols.count) {
		outcome->finding.absence = ABSENCE_NONE;
	}
	if (error && error->code != ENOMEM)
		error_free(TAKE(error));
	return error;
}

static void run_load(struct job *job)
{
	struct load *load = CONTAINER_OF(job, struct load, job);
	struct outcome outcome = {};

	load->error = read_symbols(&load->request, &outcome);
	load->symbols = malloc(sizeof(*load->symbols) + strlen(outcome.finding.path.text) + 1);
	if (!load->symbols) {
		symbol_table_deinit(&outcome.table);
		load->error = load->error ?: error_no_memory();
		return;
	}
	*load->symbols = (struct symbols){ .table = outcome.table,
					   .origin = outcome.origin,
					   .absence = outcome.finding.absence,
					   .seen = outcome.finding.seen,
					   .debug_file = outcome.debug_file,
					   .has_binary = outcome.has_binary,
					   .build_id = load->request.identity.build_id };
	strcpy(load->symbols->path, outcome.finding.path.text);
}

static void run_download(struct job *job)
{
	struct load *load = CONTAINER_OF(job, struct load, job);

	if (download(&load->request.identity.build_id, load->wants_executable, load->workers))
		run_load(job);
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
	release_symbols(state->registry, TAKE_OR(state->symbols, symbols));
	map_deinit(&state->function_by_key);
	binary_account(state);
}

void binary_drop_symbols(struct binary_state *state)
{
	adopt(state, NULL);
	state->has_failed = false;
	state->has_asked_servers &= !state->is_downloading;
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
	if (symbols->shared_as && !symbols->absence)
		error_free(map_set_pointer(&state->registry->shared, symbols->shared_as, symbols));
}

/* Copies of one build differ in how far they were stripped. */
static int richness(const struct symbols *symbols)
{
	return !symbols || symbols->absence ? 0
					    : 2 * ((int)symbols->origin + 1) + symbols->has_binary;
}

static bool is_complete(const struct symbols *symbols)
{
	return symbols && !symbols->absence && symbols->origin >= ORIGIN_SYMTAB;
}

static void take_result(struct binary_state *state, struct symbols *loaded)
{
	struct symbols *best = loaded, *shared = find_shared(state), *before = state->symbols;

	if (shared && richness(shared) >= richness(best))
		best = shared;
	if (before && (COMPARE(richness(best), richness(before))
			       ?: COMPARE(best->absence, before->absence)) <= 0)
		return;
	adopt(state, best);
	share(state);
	binary_bump_epoch(&state->binary);
}

static void give_up(struct binary_state *state)
{
	state->has_failed = true;
	binary_bump_epoch(&state->binary);
}

static void finish_load(struct job *job);

static void submit(struct binary_state *state, bool is_download)
{
	struct binaries *binaries = state->registry;
	struct load *load = calloc(1, sizeof(*load));

	if (!load) {
		binaries_note_error(binaries, error_no_memory());
		give_up(state);
		return;
	}
	load->job = (struct job){ is_download ? run_download : run_load, finish_load, is_download,
				  NULL };
	load->state = state_of(binary_hold(&state->binary));
	load->generation = state->generation;
	load->workers = binaries->config.workers;
	load->wants_executable = is_download && !state->symbols->has_binary &&
				 state->binary.identity.kind == BINARY_FILE;
	binary_make_request(&state->binary, &load->request);
	state->is_loading |= !is_download;
	state->has_asked_servers |= is_download;
	state->is_downloading |= is_download;
	binaries->loads += !is_download;
	workers_submit(load->workers, &load->job);
}

static bool wants_download(const struct binary_state *state)
{
	return !state->has_asked_servers && state->binary.identity.build_id.size &&
	       state->symbols && !is_complete(state->symbols) &&
	       state->symbols->absence != ABSENCE_HIDDEN && downloads_enabled();
}

static void continue_after(struct binary_state *state, const struct load *load)
{
	if (load->generation != state->generation) {
		/* Someone may have been told to wait for this load since it became useless. */
		if (state->users)
			binary_start_loading(state);
	} else if (binary_was_unreachable(state) && state->where.pid != load->request.where.pid) {
		binary_start_loading(state);
	} else if (!state->symbols) {
		give_up(state);
	} else if (wants_download(state)) {
		submit(state, true);
	}
}

static void finish_load(struct job *job)
{
	struct load *load = CONTAINER_OF(job, struct load, job);
	struct binary_state *state = load->state;
	struct binaries *binaries = state->registry;

	binaries_note_error(binaries, load->error);
	if (hold_symbols(binaries, load->symbols) && load->generation == state->generation)
		take_result(state, load->symbols);
	release_symbols(binaries, load->symbols);
	if (job->dispensable) {
		state->is_downloading = false;
	} else {
		state->is_loading = false;
		binaries->loads--;
		continue_after(state, load);
	}
	binary_release(&state->binary);
	free(load);
}

void binary_start_loading(struct binary_state *state)
{
	enum binary_kind kind = state->binary.identity.kind;

	if (state->is_loading || state->has_failed || kind == BINARY_JIT ||
	    kind == BINARY_KSYMBOL || kind == BINARY_OTHER)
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
	       state->symbols->absence && state->symbols->absence <= ABSENCE_NO_DESCRIPTORS;
}

bool binaries_loading(const struct binaries *binaries)
{
	return binaries->loads;
}
