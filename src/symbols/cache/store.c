/* Copying the binaries that a saved file refers to into the cache on disk. */
#include "host/kernel.h"
#include "symbols/cache/cache.h"
#include "symbols/kernel/kernel_symbols.h"
#include "symbols/registry.h"

/* One job for all, so that the other workers stay free for loading. */
struct store {
	struct job job;
	uint64_t unevicted;
	size_t count;
	struct binary_request requests[];
};

static void store_member(struct store *store, const struct binary_request *request,
			 const char *path, const char *member, int fd)
{
	if (fd >= 0)
		error_free(cache_store(request->cache.text, path, &request->identity.build_id,
				       member, fd, &store->unevicted));
}

static void store_kernel(struct store *store, const struct binary_request *request)
{
	struct finding finding;
	AUTO_CLOSE int fd = kallsyms_open_running(request, &finding);

	store_member(store, request, KERNEL_PATH, "kallsyms", fd);
}

static void store_file(struct store *store, const struct binary_request *request)
{
	struct path path = path_undeleted(request->path.text);
	bool is_vdso = request->identity.kind == BINARY_VDSO;
	AUTO_CLOSE int fd = request_open(request);
	AUTO_CLOSE int debug_fd = fd < 0 ? -1 : request_open_debug(request, fd);

	store_member(store, request, path.text, is_vdso ? "vdso" : "elf", fd);
	store_member(store, request, path.text, "debug", debug_fd);
}

static void run_store(struct job *job)
{
	struct store *store = CONTAINER_OF(job, struct store, job);

	for (size_t i = 0; i < store->count; i++) {
		if (store->requests[i].identity.kind == BINARY_KERNEL)
			store_kernel(store, &store->requests[i]);
		else
			store_file(store, &store->requests[i]);
	}
	if (store->unevicted)
		error_free(cache_evict(store->requests[0].cache.text));
}

static void finish_store(struct job *job)
{
	free(CONTAINER_OF(job, struct store, job));
}

void binaries_store(struct binaries *binaries, struct binary *const *hit, size_t count)
{
	if (!*binaries->cache.text)
		return;

	struct store *store = malloc(sizeof(*store) + count * sizeof(*store->requests));

	if (!store)
		return;
	*store = (struct store){ .job = { .run = run_store, .finish = finish_store } };
	for (size_t i = 0; i < count; i++)
		if (hit[i]->identity.build_id.size)
			binary_make_request(hit[i], &store->requests[store->count++]);
	workers_submit(binaries->config.workers, &store->job);
}
