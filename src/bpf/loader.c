#include "bpf/loader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/linux_abi.h"
#include "base/text.h"
#include "base/units.h"
#include "base/vector.h"
#include "bpf/kernel_fields.h"
#include "bpf/usercopy.h"
#include "peek.skel.inc"
#include "python.skel.inc"
#include "record/system_calls.h"
#include "sampler.skel.inc"
#include "shared.skel.inc"
#include "waits.skel.inc"

struct loader {
	struct bpf bpf;
	struct shared_bpf *shared;
	VECTOR(struct sampler_bpf *) samplers;
	struct waits_bpf *waits;
	struct sentence read_refusal;

	struct bpf_walker walker;
	struct python_bpf *python, *python_for_waits; /* The first owns the maps of both. */
	struct error *python_error;
	struct ring_buffer *definitions;
	definition_sink *sink;
	void *sink_context;
	struct error *sink_error;
};

/* libbpf tells its reasons only to a function that has no context, so they pass through this. */
static __thread struct sentence *libbpf_reason;

/* The first warning is the cause, but the end of the verifier's log tells more. */
static int keep_reason(enum libbpf_print_level level, const char *format, va_list arguments)
{
	AUTO_FREE char *text = NULL;

	if (level != LIBBPF_WARN || !libbpf_reason || vasprintf(&text, format, arguments) < 0)
		return 0;

	char *log_end = strstr(text, "\nprocessed ");

	if (log_end) {
		*log_end = '\0';
		*libbpf_reason =
			format_sentence("the verifier says: %s",
					strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text);
	} else if (!*libbpf_reason->text) {
		*libbpf_reason = format_sentence("%.*s", (int)strcspn(text, "\n"), text);
	}
	return 0;
}

/* Evaluates a call of libbpf that gives a negated errno value, and returns an error if it does. */
#define TRY_LIBBPF(call)                                                                           \
	do {                                                                                       \
		struct sentence reason_ = {};                                                      \
		libbpf_reason = &reason_;                                                          \
		int result_ = (call);                                                              \
		libbpf_reason = NULL;                                                              \
		if (result_ < 0)                                                                   \
			return error_code(-result_, "%s",                                          \
					  *reason_.text ? reason_.text : strerror(-result_));      \
	} while (0)

static int result_of(const void *object)
{
	return object ? 0 : -errno;
}

static struct loader *loader_of(struct bpf *bpf)
{
	return CONTAINER_OF(bpf, struct loader, bpf);
}

static int set_entry(const struct bpf_map *map, uint32_t index, int fd)
{
	return bpf_map_update_elem(bpf_map__fd(map), &index, &fd, BPF_ANY);
}

/* Makes @object use those of its maps that @owner has too. Each object has its own settings. */
static int share_maps(struct bpf_object *object, const struct bpf_object *owner)
{
	struct bpf_map *map;
	int result = 0;

	bpf_object__for_each_map(map, object) {
		struct bpf_map *shared = bpf_object__find_map_by_name(owner, bpf_map__name(map));

		if (shared && !result && !bpf_map__is_internal(map))
			result = bpf_map__reuse_fd(map, bpf_map__fd(shared));
	}
	return result;
}

/* Skeletons are of different types, but each has these members. */
#define TRY_LOAD(loader, object, event_number)                                                     \
	do {                                                                                       \
		(object)->rodata->settings = (loader)->bpf.settings;                               \
		(object)->rodata->settings.event = (event_number);                                 \
		TRY_LIBBPF(share_maps((object)->obj, (loader)->shared->obj));                      \
		TRY_LIBBPF(bpf_map__reuse_fd((object)->maps.bss,                                   \
					     bpf_map__fd((loader)->shared->maps.bss)));            \
		TRY_LIBBPF(bpf_object__load_skeleton((object)->skeleton));                         \
	} while (0)

static struct error *load_sampler(struct bpf *bpf, uint32_t event, int *program)
{
	struct loader *loader = loader_of(bpf);
	struct sampler_bpf *sampler;

	TRY(vector_reserve(&loader->samplers, loader->samplers.count + 1));
	TRY_LIBBPF(result_of(sampler = sampler_bpf__open()));
	loader->samplers.items[loader->samplers.count++] = sampler;
	TRY_LOAD(loader, sampler, event);
	*program = bpf_program__fd(sampler->progs.ptop_sample);
	return NULL;
}

static int set_output(struct bpf *bpf, uint32_t cpu, uint32_t output, int fd)
{
	return set_entry(loader_of(bpf)->shared->maps.outputs, cpu * OUTPUTS + output, fd);
}

static int set_or_delete(const struct bpf_map *map, const void *key, const void *value)
{
	if (value)
		return bpf_map_update_elem(bpf_map__fd(map), key, value, BPF_ANY);
	return bpf_map_delete_elem(bpf_map__fd(map), key);
}

static int set_quota(struct bpf *bpf, int32_t pid, const struct stack_quota *quota)
{
	return set_or_delete(loader_of(bpf)->shared->maps.quotas, &pid, quota);
}

