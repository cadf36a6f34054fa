#include "capture/router.h"

#include <errno.h>

#ifdef HAVE_LIBBPF
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/units.h"

static const unsigned char object_file[] __attribute__((aligned(8))) = {
#include "router.bpf.inc"
};

struct router {
	struct bpf_object *object;
	struct router_control *control;
	int grants, outputs;
};

static struct bpf_program *program_for(const struct router *router, uint32_t event)
{
	return bpf_object__find_program_by_name(router->object,
						format_label("route_%u", event).text);
}

static bool load(struct router *router, uint32_t cpus, uint32_t events)
{
	struct stat namespace;

	libbpf_set_print(NULL);
	router->object = bpf_object__open_mem(object_file, sizeof(object_file), NULL);
	if (!router->object || stat("/proc/self/ns/pid", &namespace))
		return false;
	for (uint32_t event = events; event < MAX_ROUTED_EVENTS; event++)
		bpf_program__set_autoload(program_for(router, event), false);
	if (bpf_map__set_max_entries(bpf_object__find_map_by_name(router->object, "outputs"),
				     cpus * COPY_TIERS) ||
	    bpf_object__load(router->object))
		return false;

	void *control = mmap(NULL, sizeof(*router->control), PROT_READ | PROT_WRITE, MAP_SHARED,
			     bpf_object__find_map_fd_by_name(router->object, "controls"), 0);

	if (control == MAP_FAILED)
		return false;
	router->control = control;
	router->control->pid_namespace = namespace.st_ino;
	router->grants = bpf_object__find_map_fd_by_name(router->object, "grants");
	router->outputs = bpf_object__find_map_fd_by_name(router->object, "outputs");
	return true;
}

struct error *router_open(uint32_t cpus, uint32_t events, struct router **router)
{
	assert(events <= MAX_ROUTED_EVENTS);
	TRY_ALLOC(*router = calloc(1, sizeof(**router)));
	if (!load(*router, cpus, events))
		router_close(TAKE(*router));
	return NULL;
}

void router_close(struct router *router)
{
	if (!router)
		return;
	if (router->control)
		munmap(router->control, sizeof(*router->control));
	bpf_object__close(router->object);
	free(router);
}

struct router_control *router_control(struct router *router)
{
	return router->control;
}

int router_program(const struct router *router, uint32_t event)
{
	return bpf_program__fd(program_for(router, event));
}

int router_set_output(struct router *router, uint32_t cpu, uint32_t tier, int fd)
{
	return bpf_map_update_elem(router->outputs, &(uint32_t){ cpu * COPY_TIERS + tier }, &fd,
				   BPF_ANY);
}

int router_grant(struct router *router, int32_t pid, struct copy_grant grant)
{
	return bpf_map_update_elem(router->grants, &pid, &grant, BPF_ANY);
}

void router_revoke(struct router *router, int32_t pid)
{
	bpf_map_delete_elem(router->grants, &pid);
}
#else
struct error *router_open(UNUSED uint32_t cpus, UNUSED uint32_t events, struct router **router)
{
	*router = NULL;
	return NULL;
}

void router_close(UNUSED struct router *router)
{
}

struct router_control *router_control(UNUSED struct router *router)
{
	return NULL;
}

int router_program(UNUSED const struct router *router, UNUSED uint32_t event)
{
	return -ENOSYS;
}

int router_set_output(UNUSED struct router *router, UNUSED uint32_t cpu, UNUSED uint32_t tier,
		      UNUSED int fd)
{
	return -ENOSYS;
}

int router_grant(UNUSED struct router *router, UNUSED int32_t pid, UNUSED struct copy_grant grant)
{
	return -ENOSYS;
}

void router_revoke(UNUSED struct router *router, UNUSED int32_t pid)
{
}
#endif
