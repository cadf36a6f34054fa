#include "bpf/walkers.h"

#include "base/linux_abi.h"
#include "bpf/libbpf_calls.h"
#include "php.skel.inc"
#include "python.skel.inc"
#include "ruby.skel.inc"

/* The programs have the same maps and sections, so only their bytes are taken from the skeletons.
 */
#define PROGRAM(name)                                                                              \
	{                                                                                          \
#name, name##_bpf__elf_bytes, offsetof(struct name##_bpf__rodata, settings)        \
	}

static const struct {
	const char *name;
	const void *(*bytes)(size_t *size);
	size_t settings_offset;
} programs[WALKERS] = {
	[RUBY_WALKER] = PROGRAM(ruby),
	[PHP_WALKER] = PROGRAM(php),
	[PYTHON_WALKER] = PROGRAM(python),
};

static struct loaded_walker *loaded_of(struct bpf_walker *walker)
{
	return CONTAINER_OF(walker, struct loaded_walker, walker);
}

static size_t number_of(const struct loaded_walker *walker)
{
	return walker - walker->all->each;
}

static int fd_of_map(const struct bpf_object *object, const char *name)
{
	return bpf_map__fd(bpf_object__find_map_by_name(object, name));
}

static struct error *give_settings(const struct loaded_walker *walker, struct bpf_object *object,
				   enum reporter reporter)
{
	struct bpf_settings settings = walker->all->bpf->settings;
	struct bpf_map *constants = bpf_object__find_map_by_name(object, ".rodata");
	size_t size = 0;
	const void *initial = bpf_map__initial_value(constants, &size);
	AUTO_FREE char *bytes = malloc(size);

	TRY_ALLOC(bytes);
	memcpy(bytes, initial, size);
	settings.reporter = reporter;
	memcpy(bytes + programs[number_of(walker)].settings_offset, &settings, sizeof(settings));
	TRY_LIBBPF(bpf_map__set_initial_value(constants, bytes, size));
	return NULL;
}

static struct error *open_object(const struct loaded_walker *walker, enum reporter reporter,
				 struct bpf_object **object)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = programs[number_of(walker)].name);
	const struct bpf_object *shared = walker->all->shared;
	size_t size;
	const void *bytes = programs[number_of(walker)].bytes(&size);

	TRY_LIBBPF(result_of(*object = bpf_object__open_mem(bytes, size, &options)));
	TRY_LIBBPF(share_maps(*object, shared));
	TRY_LIBBPF(share_map(*object, shared, ".bss"));
	return give_settings(walker, *object, reporter);
}

/* Loads the one program of that section, and has the callers of the map @slots go on in it. */
static struct error *load_program(const struct loaded_walker *walker, struct bpf_object *object,
				  const char *section, const char *slots, int attach_type)
{
	struct bpf_program *program, *chosen = NULL;

	bpf_object__for_each_program(program, object) {
		if (!strcmp(bpf_program__section_name(program), section))
			chosen = program;
		bpf_program__set_autoload(program, program == chosen);
	}
	if (attach_type)
		TRY_LIBBPF(bpf_program__set_expected_attach_type(chosen, attach_type));
	TRY_LIBBPF(bpf_object__load(object));
	TRY_LIBBPF(set_entry(bpf_object__find_map_by_name(object, slots), number_of(walker),
			     bpf_program__fd(chosen)));
	return NULL;
}

static int pass_definition(void *context, void *bytes, size_t size)
{
	struct loaded_walker *walker = context;

	walker->sink_error = walker->sink(walker->sink_context, bytes, size);
	return walker->sink_error ? -1 : 0;
}

/* This is due as soon as there are both the reporter and the interpreter, whichever comes first. */
static struct error *load_for_reporter(struct loaded_walker *walker, enum reporter reporter)
{
	const struct caller *caller = &walker->all->reporters[reporter];
	struct bpf_object **object = &walker->for_reporters[reporter];

	if (!caller->object || !walker->definitions)
		return NULL;
	TRY(open_object(walker, reporter, object));
	TRY_LIBBPF(share_maps(*object, walker->for_samples));
	TRY_LIBBPF(share_maps(*object, caller->object));
	TRY_LIBBPF(share_map(*object, caller->object, "drafts"));
	if (caller->is_probe)
		return load_program(walker, *object, "kprobe", "kprobe_walkers",
				    caller->attach_type);
	return load_program(walker, *object, "raw_tp", "tracepoint_walkers", 0);
}