static int pass_definition(void *context, void *bytes, size_t size)
{
	struct loader *loader = context;

	loader->sink_error = loader->sink(loader->sink_context, bytes, size);
	return loader->sink_error ? -1 : 0;
}

/* Loads one of the programs of @python, and has the callers of @slot go on in it. */
static struct error *load_walker(struct loader *loader, struct python_bpf *python,
				 struct bpf_program *walker, const struct bpf_map *slot)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, python->obj)
		bpf_program__set_autoload(program, program == walker);
	TRY_LOAD(loader, python, 0);
	TRY_LIBBPF(set_entry(slot, 0, bpf_program__fd(walker)));
	return NULL;
}

/* This is due as soon as there are both waits and an interpreter, whichever comes first. */
static struct error *load_python_for_waits(struct loader *loader)
{
	const struct waits_bpf *waits = loader->waits;
	struct python_bpf *python;

	if (!waits || !loader->definitions)
		return NULL;
	TRY_LIBBPF(result_of(python = loader->python_for_waits = python_bpf__open()));
	TRY_LIBBPF(share_maps(python->obj, loader->python->obj));
	TRY_LIBBPF(ring_buffer__add(loader->definitions,
				    bpf_map__fd(loader->python->maps.waiting_codes),
				    pass_definition, loader));
	if (waits->links.ptop_wait)
		return load_walker(loader, python, python->progs.ptop_python_wait,
				   waits->maps.wait_walker);
	return load_walker(loader, python, python->progs.ptop_python_wait_by_kprobe,
			   waits->maps.kprobe_walker);
}

static struct error *load_python(struct loader *loader)
{
	struct python_bpf *python;

	loader->bpf.settings.can_find_vma =
		libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_HELPER_FIND_VMA, NULL) > 0;
	TRY_LIBBPF(result_of(python = loader->python = python_bpf__open()));
	TRY(load_walker(loader, python, python->progs.ptop_python_sample,
			loader->shared->maps.sample_walker));
	loader->definitions = ring_buffer__new(bpf_map__fd(python->maps.sampled_codes),
					       pass_definition, loader, NULL);
	TRY_LIBBPF(result_of(loader->definitions));
	return load_python_for_waits(loader);
}

static bool add_file(struct bpf_walker *walker, uint64_t inode, uint64_t size, const void *layout)
{
	struct loader *loader = CONTAINER_OF(walker, struct loader, walker);
	struct interpreter_file file = { .inode = inode, .size = size };

	if (!loader->python && !walker->failure)
		loader->python_error = load_python(loader);
	if (loader->python_error)
		walker->failure = loader->python_error->message;
	if (!walker->failure)
		set_or_delete(loader->python->maps.files, &file, layout);
	return !walker->failure;
}

static void set_process(struct bpf_walker *walker, int32_t pid, const void *layout)
{
	struct loader *loader = CONTAINER_OF(walker, struct loader, walker);

	if (loader->definitions && !walker->failure)
		set_or_delete(loader->python->maps.processes, &pid, layout);
}

static struct error *read_definitions(struct bpf_walker *walker, definition_sink *sink,
				      void *context)
{
	struct loader *loader = CONTAINER_OF(walker, struct loader, walker);

	loader->sink = sink;
	loader->sink_context = context;
	if (loader->definitions)
		ring_buffer__consume(loader->definitions);
	return TAKE(loader->sink_error);
}

static void forget_definitions(struct bpf_walker *walker)
{
	CONTAINER_OF(walker, struct loader, walker)->bpf.control->code_generation++;
}

/* Compilers give the function that ends a switch one of two names. */
static int attach_end_of_wait(struct waits_bpf *waits)
{
	static const char *const names[] = { "finish_task_switch.isra.0", "finish_task_switch" };
	struct bpf_link **link = &waits->links.ptop_wait_by_kprobe;

	waits->links.ptop_wait =
		bpf_program__attach_raw_tracepoint(waits->progs.ptop_wait, "sched_exit_tp");
	if (waits->links.ptop_wait)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(names) && !*link; i++)
		*link = bpf_program__attach_kprobe(waits->progs.ptop_wait_by_kprobe, false,
						   names[i]);
	return result_of(*link);
}

/* Runs an iterator once for each task. It prints nothing, so its file is empty. */
static int run_iterator(const struct bpf_link *link)
{
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(link));
	char nothing;

	/* The kernel gives EAGAIN after each million tasks. */
	while (fd >= 0 && read(fd, &nothing, 1) < 0)
		if (errno != EAGAIN)
			return -errno;
	return MIN(fd, 0);
}

static struct error *load_waits(struct loader *loader, uint32_t event, int cgroup)
{
	struct waits_bpf *waits;

