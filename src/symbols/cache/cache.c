#include "symbols/cache/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "symbols/cache/cache_tree.h"
#include "symbols/elf/elf_reader.h"

/* Only the holder of the lock writes it, so one name will do, and a kill leaves at most one. */
#define INCOMING "incoming"
#define LIMIT_FILE "max-size"
/* Of a file that tells no size. The longest kallsyms has a few tens of MB. */
#define MAX_UNSIZED_COPY (256 * MIB)
/* Evicting lists the whole cache, so a series of additions may overshoot by this part of it. */
#define OVERSHOOT_DIVISOR 8

struct path cache_directory(void)
{
	const char *chosen = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");

	if (chosen && *chosen)
		return path_format("%s", chosen);
	return home && *home ? path_format("%s/.debug", home) : (struct path){};
}

/* Linkers put the section headers last, so a file that is cut short has lost them. */
static bool is_whole_elf(int fd, uint64_t size)
{
	uint8_t header[sizeof(Elf64_Ehdr)];

	if (!read_exactly(fd, header, sizeof(header), 0))
		return false;

	bool is_little = header[EI_DATA] == ELFDATA2LSB, is_wide = header[EI_CLASS] == ELFCLASS64;
	struct cursor cursor =
		cursor_over(header, sizeof(header), is_little != (BYTE_ORDER == LITTLE_ENDIAN));

	cursor_take(&cursor,
		    is_wide ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff));

	uint64_t table = is_wide ? cursor_u64(&cursor) : cursor_u32(&cursor);

	cursor_take(&cursor, offsetof(Elf64_Ehdr, e_shentsize) - offsetof(Elf64_Ehdr, e_flags));

	uint64_t entry_size = cursor_u16(&cursor);

	return saturating_add(table, entry_size * cursor_u16(&cursor)) <= size;
}

static bool is_sound(int fd, const struct build_id *id, const char *member)
{
	struct stat status;
	char last;

	if (fstat(fd, &status) || !status.st_size)
		return false;
	if (!strcmp(member, "kallsyms"))
		return read_exactly(fd, &last, 1, status.st_size - 1) && last == '\n';

	struct build_id found = build_id_of_file(fd);

	return build_id_matches(&found, id) && is_whole_elf(fd, status.st_size);
}

static int open_member(int root, const struct build_id *id, const char *member)
{
	AUTO_CLOSE int entry = cache_tree_walk(root, cache_tree_find(root, id).text, false);
	AUTO_CLOSE int fd = entry < 0 ? -1 : open_regular_nofollow_in(entry, member);

	if (fd < 0 || !is_sound(fd, id, member))
		return -1;
	cache_tree_touch(entry);
	return TAKE_FD(fd);
}

int cache_open(const char *cache, const struct build_id *id, const char *member)
{
	AUTO_CLOSE int root = -1;
	struct build_id padded = *id;

	if (!id->size || failed(cache_tree_open(cache, false, &root)))
		return -1;

	int fd = open_member(root, id, member);

	/* perf before 5.11 filed short ids with zeroes after them. */
	padded.size = BUILD_ID_MAX;
	return fd >= 0 || id->size == padded.size ? fd : open_member(root, &padded, member);
}

static bool has_member(int root, const struct build_id *id, const char *member)
{
	AUTO_CLOSE int fd = open_member(root, id, member);

	return fd >= 0;
}

static uint64_t read_limit(int root)
{
	AUTO_CLOSE int fd = open_regular_nofollow_in(root, CACHE_OWN_NAME "/" LIMIT_FILE);
	char text[32] = "", *end;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		return CACHE_DEFAULT_LIMIT;

	uint64_t limit = strtoull(text, &end, 10);

	return end != text && *end == '\n' ? limit : CACHE_DEFAULT_LIMIT;
}

uint64_t cache_limit(const char *cache)
{
	AUTO_CLOSE int root = -1;

	return failed(cache_tree_open(cache, false, &root)) ? CACHE_DEFAULT_LIMIT
							    : read_limit(root);
}

