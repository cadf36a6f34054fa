/* Copying the binaries that a saved file refers to into the cache on disk. */
#include "host/kernel.h"
#include "symbols/cache/cache.h"
#include "symbols/kernel/kernel_symbols.h"
#include "symbols/registry.h"

/* One job for all, so that the other workers stay free for loading. */
struct cache_job {
	struct job job;
	uint64_t unevicted;
	size_t count;
	struct binary_request requests[];
};

static void add_member(struct cache_job *copying, const struct binary_request *request,
		       const char *path, const char *member, int fd)
{
	if (fd >= 0)
		error_free(cache_put(request->cache.text, path, &request->identity.build_id, member,
				     fd, &copying->unevicted));
}

static void add_kernel(struct cache_job *copying, const struct binary_request *request)
{
	struct finding finding;
	AUTO_CLOSE int fd = kallsyms_open_running(request, &finding);

	add_member(copying, request, KERNEL_PATH, "kallsyms", fd);
}

static void add_file(struct cache_job *copying, const struct binary_request *request)
{
	struct path path = path_undeleted(request->path.text);
	bool is_vdso = request->identity.kind == BINARY_VDSO;
	AUTO_CLOSE int fd = request_open(request);
	AUTO_CLOSE int debug_fd = fd < 0 ? -1 : request_open_debug(request, fd);

	add_member(copying, request, path.text, is_vdso ? "vdso" : "elf", fd);
	add_member(copying, request, path.text, "debug", debug_fd);
}

static void run_job(struct job *job)
{
	struct cache_job *copying = CONTAINER_OF(job, struct cache_job, job);

	for (size_t i = 0; i < copying->count; i++) {
		if (copying->requests[i].identity.kind == BINARY_KERNEL)
			add_kernel(copying, &copying->requests[i]);
		else
			add_file(copying, &copying->requests[i]);
	}
	if (copying->unevicted)
		error_free(cache_evict(copying->requests[0].cache.text));
}

static void finish_job(struct job *job)
{
	free(CONTAINER_OF(job, struct cache_job, job));
}

static void go_on_alone(UNUSED struct job *job)
{
}

void binaries_store(struct binaries *binaries, struct binary *const *hit, size_t count)
{
	if (!*binaries->cache.text)
		return;

	struct cache_job *copying = malloc(sizeof(*copying) + count * sizeof(*copying->requests));

	if (!copying)
		return;
	*copying = (struct cache_job){
		.job = { .run = run_job, .finish = finish_job, .overdue = go_on_alone }
	};
	for (size_t i = 0; i < count; i++)
		if (hit[i]->identity.build_id.size && !binary_is_unanswered(state_of(hit[i])))
			binary_make_request(hit[i], &copying->requests[copying->count++]);
	workers_submit(binaries->config.workers, &copying->job);
}
