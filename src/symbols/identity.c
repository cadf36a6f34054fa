/* What a binary is called, which build it is, and whether this machine can have it. */
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/text.h"
#include "host/kernel.h"
#include "symbols/kernel_symbols.h"
#include "symbols/registry.h"

/* An mtime that no file has, for one whose mapped contents are gone. */
#define OVERWRITTEN 1

struct expectation {
	struct build_id id; /* none if the table contradicts itself */
	struct expectation *next;
	char key[];
};

struct scanned_key {
	uint64_t device, inode;
};

struct scanned_file {
	struct scanned_key key;
	struct build_id id;
	uint64_t modified; /* 0 if it could not be reached */
};

struct path binary_name_for(const struct binaries *binaries, const struct binary_identity *identity)
{
	switch (identity->kind) {
	case BINARY_KERNEL:
		return path_format(*binaries->kernel_image.text ? "[kernel.vmlinux]" : KERNEL_PATH);
	case BINARY_MODULE:
		return kernel_module_name(identity->path);
	case BINARY_KSYMBOL:
		return path_format("%.*s", PATH_MAX - 1, identity->path);
	case BINARY_JIT:
		return path_format("[JIT] tid %d", identity->pid);
	default:
		return path_undeleted(base_name(identity->path));
	}
}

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
	if (!binaries->expectations.count || identity->kind == BINARY_JIT)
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
	struct build_id id = state->has_own_id ? binary->identity.build_id
					       : binaries_expected_id(binaries, &binary->identity);

	if (memcmp(&id, &binary->identity.build_id, sizeof(id))) {
		binary->identity.build_id = id;
		binary_drop_symbols(state);
		binary_bump_epoch(binary);
	}
	if (binary->identity.kind != BINARY_KERNEL)
		return NULL;

	struct string *name;

	TRY(string_intern(binaries->config.strings,
			  binary_name_for(binaries, &binary->identity).text, &name));
	string_release(TAKE_OR(binary->name, name));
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

static struct utsname this_machine(void)
{
	struct utsname names = {};

	uname(&names);
	return names;
}

bool binaries_maybe_this_host(const struct binaries *binaries)
{
	const struct recording *recording = binaries->config.recording;

	if (binaries->config.live || !recording)
		return true;

	struct utsname names = this_machine();

	return (!*recording->hostname || !strcmp(recording->hostname, names.nodename)) &&
	       (!*recording->architecture || !strcmp(recording->architecture, names.machine));
}

void binaries_make_request(const struct binaries *binaries, const struct binary_identity *identity,
			   const struct whereabouts *where, struct binary_request *request)
{
	const struct binaries_config *config = &binaries->config;
	const struct recording *recording = config->recording;

	*request = (struct binary_request){
		.identity = *identity,
		.path = path_format("%s", identity->path),
		.cache = binaries->cache,
		.kernel_image = binaries->kernel_image,
		.where = *where,
		.host = config->host,
		.recorded_before = config->recorded_before,
		.live = config->live,
		.maybe_this_host = binaries_maybe_this_host(binaries),
	};
	request->identity.path = NULL;
	if (!recording)
		return;
	text_copy(request->release, sizeof(request->release), recording->release);
	request->same_kernel_release = request->maybe_this_host && *recording->hostname &&
				       !strcmp(recording->release, this_machine().release);
}

void binary_make_request(const struct binary *binary, struct binary_request *request)
{
	const struct binary_state *state = state_of(binary);
	const struct recording *recording = state->registry->config.recording;

	binaries_make_request(state->registry, &binary->identity, &state->where, request);
	if (state->symbols)
		request->known_debug = state->symbols->debug_file;
	/* A file written during the recording may not be the one that ran. Its names are saved. */
	if ((state->has_saved_names || state->saved_unknown) && recording &&
	    recording->wall_reference)
		request->recorded_before = MIN(request->recorded_before, recording->wall_reference);
}

int binary_open(const struct binary *binary)
{
	struct binary_request request;

	binary_make_request(binary, &request);
	return request_open(&request);
}

int binary_open_debug(const struct binary *binary)
{
	struct binary_request request;

	binary_make_request(binary, &request);
	request.is_urgent = request.live;

	AUTO_CLOSE int fd = request_open(&request);

	return request_open_debug(&request, fd);
}

/* ptop hears of a mapping up to a poll later. By then its inode may hold another program. */
static bool has_changed_since(const struct stat *status, uint64_t mapped_at)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	uint64_t mapped = now - saturating_sub(clock_now(), mapped_at);
	/* cp -p sets the mtime back, so the ctime is better; but deleting moves that one too. */
	uint64_t changed =
		timespec_nanoseconds(status->st_nlink ? status->st_ctim : status->st_mtim);

	return mapped_at && changed > mapped && changed <= now;
}

static void examine(const struct binaries *binaries, const struct binary_identity *identity,
		    const struct whereabouts *where, struct scanned_file *file)
{
	struct binary_request request;
	struct stat status;

	binaries_make_request(binaries, identity, where, &request);

	AUTO_CLOSE int fd = request_open(&request);

	if (fd < 0 || fstat(fd, &status))
		return;
	file->id = build_id_of_file(fd);
	file->modified = timespec_nanoseconds(status.st_mtim);
	if (fstat(fd, &status) || has_changed_since(&status, where->mapped_at))
		*file = (struct scanned_file){ .key = file->key, .modified = OVERWRITTEN };
}

void binaries_identify(struct binaries *binaries, struct binary_identity *identity,
		       const struct whereabouts *where)
{
	struct scanned_file alone = { .key = { pair_key(identity->major, identity->minor),
					       identity->inode } };
	struct scanned_file *file = &alone;
	uint32_t number;

	if (identity->build_id.size)
		return;
	if (binaries->is_scanning && identity->inode &&
	    !failed(table_intern(&binaries->scanned, &alone.key, &number)))
		file = table_at(&binaries->scanned, number);
	if (!file->modified)
		examine(binaries, identity, where, file);
	identity->build_id = file->id;
	if (!file->id.size && identity->kind == BINARY_FILE)
		identity->modified = file->modified;
}

void binaries_begin_scan(struct binaries *binaries)
{
	binaries_end_scan(binaries);
	binaries->scanned = TABLE_OF(struct scanned_file, struct scanned_key);
	binaries->is_scanning = true;
}

void binaries_end_scan(struct binaries *binaries)
{
	table_deinit(&binaries->scanned);
	binaries->is_scanning = false;
}