struct listed {
	struct build_id id;
	char *path;
	uint64_t bytes, used;
	bool is_ours;
};

typedef VECTOR(struct listed) listing;

static void listing_free(listing *entries)
{
	vector_for_each(entry, entries)
		free(entry->path);
	vector_free(entries);
}

static void measure(int directory, struct listed *entry)
{
	static const char *const members[] = { "elf", "debug", "vdso", "kallsyms" };
	struct stat status;

	for (size_t index = 0; index < ARRAY_SIZE(members); index++)
		if (!fstatat(directory, members[index], &status, AT_SYMLINK_NOFOLLOW))
			entry->bytes += status.st_size;
	entry->is_ours = !fstatat(directory, CACHE_OWN_NAME, &status, AT_SYMLINK_NOFOLLOW) &&
			 S_ISREG(status.st_mode);
	entry->used = entry->is_ours ? timespec_nanoseconds(status.st_mtim) : 0;
}

static struct error *list_one(int root, const char *id, listing *entries)
{
	struct listed entry = {};

	if (!build_id_parse(id, &entry.id))
		return NULL;

	struct path place = cache_tree_find(root, &entry.id);
	AUTO_CLOSE int directory = cache_tree_walk(root, place.text, false);
	int length = (int)(base_name(place.text) - place.text) - 1;

	if (directory < 0 || length <= 0)
		return NULL;
	measure(directory, &entry);
	TRY(vector_reserve(entries, entries->count + 1));
	if (asprintf(&entry.path, "%s%.*s", place.text[0] == '[' ? "" : "/", length, place.text) <
	    0)
		return error_no_memory();
	entries->items[entries->count++] = entry;
	return NULL;
}

static struct error *list_all(int root, listing *entries)
{
	AUTO(text_vector_free) text_vector heads = {};

	TRY(cache_tree_names(root, ".build-id", &heads));
	vector_for_each(head, &heads) {
		AUTO(text_vector_free) text_vector tails = {};

		TRY(cache_tree_names(root, path_format(".build-id/%s", *head).text, &tails));
		vector_for_each(tail, &tails)
			TRY(list_one(root, path_format("%s%s", *head, *tail).text, entries));
	}
	return NULL;
}

static int newest_first(const void *left, const void *right)
{
	const struct listed *a = left, *b = right;

	return COMPARE(b->used, a->used);
}

static int by_path(const void *left, const void *right)
{
	const struct listed *a = left, *b = right;

	return strcmp(a->path, b->path) ?: memcmp(a->id.bytes, b->id.bytes, BUILD_ID_MAX);
}

static struct error *evict(int root, uint64_t limit)
{
	AUTO(listing_free) listing entries = {};
	uint64_t total = 0;

	if (!limit)
		return NULL;
	TRY(list_all(root, &entries));
	vector_sort(&entries, newest_first);
	vector_for_each(entry, &entries) {
		if (!entry->is_ours)
			continue;
		/* One that can never fit is no reason to evict the older ones. */
		total += entry->bytes <= limit ? entry->bytes : 0;
		if (total > limit || entry->bytes > limit)
			cache_tree_remove(root, &entry->id);
	}
	return NULL;
}

/* The right to change the cache, and an empty file to fill and rename. */
struct turn {
	const char *cache;
	int lock, own, incoming;
};

#define NO_TURN ((struct turn){ .lock = -1, .own = -1, .incoming = -1 })

static struct error *write_failure(const char *cache)
{
	return error_system(errno, "cannot write to the cache %s", cache);
}

