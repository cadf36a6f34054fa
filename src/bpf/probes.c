/* Loads the programs for probes, and gives them the operations of probes.h. */
#include <poll.h>
#include <sys/inotify.h>

#include "base/file.h"
#include "bpf/loader_private.h"
#include "bpf/uprobes.h"
#include "probes.skel.inc"

struct loaded_probes {
	struct probes probes;
	struct loader *loader;
	struct probes_bpf *skeleton;
	struct bpf_program *program;
	struct ring_buffer *hits, *forks;
	int writes; /* This is an inotify descriptor that watches the probed files. */
	/* The callbacks of the rings append to these. */
	probe_hits *new_hits;
	i32_vector *new_children;
};

static struct loaded_probes *loaded_of(struct probes *probes)
{
	return CONTAINER_OF(probes, struct loaded_probes, probes);
}

static struct error *attach(struct probes *probes, int file, const probe_points *points,
			    int32_t pid, uint16_t slot, struct probe_link **link)
{
	if (inotify_add_watch(loaded_of(probes)->writes, path_of_fd(file).text, IN_MODIFY) < 0)
		return error_system(errno, "cannot watch the file for changes");
	return uprobes_attach(loaded_of(probes)->program, file, points, pid, slot, link);
}

static void detach(UNUSED struct probes *probes, struct probe_link *link)
{
	uprobes_detach(link);
}

static void watch_forks(struct probes *probes, int32_t pid, bool is_watched)
{
	set_or_delete(loaded_of(probes)->skeleton->maps.probed, &pid,
		      is_watched ? &(uint8_t){ true } : NULL);
}

static int take_child(void *context, void *bytes, UNUSED size_t size)
{
	struct loaded_probes *loaded = context;

	return failed(vector_push(loaded->new_children, *(int32_t *)bytes)) ? -ENOMEM : 0;
}

static struct error *wait_for_forks(struct probes *probes, uint64_t timeout, i32_vector *pids)
{
	struct loaded_probes *loaded = loaded_of(probes);
	struct pollfd sources[] = { { .fd = loaded->writes, .events = POLLIN },
				    { .fd = ring_buffer__epoll_fd(loaded->forks),
				      .events = POLLIN } };
	char event[sizeof(struct inotify_event) + NAME_MAX + 1];

	poll(sources, ARRAY_SIZE(sources), (int)(ROUND_UP(timeout, MILLISECOND) / MILLISECOND));
	/* The kernel would put the old probes into the new code, wherever its instructions begin.
	 */
	if (sources->revents && read(loaded->writes, event, sizeof(event)) > 0)
		return error_new("its file is being overwritten");
	loaded->new_children = pids;
	return ring_buffer__consume(loaded->forks) == -ENOMEM ? error_no_memory() : NULL;
}

static int take_hit(void *context, void *bytes, UNUSED size_t size)
{
	struct loaded_probes *loaded = context;

	return failed(vector_push(loaded->new_hits, *(struct probe_hit *)bytes)) ? -ENOMEM : 0;
}

static struct error *read_hits(struct probes *probes, probe_hits *hits)
{
	loaded_of(probes)->new_hits = hits;
	return ring_buffer__consume(loaded_of(probes)->hits) < 0 ? error_no_memory() : NULL;
}

static void close_probes(struct probes *probes)
{
	struct loaded_probes *loaded = loaded_of(probes);

	if (probes->tracked)
		walkers_leave(&loaded->loader->walkers, REPORTER_OF_BLOCKS);
	ring_buffer__free(loaded->hits);
	ring_buffer__free(loaded->forks);
	if (loaded->skeleton) {
		unmap_array(loaded->skeleton->maps.counts, probes->counts);
		unmap_array(loaded->skeleton->maps.tracked, probes->tracked);
	}
	probes_bpf__destroy(loaded->skeleton);
	close_fd(&loaded->writes);
	free(loaded);
}

/* Chooses one of the two programs, and shrinks the large map of the other. */
static struct error *choose_program(struct loaded_probes *loaded, enum probe_purpose purpose)
{
	struct probes_bpf *skeleton = loaded->skeleton;
	bool is_heap = purpose == FOR_HEAP;

	loaded->program = is_heap ? skeleton->progs.ptop_allocator : skeleton->progs.ptop_call;
	TRY_LIBBPF(bpf_program__set_autoload(
		is_heap ? skeleton->progs.ptop_call : skeleton->progs.ptop_allocator, false));
	if (is_heap)
		TRY_LIBBPF(bpf_map__set_max_entries(skeleton->maps.hits, getpagesize()));
	else
		TRY_LIBBPF(bpf_map__set_max_entries(skeleton->maps.tracked, 1));
	loaded->probes.detaches_quickly = has_uprobe_multi();
	if (loaded->probes.detaches_quickly)
		TRY_LIBBPF(bpf_program__set_expected_attach_type(loaded->program,
								 ATTACH_UPROBE_MULTI));
	return NULL;
}

static struct error *load(struct loaded_probes *loaded, enum probe_purpose purpose, uint32_t event)
{
	struct loader *loader = loaded->loader;
	struct probes_bpf *skeleton;

	loaded->writes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (loaded->writes < 0)
		return error_system(errno, "cannot watch files for changes");
	TRY_LIBBPF(result_of(skeleton = loaded->skeleton = probes_bpf__open()));
	TRY(choose_program(loaded, purpose));
	TRY_LOAD(loader, skeleton, event,
		 purpose == FOR_HEAP ? REPORTER_OF_BLOCKS : REPORTER_OF_CALLS);
	TRY_LIBBPF(map_array(skeleton->maps.counts, (void **)&loaded->probes.counts));
	loaded->hits = ring_buffer__new(bpf_map__fd(skeleton->maps.hits), take_hit, loaded, NULL);
	TRY_LIBBPF(result_of(loaded->hits));
	loaded->forks =
		ring_buffer__new(bpf_map__fd(skeleton->maps.forks), take_child, loaded, NULL);
	TRY_LIBBPF(result_of(loaded->forks));
	skeleton->links.ptop_fork = bpf_program__attach(skeleton->progs.ptop_fork);
	TRY_LIBBPF(result_of(skeleton->links.ptop_fork));
	if (purpose == FOR_CALLS)
		return NULL;
	TRY_LIBBPF(map_array(skeleton->maps.tracked, (void **)&loaded->probes.tracked));
	return walkers_follow(&loader->walkers, REPORTER_OF_BLOCKS,
			      (struct caller){ .object = skeleton->obj,
					       .is_probe = true,
					       .attach_type = bpf_program__expected_attach_type(
						       loaded->program) });
}

struct error *open_probes(struct bpf *bpf, enum probe_purpose purpose, uint32_t event,
			  struct probes **probes)
{
	static const struct probes_ops ops = { .attach = attach,
					       .detach = detach,
					       .watch_forks = watch_forks,
					       .wait_for_forks = wait_for_forks,
					       .read_hits = read_hits,
					       .close = close_probes };
	struct loaded_probes *loaded = malloc(sizeof(*loaded));

	TRY_ALLOC(loaded);
	*loaded = (struct loaded_probes){ .probes.ops = &ops, .loader = loader_of(bpf) };

	struct error *error = load(loaded, purpose, event);

	if (error)
		close_probes(&loaded->probes);
	else
		*probes = &loaded->probes;
	return error;
}
