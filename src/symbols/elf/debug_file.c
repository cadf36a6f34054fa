/* Finding the file that holds what was stripped from a binary. */
#include "base/crc32.h"
#include "base/text.h"
#include "symbols/cache/cache.h"
#include "symbols/cache/download.h"
#include "symbols/elf/elf_reader.h"
#include "symbols/request.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_CHECKSUMMED_SIZE (4 * GIB)
#define MAX_URGENTLY_CHECKSUMMED_SIZE MIB

struct debug_search {
	const struct binary_request *request;
	struct build_id id;
	uint32_t crc; /* what identifies the file when there is no id */
	struct stat binary;
	struct path path;
	int fd;
};

static bool has_crc(int fd, uint64_t size, uint32_t wanted)
{
	uint8_t bytes[64 * KIB];
	uint32_t crc = 0;

	for (uint64_t offset = 0; offset < size; offset += sizeof(bytes)) {
		size_t count = MIN(size - offset, sizeof(bytes));

		if (!read_exactly(fd, bytes, count, offset))
			return false;
		crc = crc32_add(crc, bytes, count);
	}
	return crc == wanted;
}

static bool is_wanted(const struct debug_search *search, int fd)
{
	struct stat status;

	if (!is_stored_file(fd) || fstat(fd, &status) ||
	    (status.st_dev == search->binary.st_dev && status.st_ino == search->binary.st_ino))
		return false;

	AUTO_ELF Elf *elf = elf_reader_open(fd);
	struct build_id id = build_id_of_file(fd);

	if (!elf_reader_section_of_type(elf, SHT_SYMTAB) &&
	    !elf_reader_section(elf, ".debug_info") && !elf_reader_section(elf, ".debug_str"))
		return false;
	if (search->id.size)
		return build_id_matches(&id, &search->id);
	if (file_marks_match(file_mark_of(&status), search->request->known_debug))
		return true;

	uint64_t limit =
		search->request->is_urgent ? MAX_URGENTLY_CHECKSUMMED_SIZE : MAX_CHECKSUMMED_SIZE;

	return (uint64_t)status.st_size <= limit && has_crc(fd, status.st_size, search->crc);
}

/* Takes over @fd, which may be -1. */
static bool consider(struct debug_search *search, int fd, const struct path *path)
{
	if (fd >= 0 && !is_wanted(search, fd))
		close_fd(&fd);
	if (fd >= 0)
		search->path = *path;
	search->fd = fd;
	return fd >= 0;
}

/* The host comes first: what a container holds is less to be trusted. */
static bool search_roots(struct debug_search *search, const struct roots *roots, struct path path)
{
	if (consider(search, open_regular(path.text), &path))
		return true;
	for (size_t i = 0; i + 1 < roots->count; i++)
		if (consider(search, open_regular_in(roots->fds[i], path.text), &path))
			return true;
	return false;
}

static bool search_by_id(struct debug_search *search, const struct roots *roots,
			 const struct path *cache)
{
	if (!search->id.size)
		return false;

	struct build_id_text id = build_id_format(&search->id);
	struct path downloaded = download_path(&search->id, "debuginfo");

	return search_roots(search, roots,
			    path_format(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id.text,
					id.text + 2)) ||
	       consider(search, cache_open(cache->text, &search->id, "debug"), cache) ||
	       consider(search, open_regular(downloaded.text), &downloaded);
}

static struct path directory_of(const char *path)
{
	return path_format("%.*s", (int)(base_name(path) - path), path);
}

/* The three places of a binary's debug file. A dwz file's relative path counts from there too. */
static bool search_relative(struct debug_search *search, const struct roots *roots,
			    const char *binary_path, const char *path)
{
	struct path directory = directory_of(binary_path);

	return search_roots(search, roots, path_format("%s%s", directory.text, path)) ||
	       search_roots(search, roots, path_format("%s.debug/%s", directory.text, path)) ||
	       search_roots(search, roots,
			    path_format(DEBUG_DIRECTORY "%s%s", directory.text, path));
}

static bool search_by_link(struct debug_search *search, const struct roots *roots, int binary_fd,
			   const char *binary_path)
{
	AUTO_ELF Elf *elf = elf_reader_open(binary_fd);
	struct cursor link = elf_reader_bytes(elf, elf_reader_section(elf, ".gnu_debuglink"));
	const char *name = cursor_string(&link);
	size_t name_size = strlen(name) + 1;

	cursor_take(&link, ROUND_UP(name_size, sizeof(search->crc)) - name_size);
	search->crc = cursor_u32(&link);
	if (link.overrun || strchr(name, '/') || *binary_path != '/')
		return false;
	return search_relative(search, roots, binary_path, name);
}

/* The cache may hold the binary as it was before it was stripped. */
static bool search_unstripped(struct debug_search *search, const struct path *cache, int binary_fd)
{
	AUTO_ELF Elf *elf = elf_reader_open(binary_fd);

	return search->id.size && elf && !elf_reader_section_of_type(elf, SHT_SYMTAB) &&
	       consider(search, cache_open(cache->text, &search->id, "elf"), cache);
}

int request_find_debug(const struct binary_request *request, int binary_fd, struct path *path)
{
	struct debug_search search = { .request = request,
				       .id = request->identity.build_id,
				       .fd = -1 };
	AUTO(roots_close) struct roots roots = {};

	if (binary_fd >= 0 && !fstat(binary_fd, &search.binary) && !search.id.size)
		search.id = build_id_of_file(binary_fd);
	roots_open(&roots, request);
	if (search_by_id(&search, &roots, &request->cache) ||
	    search_by_link(&search, &roots, binary_fd, request->path.text) ||
	    search_unstripped(&search, &request->cache, binary_fd))
		*path = search.path;
	return search.fd;
}

int request_open_debug(const struct binary_request *request, int binary_fd)
{
	struct path path;

	return request_find_debug(request, binary_fd, &path);
}

int request_open_alt(const struct binary_request *request, const char *path,
		     const struct build_id *id)
{
	struct debug_search search = { .request = request, .id = *id, .fd = -1 };
	AUTO(roots_close) struct roots roots = {};

	if (!id->size)
		return -1;
	roots_open(&roots, request);
	if (search_by_id(&search, &roots, &request->cache))
		return search.fd;
	if (*path == '/')
		search_roots(&search, &roots, path_format("%s", path));
	else
		search_relative(&search, &roots, request->path.text, path);
	return search.fd;
}
