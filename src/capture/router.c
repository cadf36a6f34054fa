#include "capture/router.h"

#include <errno.h>
#include <string.h>

/* The fault came with 5.19, was carried back to 5.15, and was mended in 6.4 and 6.1.39. */
bool kernel_reads_users_safely(const char *release, const char *version)
{
	/* Debian's release has 0 for the last number, and its version has the true one. */
	const char *debian = strstr(version, "Debian 6.1.");
	char *at;
	unsigned long major = strtoul(debian ? debian + strlen("Debian ") : release, &at, 10);
	unsigned long minor = *at == '.' ? strtoul(at + 1, &at, 10) : 0;
	unsigned long patch = *at == '.' ? strtoul(at + 1, NULL, 10) : 0;

	return major > 6 || (major == 6 && (minor >= 4 || (minor == 1 && patch >= 39)));
}

#ifdef HAVE_LIBBPF
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/units.h"

static const unsigned char object_file[] __attribute__((aligned(8))) = {
#include "router.bpf.inc"
};

struct router {
	struct router_config config;
	struct bpf_object *object;
	struct router_control *control;
	int maps[ROUTER_MAPS];

	struct bpf_object *wait_object;
	struct bpf_link *wait_links[10];

	struct ring_buffer *definitions;
	bool has_mapped_waiting_codes;
	definition_sink *sink;
	void *context;
	struct error *error;
};

static struct bpf_program *program_for(const struct router *router, uint32_t event)
{
	struct label name = format_label("ptop_route_%s%u",
					 router->config.wants_python ? "python_" : "", event);

	return bpf_object__find_program_by_name(router->object, name.text);
}

static int map_named(const struct router *router, const char *name)
{
	return bpf_object__find_map_fd_by_name(router->object, name);
}

static int pass_definition(void *context, void *bytes, size_t size)
{
	struct router *router = context;
	const struct python_definition *definition = bytes;
	size_t head = offsetof(struct python_definition, line_table);

	if (size >= head && definition->line_table_size <= size - head)
		router->error = router->sink(router->context, definition);
	return router->error ? -1 : 0;
}

static bool connect_maps(struct router *router)
{
	static const char *const names[ROUTER_MAPS] = { "outputs", "grants", "pythons",
							"interpreters", "cgroups" };
	void *control = mmap(NULL, sizeof(*router->control), PROT_READ | PROT_WRITE, MAP_SHARED,
			     map_named(router, "controls"), 0);
	struct stat namespace;

	if (control == MAP_FAILED)
		return false;
	router->control = control;
	if (stat("/proc/self/ns/pid", &namespace))
		return false;
	router->control->pid_namespace = namespace.st_ino;
	router->control->page_size = getpagesize();
	for (size_t i = 0; i < ROUTER_MAPS; i++)
		router->maps[i] = map_named(router, names[i]);
	return true;
}

/* With no program chosen to load. */
static struct bpf_object *open_object(void)
{
	struct bpf_object *object;
	struct bpf_program *program;

	libbpf_set_print(NULL);
	if ((object = bpf_object__open_mem(object_file, sizeof(object_file), NULL)))
		bpf_object__for_each_program(program, object)
			bpf_program__set_autoload(program, false);
	return object;
}

static bool load(struct router *router)
{
	if (!(router->object = open_object()))
		return false;
	for (uint32_t event = 0; event < router->config.events; event++)
		bpf_program__set_autoload(program_for(router, event), true);
	return !bpf_map__set_max_entries(bpf_object__find_map_by_name(router->object, "outputs"),
					 router->config.cpus * COPY_TIERS) &&
	       !bpf_object__load(router->object) && connect_maps(router);
}

static bool share_maps(const struct router *router)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, router->wait_object)
		if (!bpf_map__is_internal(map) &&
		    bpf_map__reuse_fd(map, map_named(router, bpf_map__name(map))))
			return false;
	return true;
}

/* Runs @program once for each task that exists. It prints nothing, so the file is empty. */
static bool run_for_each_task(struct bpf_program *program)
{
	struct bpf_link *link = bpf_program__attach_iter(program, NULL);
	AUTO_CLOSE int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
	ssize_t size = -1;
	char nothing;

	/* The kernel gives EAGAIN after each million tasks. */
	while (fd >= 0 && (size = read(fd, &nothing, 1)) < 0 && errno == EAGAIN)
		;
	bpf_link__destroy(link);
	return !size;
}

