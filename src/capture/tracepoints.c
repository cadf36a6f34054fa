#include "capture/tracepoints.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/directory.h"
#include "base/text.h"

#define MAX_DESCRIPTION_SIZE (4 * MIB)
#define TRACING_MAGIC "\027\010\104tracing"
#define TRACING_VERSION "0.6"
#define FTRACE_SYSTEM "ftrace:"

static struct error *find_tracefs(const struct host *host, struct path *root)
{
	*root = host_find_mount(host, "tracefs", NULL);
	if (!*root->text) {
		struct path debugfs = host_find_mount(host, "debugfs", NULL);

		if (!*debugfs.text)
			return error_new("tracepoints need tracefs, which is not mounted; as root, "
					 "run 'mount -t tracefs nodev /sys/kernel/tracing'");
		*root = path_format("%s/tracing", debugfs.text);
	}
	if (access(path_format("%s/events", root->text).text, R_OK | X_OK))
		return error_code(errno, "cannot read the tracepoints in %s: %s; run ptop as root",
				  root->text, strerror(errno));
	return NULL;
}

static struct path tracepoint_file(const char *root, const char *tracepoint, const char *file)
{
	int length = (int)strcspn(tracepoint, ":");

	return path_format("%s/events/%.*s/%s/%s", root, length, tracepoint,
			   tracepoint + length + 1, file);
}

static struct error *match_in_system(const char *root, const char *system, const char *pattern,
				     text_vector *matches)
{
	AUTO(text_vector_free) text_vector names = {};

	TRY(list_directory(path_format("%s/events/%s", root, system).text, &names));
	vector_for_each(name, &names) {
		if (fnmatch(pattern, *name, 0))
			continue;

		struct path full = path_format("%s:%s", system, *name);

		if (!access(tracepoint_file(root, full.text, "id").text, F_OK))
			TRY(text_vector_add(matches, full.text, strlen(full.text)));
	}
	return NULL;
}

struct error *tracepoints_match(const struct host *host, const char *system, const char *name,
				text_vector *matches)
{
	AUTO(text_vector_free) text_vector systems = {};
	struct path root;

	TRY(find_tracefs(host, &root));
	TRY(list_directory(path_format("%s/events", root.text).text, &systems));
	vector_for_each(candidate, &systems)
		if (!fnmatch(system, *candidate, 0))
			TRY(match_in_system(root.text, *candidate, name, matches));
	return NULL;
}

struct error *tracepoint_id(const struct host *host, const char *tracepoint, uint64_t *id)
{
	struct path root;
	int64_t number;

	TRY(find_tracefs(host, &root));

	struct path path = tracepoint_file(root.text, tracepoint, "id");

	if (!read_number_file(path.text, &number))
		return error_new("cannot read %s; run ptop as root", path.text);
	*id = (uint64_t)number;
	return NULL;
}

/* Files of tracefs do not know their size, so it is filled in afterwards. */
static struct error *add_sized_file(struct buffer *out, const char *path)
{
	size_t start = out->size;

	buffer_u64(out, 0);
	TRY(read_file(path, start + MAX_DESCRIPTION_SIZE, out));

	uint64_t size = out->size - start - sizeof(size);

	buffer_patch(out, start, &size, sizeof(size));
	return NULL;
}

static struct error *add_header(struct buffer *out, const char *root, const char *name)
{
	buffer_string(out, name);
	return add_sized_file(out, path_format("%s/events/%s", root, name).text);
}

/* @prefix is a system's name with its colon. */
static struct error *add_formats(struct buffer *out, const char *root, const char *prefix,
				 const text_vector *tracepoints)
{
	uint32_t count = 0;

	vector_for_each(name, tracepoints)
		count += starts_with(*name, prefix);
	buffer_u32(out, count);
	vector_for_each(name, tracepoints)
		if (starts_with(*name, prefix))
			TRY(add_sized_file(out, tracepoint_file(root, *name, "format").text));
	return NULL;
}

static struct error *add_systems(struct buffer *out, const char *root,
				 const text_vector *tracepoints)
{
	AUTO(text_vector_free) text_vector prefixes = {};

	vector_for_each(name, tracepoints)
		if (!starts_with(*name, FTRACE_SYSTEM))
			TRY(text_vector_note(&prefixes, "%.*s:", (int)strcspn(*name, ":"), *name));
	buffer_u32(out, (uint32_t)prefixes.count);
	vector_for_each(prefix, &prefixes) {
		buffer_add(out, *prefix, strlen(*prefix) - 1);
		buffer_u8(out, 0);
		TRY(add_formats(out, root, *prefix, tracepoints));
	}
	return NULL;
}

/* The constant strings that some tracepoints refer to by address. */
static void add_kernel_strings(struct buffer *out, const char *root)
{
	AUTO_BUFFER struct buffer strings = {};

	if (failed(read_file(path_format("%s/printk_formats", root).text, MAX_DESCRIPTION_SIZE,
			     &strings)))
		strings.size = 0;
	buffer_u32(out, (uint32_t)strings.size);
	buffer_add(out, strings.data, strings.size);
}

struct error *tracepoints_describe(const struct host *host, const text_vector *tracepoints,
				   struct buffer *out)
{
	struct path root;

	TRY(find_tracefs(host, &root));
	buffer_puts(out, TRACING_MAGIC);
	buffer_string(out, TRACING_VERSION);
	buffer_u8(out, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
	buffer_u8(out, sizeof(long));
	buffer_u32(out, (uint32_t)sysconf(_SC_PAGESIZE));
	TRY(add_header(out, root.text, "header_page"));
	TRY(add_header(out, root.text, "header_event"));
	TRY(add_formats(out, root.text, FTRACE_SYSTEM, tracepoints));
	TRY(add_systems(out, root.text, tracepoints));
	buffer_u32(out, 0); /* no kernel symbols */
	add_kernel_strings(out, root.text);
	buffer_u64(out, 0); /* no command lines */
	return buffer_check(out);
}
