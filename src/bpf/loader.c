#include "bpf/loader.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/linux_abi.h"
#include "base/text.h"
#include "base/units.h"
#include "bpf/kernel_fields.h"
#include "bpf/loader_private.h"
#include "bpf/usercopy.h"
#include "peek.skel.inc"
#include "record/system_calls.h"
#include "sampler.skel.inc"
#include "waits.skel.inc"

static struct error *load_sampler(struct bpf *bpf, uint32_t event, int *program)
{
	struct loader *loader = loader_of(bpf);
	struct sampler_bpf *sampler;

	TRY(vector_reserve(&loader->samplers, loader->samplers.count + 1));
	TRY_LIBBPF(result_of(sampler = sampler_bpf__open()));
	loader->samplers.items[loader->samplers.count++] = sampler;
	TRY_LIBBPF(share_map(sampler->obj, loader->shared->obj, "drafts"));
	TRY_LOAD(loader, sampler, event, 0);
	*program = bpf_program__fd(sampler->progs.ptop_sample);
	return NULL;
}

static int set_output(struct bpf *bpf, uint32_t cpu, uint32_t output, int fd)
{
	return set_entry(loader_of(bpf)->shared->maps.outputs, cpu * OUTPUTS + output, fd);
}

static int set_quota(struct bpf *bpf, int32_t pid, const struct stack_quota *quota)
{
	return set_or_delete(loader_of(bpf)->shared->maps.quotas, &pid, quota);
}

static struct bpf_walker *find_walker(struct bpf *bpf, const char *name)
{
	return walkers_find(&loader_of(bpf)->walkers, name);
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
	TRY_LOAD(loader, waits, event, REPORTER_OF_WAITS);
	if (cgroup >= 0)
		TRY_LIBBPF(set_entry(waits->maps.cgroups, 0, cgroup));
	/* The end is attached before the beginning, so that no wait stays open. */
	TRY_LIBBPF(attach_end_of_wait(waits));
	TRY_LIBBPF(waits_bpf__attach(waits));
	TRY_LIBBPF(run_iterator(waits->links.stamp_old_task));
	return walkers_follow(
		&loader->walkers, REPORTER_OF_WAITS,
		(struct caller){ .object = waits->obj, .is_probe = !waits->links.ptop_wait });
}

static void detach_waits(struct bpf *bpf)
{
	waits_bpf__destroy(TAKE(loader_of(bpf)->waits));
	walkers_leave(&loader_of(bpf)->walkers, REPORTER_OF_WAITS);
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
	close_pages(loader);
	walkers_deinit(&loader->walkers);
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
		loader->bpf.read_refusal = loader->read_refusal.text;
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
	walkers_init(&loader->walkers, &loader->bpf, loader->shared->obj);
	return describe_kernel(loader);
}

struct error *bpf_open(uint32_t cpus, struct bpf **bpf)
{
	static const struct bpf_ops ops = { .load_sampler = load_sampler,
					    .set_output = set_output,
					    .set_quota = set_quota,
					    .attach_waits = attach_waits,
					    .detach_waits = detach_waits,
					    .attach_pages = attach_pages,
					    .detach_pages = detach_pages,
					    .open_probes = open_probes,
					    .find_walker = find_walker,
					    .close = close_loader };
	struct loader *loader = malloc(sizeof(*loader));

	TRY_ALLOC(loader);
	*loader = (struct loader){ .bpf.ops = &ops };

	struct error *error = open_loader(loader, cpus);

	if (error)
		close_loader(&loader->bpf);
	else
		*bpf = &loader->bpf;
	return error;
}