static bool attach_waits(struct router *router, bool by_kprobe)
{
	struct label last =
		format_label("ptop_return_to_cpu%s%s", router->config.wants_python ? "_python" : "",
			     by_kprobe ? "_by_kprobe" : "");
	/* Of each pair, the end is attached before the beginning, so that none stays open. */
	const char *names[] = { last.text,
				"irq_handler_exit",
				"irq_handler_entry",
				"hrtimer_expire_exit",
				"hrtimer_expire_entry",
				"softirq_exit",
				"softirq_entry",
				"stamp_new_task",
				"wake",
				"leave_cpu" };
	struct bpf_program *programs[ARRAY_SIZE(names)];
	struct bpf_link **links = router->wait_links;

	if (!(router->wait_object = open_object()))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		programs[i] = bpf_object__find_program_by_name(router->wait_object, names[i]);
		bpf_program__set_autoload(programs[i], true);
	}

	struct bpf_program *stamper =
		bpf_object__find_program_by_name(router->wait_object, "stamp_old_task");

	bpf_program__set_autoload(stamper, true);
	if (!share_maps(router) || bpf_object__load(router->wait_object))
		return false;
	if (by_kprobe &&
	    !(links[0] = bpf_program__attach_kprobe(programs[0], false, "finish_task_switch.isra.0")
				 ?: bpf_program__attach_kprobe(programs[0], false,
							       "finish_task_switch")))
		return false;
	for (size_t i = by_kprobe; i < ARRAY_SIZE(names); i++)
		if (!(links[i] = bpf_program__attach(programs[i])))
			return false;
	return run_for_each_task(stamper);
}

void router_detach_waits(struct router *router)
{
	for (size_t i = 0; i < ARRAY_SIZE(router->wait_links); i++)
		bpf_link__destroy(TAKE(router->wait_links[i]));
	bpf_object__close(TAKE(router->wait_object));
}

bool router_attach_waits(struct router *router)
{
	for (int by_kprobe = false; by_kprobe <= true; by_kprobe++) {
		if (attach_waits(router, by_kprobe))
			return true;
		router_detach_waits(router);
	}
	return false;
}

struct error *router_open(struct router_config config, struct router **router)
{
	struct utsname kernel;

	assert(config.events <= MAX_ROUTED_EVENTS);
	config.wants_python &=
		!uname(&kernel) && kernel_reads_users_safely(kernel.release, kernel.version);
	TRY_ALLOC(*router = calloc(1, sizeof(**router)));
	(*router)->config = config;
	if (load(*router))
		return NULL;
	router_close(TAKE(*router));
	if (!config.wants_python)
		return NULL;
	config.wants_python = false;
	return router_open(config, router);
}

void router_close(struct router *router)
{
	if (!router)
		return;
	router_detach_waits(router);
	if (router->control)
		munmap(router->control, sizeof(*router->control));
	ring_buffer__free(router->definitions);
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

int router_set(struct router *router, enum router_map map, const void *key, const void *value)
{
	return bpf_map_update_elem(router->maps[map], key, value, BPF_ANY);
}

void router_remove(struct router *router, enum router_map map, const void *key)
{
	bpf_map_delete_elem(router->maps[map], key);
}

bool router_walks_python(const struct router *router)
{
	return router->config.wants_python;
}

/* A ring counts twice in ptop's memory, so each is mapped only once something can come in it. */
static struct error *map_definitions(struct router *router)
{
	if (!router->definitions)
		TRY_ALLOC(router->definitions = ring_buffer__new(map_named(router, "sampled_codes"),
								 pass_definition, router, NULL));
	if (!router->control->waits_began || router->has_mapped_waiting_codes)
		return NULL;
	if (ring_buffer__add(router->definitions, map_named(router, "waiting_codes"),
			     pass_definition, router))
		return error_no_memory();
	router->has_mapped_waiting_codes = true;
	return NULL;
}

struct error *router_take_definitions(struct router *router, definition_sink *sink, void *context)
{
	if (!router->control->knows_interpreters)
		return NULL;
	TRY(map_definitions(router));
	router->sink = sink;
	router->context = context;
	ring_buffer__consume(router->definitions);
	return TAKE(router->error);
}
#else
struct error *router_open(UNUSED struct router_config config, struct router **router)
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

int router_set(UNUSED struct router *router, UNUSED enum router_map map, UNUSED const void *key,
	       UNUSED const void *value)
{
	return -ENOSYS;
}

void router_remove(UNUSED struct router *router, UNUSED enum router_map map, UNUSED const void *key)
{
}

bool router_attach_waits(UNUSED struct router *router)
{
	return false;
}

void router_detach_waits(UNUSED struct router *router)
{
}

bool router_walks_python(UNUSED const struct router *router)
{
	return false;
}

struct error *router_take_definitions(UNUSED struct router *router, UNUSED definition_sink *sink,
				      UNUSED void *context)
{
	return NULL;
}
#endif