	TRY_LIBBPF(result_of(waits = loader->waits = waits_bpf__open()));
	loader->bpf.settings.is_of_cgroup = cgroup >= 0;
	for (int call = 0; call < SYSTEM_CALLS; call++)
		loader->bpf.settings.call_objects[call] = system_call_numbered(call)->object;
	TRY_LIBBPF(bpf_map__set_max_entries(waits->maps.run_queues,
					    bpf_map__max_entries(loader->shared->maps.outputs) /
						    OUTPUTS));
	TRY_LOAD(loader, waits, event);
	if (cgroup >= 0)
		TRY_LIBBPF(set_entry(waits->maps.cgroups, 0, cgroup));
	/* The end is attached before the beginning, so that no wait stays open. */
	TRY_LIBBPF(attach_end_of_wait(waits));
	TRY_LIBBPF(waits_bpf__attach(waits));
	TRY_LIBBPF(run_iterator(waits->links.stamp_old_task));
	return load_python_for_waits(loader);
}

static void detach_waits(struct bpf *bpf)
{
	waits_bpf__destroy(TAKE(loader_of(bpf)->waits));
	python_bpf__destroy(TAKE(loader_of(bpf)->python_for_waits));
}

static struct error *attach_waits(struct bpf *bpf, uint32_t event, int cgroup)
{
	struct error *error = load_waits(loader_of(bpf), event, cgroup);

	if (error)
		detach_waits(bpf);
	return error;
}

static void close_loader(struct bpf *bpf)
{
	struct loader *loader = loader_of(bpf);

	detach_waits(bpf);
	ring_buffer__free(loader->definitions);
	python_bpf__destroy(loader->python);
	error_free(loader->python_error);
	vector_for_each(sampler, &loader->samplers)
		sampler_bpf__destroy(*sampler);
	vector_free(&loader->samplers);
	shared_bpf__destroy(loader->shared);
	free(loader);
}

static bool copy_is_mended(const struct usercopy_symbols *symbols)
{
	struct peek_bpf *peek =
		symbols->copy && symbols->nmi_check ? peek_bpf__open_and_load() : NULL;
	LIBBPF_OPTS(bpf_test_run_opts, run);

	if (!peek)
		return false;
	peek->bss->address = symbols->copy;

	bool is_mended =
		!bpf_prog_test_run_opts(bpf_program__fd(peek->progs.ptop_peek), &run) &&
		usercopy_is_mended_in(cursor_over(peek->bss->code, sizeof(peek->bss->code), false),
				      symbols);

	peek_bpf__destroy(peek);
	return is_mended;
}

bool bpf_reads_users_safely(const char *release, const char *version)
{
	struct usercopy_symbols symbols = {};

	if (usercopy_is_mended_by_version(release, version))
		return true;

	AUTO_CLOSE int fd = open_regular("/proc/kallsyms");

	error_free(read_lines(fd, "kallsyms", usercopy_note_symbol, &symbols));
	return usercopy_lacks_fault(release, &symbols) || copy_is_mended(&symbols);
}

static struct error *describe_kernel(struct loader *loader)
{
	struct bpf_settings *settings = &loader->bpf.settings;
	struct utsname kernel = {};
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace))
		return error_system(errno, "cannot find ptop's pid namespace");
	settings->pid_namespace = namespace.st_ino;
	settings->page_size = getpagesize();
	uname(&kernel);
	if (!bpf_reads_users_safely(kernel.release, kernel.version)) {
		loader->read_refusal = format_sentence("reading a process's memory from BPF can "
						       "hang Linux %s; 6.4 and 6.1.36 mend that",
						       kernel.release);
		loader->walker.failure = loader->bpf.read_refusal = loader->read_refusal.text;
	}
	return error_wrap(kernel_fields_read(KERNEL_BTF, settings->offsets), "Linux %s will not do",
			  kernel.release);
}

static struct error *open_loader(struct loader *loader, uint32_t cpus)
{
	libbpf_set_print(keep_reason);
	TRY_LIBBPF(result_of(loader->shared = shared_bpf__open()));
	TRY_LIBBPF(bpf_map__set_max_entries(loader->shared->maps.outputs, cpus * OUTPUTS));
	TRY_LIBBPF(shared_bpf__load(loader->shared));
	loader->bpf.control = &loader->shared->bss->control;
	return describe_kernel(loader);
}

struct error *bpf_open(uint32_t cpus, struct bpf **bpf)
{
	static const struct bpf_ops ops = { .load_sampler = load_sampler,
					    .set_output = set_output,
					    .set_quota = set_quota,
					    .attach_waits = attach_waits,
					    .detach_waits = detach_waits,
					    .close = close_loader };
	struct loader *loader = malloc(sizeof(*loader));

	TRY_ALLOC(loader);
	*loader = (struct loader){ .bpf = { .ops = &ops, .python = &loader->walker },
				   .walker = { .add_file = add_file,
					       .set_process = set_process,
					       .read_definitions = read_definitions,
					       .forget_definitions = forget_definitions } };

	struct error *error = open_loader(loader, cpus);

	if (error)
		close_loader(&loader->bpf);
	else
		*bpf = &loader->bpf;
	return error;
}