static struct error *turn_begin(struct turn *turn, const char *cache, int root)
{
	turn->cache = cache;
	TRY(cache_tree_lock(cache, root, &turn->lock));
	turn->own = cache_tree_walk(root, CACHE_OWN_NAME, false);
	if (turn->own < 0)
		return write_failure(cache);
	unlinkat(turn->own, INCOMING, 0);
	turn->incoming = openat(turn->own, INCOMING, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return turn->incoming < 0 ? write_failure(cache) : NULL;
}

static void turn_end(struct turn *turn)
{
	if (turn->incoming >= 0)
		unlinkat(turn->own, INCOMING, 0);
	close_fd(&turn->incoming);
	close_fd(&turn->own);
	close_fd(&turn->lock);
}

/* Renaming never writes to a damaged member, which may be perf's hard link to a real binary. */
static struct error *install(const struct turn *turn, int root, const char *path,
			     const struct build_id *id, const char *member)
{
	AUTO_CLOSE int entry = cache_tree_walk(root, cache_tree_find(root, id).text, false);

	if (!strcmp(member, "kallsyms"))
		path = "[kernel.kallsyms]";
	else if (!strcmp(member, "vdso"))
		path = "[vdso]";
	if (entry < 0)
		entry = cache_tree_add(root, path, id);
	if (entry < 0 || renameat(turn->own, INCOMING, entry, member))
		return write_failure(turn->cache);
	cache_tree_touch(entry);
	return NULL;
}

static struct error *check_fits(uint64_t size, const char *path, uint64_t limit)
{
	if (!limit || size <= limit)
		return NULL;
	return error_code(EFBIG,
			  "%s is larger than the cache's limit of %s; raise that with "
			  "ptop buildid-cache --max-size",
			  path, format_size(limit).text);
}

/* Stops at the size that the file has now, since its owner can make it grow without end. */
static struct error *copy_in(const struct turn *turn, int fd, const char *path, uint64_t limit,
			     uint64_t *size)
{
	struct stat status;

	if (fstat(fd, &status) || lseek(fd, 0, SEEK_SET) < 0)
		return error_system(errno, "cannot read %s", path);
	TRY(check_fits(status.st_size, path, limit));
	TRY(error_wrap(copy_at_most(fd, turn->incoming, path,
				    (uint64_t)status.st_size ?: MAX_UNSIZED_COPY),
		       "copying to the cache %s", turn->cache));
	/* So that a source file can still be told to be newer than the binary. */
	futimens(turn->incoming, (struct timespec[]){ status.st_atim, status.st_mtim });
	*size = lseek(turn->incoming, 0, SEEK_CUR);
	return check_fits(*size, path, limit);
}

struct error *cache_put(const char *cache, const char *path, const struct build_id *id,
			const char *member, int fd, uint64_t *unevicted)
{
	AUTO_CLOSE int root = -1;
	AUTO(turn_end) struct turn turn = NO_TURN;

	if (id->size < 2)
		return error_new("%s has no build-id; link it with -Wl,--build-id", path);
	TRY(cache_tree_open(cache, true, &root));
	if (has_member(root, id, member))
		return NULL;
	TRY(turn_begin(&turn, cache, root));
	if (has_member(root, id, member))
		return NULL;

	uint64_t limit = read_limit(root), size = 0;

	TRY(copy_in(&turn, fd, path, limit, &size));
	if (!is_sound(turn.incoming, id, member))
		return error_new("%s is cut short, or no longer has the build-id %s", path,
				 build_id_format(id).text);
	TRY(install(&turn, root, path, id, member));
	*unevicted += size;
	if (*unevicted <= limit / OVERSHOOT_DIVISOR)
		return NULL;
	*unevicted = 0;
	return evict(root, limit);
}

struct error *cache_evict(const char *cache)
{
	AUTO_CLOSE int root = -1, lock = -1;

	TRY(cache_tree_open(cache, false, &root));
	TRY(cache_tree_lock(cache, root, &lock));
	return evict(root, read_limit(root));
}

/* A separate debug file keeps the headers of the code, but none of its bytes. */
static bool is_debug_file(int fd)
{
	AUTO_ELF Elf *elf = elf_version(EV_CURRENT) ? elf_reader_open(fd) : NULL;
	bool has_code = false, has_hollow_code = false;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		has_code |= header.sh_type != SHT_NOBITS;
		has_hollow_code |= header.sh_type == SHT_NOBITS;
	}
	return has_hollow_code && !has_code;
}

/* Whether the cache holds a stripped copy of @fd. */
static bool has_smaller_copy(const char *cache, const struct build_id *id, int fd)
{
	AUTO_CLOSE int copy = cache_open(cache, id, "elf");

	return copy >= 0 && lseek(copy, 0, SEEK_END) < lseek(fd, 0, SEEK_END);
}

