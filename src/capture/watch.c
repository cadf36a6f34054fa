/* Opens, switches and closes the events of one thread or one CPU. */
#include "capture/internal.h"

#include <sys/ioctl.h>

/* Left for the rest of the program, which must still open binaries and save. */
#define SPARE_FILES 64

static bool starts_at_exec(const struct capture *capture, const struct watch *watch,
			   const struct probe *probe)
{
	return capture->target == TARGET_COMMAND && !probe->is_cpu_wide && !watch->is_late &&
	       probe->purpose != FOR_METADATA;
}

static int join_ring(struct capture *capture, const struct probe *probe, struct handle *handle)
{
	const struct kernel *kernel = capture->kernel;
	const struct ring *ring = &capture->rings[probe->purpose].by_cpu[handle->cpu];
	int result = kernel->ioctl(kernel, handle->fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd);

	if (result < 0 || probe->purpose == FOR_METADATA)
		return MIN(result, 0);
	result = kernel->ioctl(kernel, handle->fd, PERF_EVENT_IOC_ID, (uintptr_t)&handle->id);
	if (result < 0)
		return result;
	return failed(decoder_add_id(&capture->decoder, handle->id, probe->layout)) ? -ENOMEM : 0;
}

static int connect_copies(struct capture *capture, const struct watch *watch,
			  const struct probe *probe, const struct handle *handle)
{
	if (probe->is_routed)
		return capture->kernel->ioctl(capture->kernel, handle->fd, PERF_EVENT_IOC_SET_BPF,
					      router_program(capture->router, probe->layout));
	if (watch->sampler)
		return failed(map_set(&capture->sampler_by_id, handle->id, watch->sampler))
			       ? -ENOMEM
			       : 0;
	if (probe->purpose == FOR_STACK_COPIES)
		return router_set(capture->router, MAP_OUTPUTS,
				  &(uint32_t){ handle->cpu * COPY_TIERS + probe->tier },
				  &handle->fd);
	return 0;
}

static struct error *open_handle(struct capture *capture, struct watch *watch,
				 const struct probe *probe, uint32_t cpu, int *leader)
{
	bool in_cgroup = capture->target == TARGET_CGROUP && watch->tid == ALL_TASKS &&
			 (PURPOSE(probe->purpose) & MEASURING);
	struct event_place place = { in_cgroup ? capture->cgroup : watch->tid, cpu,
				     probe->grouped ? *leader : NO_GROUP, in_cgroup };
	struct handle handle = { .probe = (uint32_t)(probe - capture->probes.items),
				 .cpu = cpu,
				 .is_member = place.group != NO_GROUP };
	struct perf_event_attr attr = probe->attr;

	attr.inherit = watch->inherit;
	attr.read_format |= counts_its_losses(capture, probe) ? READ_FORMAT_LOST : 0;
	/* On a whole machine, children would spread the copies to where nobody has judged them. */
	set_attr_flag(&attr, ATTR_INHERIT_THREAD,
		      watch->inherit && watch->sampler && !follows_tasks(capture) &&
			      (capture->features & FEATURE_INHERIT_THREAD));
	attr.disabled = probe->purpose != FOR_METADATA && !handle.is_member;
	attr.enable_on_exec = attr.disabled && starts_at_exec(capture, watch, probe);
	TRY(vector_reserve(&watch->handles, watch->handles.count + 1));

	int result = handle.fd = probe_open(capture, attr, place);

	if (handle.fd >= 0) {
		uint64_t spare = MIN(SPARE_FILES, capture->file_limit / 4);

		result = probe->purpose == FOR_COUNTS ? 0 : join_ring(capture, probe, &handle);
		if (!result)
			result = connect_copies(capture, watch, probe, &handle);
		if ((uint64_t)handle.fd >= capture->file_limit - spare)
			result = -EMFILE;
		watch->handles.items[watch->handles.count++] = handle;
	}
	if (result < 0)
		return refusal_of_event(&capture->host, -result, probe->name, &attr, place);
	if (probe->grouped && !handle.is_member)
		*leader = handle.fd;
	return NULL;
}

static struct error *open_on_cpu(struct capture *capture, struct watch *watch, uint32_t cpu)
{
	int leader = NO_GROUP;

