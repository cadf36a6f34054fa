#include "bpf/uprobes.h"

#include <sys/syscall.h>

#include "base/file.h"
#include "base/thread.h"

struct probe_link {
	int multi; /* It is -1 if there is a link for each probe. */
	VECTOR(struct bpf_link *) singles;
};

/* This is the part of union bpf_attr for such a link, which the libbpf of Debian 12 lacks. */
struct multi_link_attr {
	uint32_t program, target, attach_type, link_flags;
	uint64_t path, offsets, counter_offsets, cookies;
	uint32_t count, flags, pid, padding;
};

static int create_multi_link(struct multi_link_attr attr)
{
	attr.attach_type = ATTACH_UPROBE_MULTI;

	long fd = syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));

	return fd < 0 ? -errno : (int)fd;
}

/*
 * A kernel that has these links gets as far as refusing a folder. The change that made them cover
 * all threads also made it refuse a negative pid first.
 */
bool has_uprobe_multi(void)
{
	static const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						   { .code = BPF_JMP | BPF_EXIT } };
	static const uint64_t offset = 0;
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);
	AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing,
					       ARRAY_SIZE(nothing), &options);
	struct multi_link_attr attr = { .program = program,
					.path = (uintptr_t) "/",
					.offsets = (uintptr_t)&offset,
					.count = 1 };

	if (program < 0 || create_multi_link(attr) != -EBADF)
		return false;
	attr.pid = UINT32_MAX;
	return create_multi_link(attr) == -EINVAL;
}

static uint64_t cookie_of(const struct probe_point *point, uint16_t slot)
{
	union probe_cookie cookie = point->cookie;

	cookie.slot = slot;
	return cookie.word;
}

static struct error *attach_together(const struct bpf_program *program, const char *path,
				     const probe_points *points, int32_t pid, uint16_t slot,
				     struct probe_link *link)
{
	AUTO_FREE uint64_t *offsets = calloc(points->count, sizeof(*offsets));
	AUTO_FREE uint64_t *cookies = calloc(points->count, sizeof(*cookies));

	TRY_ALLOC(offsets);
	TRY_ALLOC(cookies);
	for (size_t i = 0; i < points->count; i++) {
		offsets[i] = points->items[i].offset;
		cookies[i] = cookie_of(&points->items[i], slot);
	}

	int fd = create_multi_link((struct multi_link_attr){ .program = bpf_program__fd(program),
							     .path = (uintptr_t)path,
							     .offsets = (uintptr_t)offsets,
							     .cookies = (uintptr_t)cookies,
							     .count = points->count,
							     .pid = pid });

	TRY_LIBBPF(fd);
	link->multi = fd;
	return NULL;
}

static struct error *attach_singly(const struct bpf_program *program, const char *path,
				   const probe_points *points, int32_t pid, uint16_t slot,
				   struct probe_link *link)
{
	TRY(vector_reserve(&link->singles, points->count));
	vector_for_each(point, points) {
		LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = cookie_of(point, slot));
		struct bpf_link *single;

		TRY_LIBBPF(result_of(single = bpf_program__attach_uprobe_opts(
					     program, pid, path, point->offset, &options)));
		link->singles.items[link->singles.count++] = single;
	}
	return NULL;
}

struct error *uprobes_attach(const struct bpf_program *program, int file,
			     const probe_points *points, int32_t pid, uint16_t slot,
			     struct probe_link **result)
{
	struct path path = path_of_fd(file);
	bool is_multi = (int)bpf_program__expected_attach_type(program) == ATTACH_UPROBE_MULTI;
	struct probe_link *link = malloc(sizeof(*link));

	/* Without a pid, the kernel would put breakpoints into every process that maps the file. */
	assert(pid > 0 && points->count);
	TRY_ALLOC(link);
	*link = (struct probe_link){ .multi = -1 };

	struct error *error = is_multi
				      ? attach_together(program, path.text, points, pid, slot, link)
				      : attach_singly(program, path.text, points, pid, slot, link);

	if (error)
		uprobes_detach(link);
	else
		*result = link;
	return error;
}

static void *close_link(void *argument)
{
	struct probe_link *link = argument;

	close_fd(&link->multi);
	vector_for_each(single, &link->singles)
		bpf_link__destroy(*single);
	vector_free(&link->singles);
	free(link);
	return NULL;
}

/* A close returns long after the breakpoints have gone, and the next one must not wait for that. */
void uprobes_detach(struct probe_link *link)
{
	run_in_background(close_link, link);
}