struct error *cache_add_file(const char *cache, const char *path)
{
	AUTO_CLOSE int fd = open_regular(path);
	struct path real;
	char magic[SELFMAG];

	if (fd < 0 && errno == EINVAL)
		return error_new("%s is not a regular file", path);
	if (fd < 0 || !realpath(path, real.text))
		return error_system(errno, "cannot open %s", path);
	if (!read_exactly(fd, magic, SELFMAG, 0) || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return error_new("%s is not an ELF file", path);

	struct build_id id = build_id_of_file(fd);
	bool is_debug = is_debug_file(fd) || has_smaller_copy(cache, &id, fd);
	uint64_t unevicted = 0;

	TRY(cache_put(cache, real.text, &id, is_debug ? "debug" : "elf", fd, &unevicted));
	return unevicted ? cache_evict(cache) : NULL;
}

/* A file stands for its own build-id. Only where that is not there do other builds of it go. */
static bool choose_by_id(const listing *entries, const char *what, struct build_id *id)
{
	AUTO_CLOSE int fd = open_regular(what);

	if (fd >= 0)
		*id = build_id_of_file(fd);
	else if (!build_id_parse(what, id))
		return false;
	vector_for_each(entry, entries)
		if (build_id_matches(&entry->id, id))
			return true;
	return false;
}

/* Also for a file that is gone. */
static struct path absolute_path(const char *path)
{
	const char *name = base_name(path);
	struct path real;

	if (realpath(path, real.text))
		return real;
	if (!realpath(name == path ? "." : path_format("%.*s", (int)(name - path), path).text,
		      real.text))
		return path_format("%s", path);
	return path_format("%s/%s", real.text[1] ? real.text : "", name);
}

struct error *cache_remove(const char *cache, const char *what)
{
	AUTO_CLOSE int root = -1, lock = -1;
	AUTO(listing_free) listing entries = {};
	struct build_id id;
	bool found = false;

	TRY(error_wrap(cache_tree_open(cache, false, &root), "cannot remove %s", what));
	TRY(cache_tree_lock(cache, root, &lock));
	TRY(list_all(root, &entries));

	bool by_id = choose_by_id(&entries, what, &id);
	struct path absolute = absolute_path(what);

	vector_for_each(entry, &entries) {
		bool same_path = !strcmp(entry->path, what) || !strcmp(entry->path, absolute.text);

		if (by_id ? !build_id_matches(&entry->id, &id) : !same_path)
			continue;
		if (!cache_tree_remove(root, &entry->id))
			return write_failure(cache);
		found = true;
	}
	return found ? NULL
		     : error_code(ENOENT,
				  "%s is not in the cache %s; see ptop buildid-cache --list", what,
				  cache);
}

struct error *cache_set_limit(const char *cache, uint64_t bytes)
{
	AUTO_CLOSE int root = -1;
	AUTO(turn_end) struct turn turn = NO_TURN;
	struct label text = format_label("%" PRIu64 "\n", bytes);

	TRY(cache_tree_open(cache, true, &root));
	TRY(turn_begin(&turn, cache, root));
	TRY(write_all(turn.incoming, cache, text.text, strlen(text.text)));
	if (renameat(turn.own, INCOMING, turn.own, LIMIT_FILE))
		return write_failure(cache);
	return evict(root, bytes);
}

struct error *cache_list(const char *cache, cache_visitor *visit, void *context)
{
	AUTO_CLOSE int root = -1;
	AUTO(listing_free) listing entries = {};
	struct error *error = cache_tree_open(cache, false, &root);

	if (error && error->code != ENOENT)
		return error;
	if (failed(error))
		return NULL;
	TRY(list_all(root, &entries));
	vector_sort(&entries, by_path);
	vector_for_each(entry, &entries)
		TRY(visit(context, &(struct cache_entry){ entry->id, entry->path, entry->bytes,
							  entry->is_ours }));
	return NULL;
}