static struct error *load(struct loaded_walker *walker)
{
	walker->all->bpf->settings.can_find_vma =
		libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_HELPER_FIND_VMA, NULL) > 0;
	TRY(open_object(walker, 0, &walker->for_samples));
	TRY_LIBBPF(share_map(walker->for_samples, walker->all->shared, "drafts"));
	TRY(load_program(walker, walker->for_samples, "perf_event", "sample_walkers", 0));
	walker->processes = bpf_object__find_map_by_name(walker->for_samples, "processes");
	walker->files = bpf_object__find_map_by_name(walker->for_samples, "files");
	walker->definitions = ring_buffer__new(fd_of_map(walker->for_samples, "sampled_codes"),
					       pass_definition, walker, NULL);
	TRY_LIBBPF(result_of(walker->definitions));
	TRY_LIBBPF(ring_buffer__add(walker->definitions,
				    fd_of_map(walker->for_samples, "reported_codes"),
				    pass_definition, walker));
	for (enum reporter reporter = 0; reporter < REPORTERS; reporter++)
		TRY(load_for_reporter(walker, reporter));
	return NULL;
}

static bool add_file(struct bpf_walker *walker, uint64_t inode, uint64_t size, const void *layout)
{
	struct loaded_walker *loaded = loaded_of(walker);
	struct interpreter_file file = { .inode = inode, .size = size };

	if (!loaded->for_samples && !loaded->error)
		loaded->error = load(loaded);
	if (loaded->error)
		walker->failure = loaded->error->message;
	else
		set_or_delete(loaded->files, &file, layout);
	return !loaded->error;
}

static void set_process(struct bpf_walker *walker, int32_t pid, const void *layout)
{
	if (loaded_of(walker)->definitions && !walker->failure)
		set_or_delete(loaded_of(walker)->processes, &pid, layout);
}

static struct error *read_definitions(struct bpf_walker *walker, definition_sink *sink,
				      void *context)
{
	struct loaded_walker *loaded = loaded_of(walker);

	loaded->sink = sink;
	loaded->sink_context = context;
	if (loaded->definitions)
		ring_buffer__consume(loaded->definitions);
	return TAKE(loaded->sink_error);
}

static void forget_definitions(struct bpf_walker *walker)
{
	loaded_of(walker)->all->bpf->control->code_generation++;
}

void walkers_init(struct walkers *walkers, struct bpf *bpf, const struct bpf_object *shared)
{
	*walkers = (struct walkers){ .bpf = bpf, .shared = shared };
	for (size_t i = 0; i < WALKERS; i++)
		walkers->each[i] =
			(struct loaded_walker){ .walker = { .add_file = add_file,
							    .set_process = set_process,
							    .read_definitions = read_definitions,
							    .forget_definitions =
								    forget_definitions },
						.all = walkers };
}

void walkers_deinit(struct walkers *walkers)
{
	for (enum reporter reporter = 0; reporter < REPORTERS; reporter++)
		walkers_leave(walkers, reporter);
	for (struct loaded_walker *walker = walkers->each; walker < walkers->each + WALKERS;
	     walker++) {
		ring_buffer__free(walker->definitions);
		bpf_object__close(walker->for_samples);
		error_free(walker->error);
	}
}

struct bpf_walker *walkers_find(struct walkers *walkers, const char *name)
{
	size_t number = 0;

	while (number < WALKERS && strcmp(programs[number].name, name) != 0)
		number++;
	assert(number < WALKERS);
	return &walkers->each[number].walker;
}

struct error *walkers_follow(struct walkers *walkers, enum reporter reporter, struct caller caller)
{
	walkers->reporters[reporter] = caller;
	for (size_t i = 0; i < WALKERS; i++)
		TRY(load_for_reporter(&walkers->each[i], reporter));
	return NULL;
}

void walkers_leave(struct walkers *walkers, enum reporter reporter)
{
	walkers->reporters[reporter].object = NULL;
	for (size_t i = 0; i < WALKERS; i++)
		bpf_object__close(TAKE(walkers->each[i].for_reporters[reporter]));
}