	vector_for_each(probe, &capture->probes) {
		if (!(watch->purposes & PURPOSE(probe->purpose)) ||
		    !cpu_set_has(&probe->cpus, cpu) ||
		    probe->is_cpu_wide != (watch->tid == ALL_TASKS))
			continue;
		if (watch->sampler && probe->attr.sample_stack_user != watch->copy_bytes)
			continue;
		if (probe->purpose == FOR_COUNTS && capture->counters_have_stopped)
			continue;
		if (probe->purpose != FOR_COUNTS &&
		    !capture->rings[probe->purpose].by_cpu[cpu].page)
			continue;

		struct error *error = open_handle(capture, watch, probe, cpu, &leader);

		/* Some PMUs refuse an offline CPU even for a task. */
		if (error && (cpu_set_has(&capture->online, cpu) ||
			      (error->code != ENODEV && !is_unsupported(-error->code))))
			return error;
		error_free(error);
	}
	return NULL;
}

void watch_close(struct capture *capture, struct watch *watch)
{
	/* Backwards, so that a group is not broken up into single events first. */
	for (size_t i = watch->handles.count; i--;)
		capture->kernel->close(capture->kernel, watch->handles.items[i].fd);
	vector_free(&watch->handles);
}

static struct error *open_watch(struct capture *capture, struct watch *watch)
{
	if (watch->cpu != NO_CPU)
		return open_on_cpu(capture, watch, watch->cpu);
	cpu_set_for_each(cpu, &capture->present)
		TRY(open_on_cpu(capture, watch, cpu));
	return NULL;
}

struct error *watch_add(struct capture *capture, struct watch watch)
{
	TRY(vector_reserve(&capture->watches, capture->watches.count + 1));

	struct error *error = open_watch(capture, &watch);

	if (error) {
		watch_close(capture, &watch);
		return error;
	}
	if (capture->running)
		watch_switch(capture, &watch, true);
	watch.read_at = capture_now(capture);
	return vector_push(&capture->watches, watch);
}

struct error *watch_add_cpu(struct capture *capture, uint32_t cpu)
{
	return watch_add(capture,
			 (struct watch){ .pid = ALL_TASKS,
					 .tid = ALL_TASKS,
					 .cpu = cpu,
					 .purposes = EVERYTHING | PURPOSE(FOR_STACK_COPIES) });
}

void watch_switch(const struct capture *capture, const struct watch *watch, bool on)
{
	vector_for_each(handle, &watch->handles) {
		const struct probe *probe = &capture->probes.items[handle->probe];

		if (probe->purpose == FOR_METADATA || handle->is_member ||
		    (on && starts_at_exec(capture, watch, probe)))
			continue;
		capture->kernel->ioctl(capture->kernel, handle->fd,
				       on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	}
}

bool watch_has_ended(const struct capture *capture, struct watch *watch)
{
	if (watch->gone || watch->tid == ALL_TASKS)
		return watch->gone;
	/* Heirs inherit every event, so the first that has a ring speaks for all. */
	vector_for_each(handle, &watch->handles)
		if (capture->probes.items[handle->probe].purpose != FOR_COUNTS)
			return watch->gone = capture->kernel->hung_up(capture->kernel, handle->fd);
	return watch->gone = !roster_has_line_of(&capture->roster, watch->pid);
}

void watches_truncate(struct capture *capture, size_t count)
{
	while (capture->watches.count > count)
		watch_close(capture, &capture->watches.items[--capture->watches.count]);
}

/* The samples of a closed event may still be waiting, so its id is forgotten one sweep later. */
struct error *watches_sweep(struct capture *capture)
{
	struct error *error = NULL;
	size_t kept = 0;

	vector_for_each(id, &capture->retired_ids) {
		map_remove(&capture->decoder.layout_by_id, *id);
		map_remove(&capture->sampler_by_id, *id);
	}
	capture->retired_ids.count = 0;
	vector_for_each(watch, &capture->watches) {
		if (!watch->gone) {
			capture->watches.items[kept++] = *watch;
			continue;
		}
		vector_for_each(handle, &watch->handles)
			if (handle->id && !error)
				error = vector_push(&capture->retired_ids, handle->id);
		watch_close(capture, watch);
	}
	capture->watches.count = kept;
	return error;
}
