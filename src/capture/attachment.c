/* Opens, switches and closes the events of one thread or one CPU. */
#include "capture/internal.h"

#include <sys/ioctl.h>

/* Left for the rest of the program, which must still open binaries and save. */
#define SPARE_FILES 64

static bool starts_at_exec(const struct capture *capture, const struct attachment *attachment,
			   const struct evsel *evsel)
{
	return capture->target == TARGET_COMMAND && !evsel->is_cpu_wide && !attachment->is_late &&
	       evsel->purpose != FOR_METADATA;
}

static int join_ring(struct capture *capture, const struct evsel *evsel, struct event_fd *event)
{
	const struct kernel *kernel = capture->kernel;
	const struct ring *ring = &capture->rings[evsel->purpose].by_cpu[event->cpu];
	int result = kernel->ioctl(kernel, event->fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd);

	if (result < 0 || evsel->purpose == FOR_METADATA)
		return MIN(result, 0);
	result = kernel->ioctl(kernel, event->fd, PERF_EVENT_IOC_ID, (uintptr_t)&event->id);
	if (result < 0)
		return result;
	return failed(decoder_add_id(&capture->decoder, event->id, evsel->layout)) ? -ENOMEM : 0;
}

static int connect_event(struct capture *capture, const struct attachment *attachment,
			 const struct evsel *evsel, const struct event_fd *event)
{
	if (evsel->has_program)
		return capture->kernel->ioctl(capture->kernel, event->fd, PERF_EVENT_IOC_SET_BPF,
					      evsel->program);
	if (attachment->sampler)
		return failed(map_set(&capture->sampler_by_id, event->id, attachment->sampler))
			       ? -ENOMEM
			       : 0;
	if (evsel->purpose == FOR_BPF_OUTPUT)
		return capture->bpf->ops->set_output(capture->bpf, event->cpu, evsel->output,
						     event->fd);
	return 0;
}

static struct error *open_event_fd(struct capture *capture, struct attachment *attachment,
				   const struct evsel *evsel, uint32_t cpu, int *leader)
{
	bool in_cgroup = capture->target == TARGET_CGROUP && attachment->tid == ALL_TASKS &&
			 (PURPOSE(evsel->purpose) & (MEASURING | PURPOSE(FOR_ADDED_EVENTS)));
	struct event_place place = { in_cgroup ? capture->cgroup : attachment->tid, cpu,
				     evsel->grouped ? *leader : NO_GROUP, in_cgroup };
	struct event_fd event = { .evsel = (uint32_t)(evsel - capture->evsels.items),
				  .cpu = cpu,
				  .is_member = place.group != NO_GROUP };
	struct perf_event_attr attr = evsel->attr;

	attr.inherit = attachment->inherit;
	attr.read_format |= counts_its_losses(capture, evsel) ? READ_FORMAT_LOST : 0;
	/* On a whole machine, children would spread the copies to where nobody has judged them. */
	set_attr_flag(&attr, ATTR_INHERIT_THREAD,
		      attachment->inherit && attachment->sampler && !follows_tasks(capture) &&
			      (capture->features & FEATURE_INHERIT_THREAD));
	attr.disabled = evsel->purpose != FOR_METADATA && !event.is_member;
	attr.enable_on_exec = attr.disabled && starts_at_exec(capture, attachment, evsel);
	TRY(vector_reserve(&attachment->fds, attachment->fds.count + 1));

	int result = event.fd = evsel_open(capture, attr, place);

	if (event.fd >= 0) {
		uint64_t spare = MIN(SPARE_FILES, capture->file_limit / 4);

		result = evsel->purpose == FOR_COUNTS ? 0 : join_ring(capture, evsel, &event);
		if (!result)
			result = connect_event(capture, attachment, evsel, &event);
		if ((uint64_t)event.fd >= capture->file_limit - spare)
			result = -EMFILE;
		attachment->fds.items[attachment->fds.count++] = event;
	}
	if (result < 0)
		return refusal_of_event(&capture->host, -result, evsel->name, &attr, place);
	if (evsel->grouped && !event.is_member)
		*leader = event.fd;
	return NULL;
}

static struct error *open_on_cpu(struct capture *capture, struct attachment *attachment,
				 uint32_t cpu)
{
	int leader = NO_GROUP;

	for (size_t i = attachment->first_evsel; i < capture->evsels.count; i++) {
		const struct evsel *evsel = &capture->evsels.items[i];

		if (!(attachment->purposes & PURPOSE(evsel->purpose)) ||
		    !cpu_set_has(&evsel->cpus, cpu) ||
		    evsel->is_cpu_wide != (attachment->tid == ALL_TASKS))
			continue;
		if (attachment->sampler && evsel->attr.sample_stack_user != attachment->copy_bytes)
			continue;
		if (evsel->purpose == FOR_COUNTS && capture->counters_have_stopped)
			continue;
		if (evsel->purpose != FOR_COUNTS &&
		    !capture->rings[evsel->purpose].by_cpu[cpu].page)
			continue;

		struct error *error = open_event_fd(capture, attachment, evsel, cpu, &leader);

		/* Some PMUs refuse an offline CPU even for a task. */
		if (error && (cpu_set_has(&capture->online, cpu) ||
			      (error->code != ENODEV && !is_unsupported(-error->code))))
			return error;
		error_free(error);
	}
	return NULL;
}

void attachment_close(struct capture *capture, struct attachment *attachment)
{
	/* Backwards, so that a group is not broken up into single events first. */
	for (size_t i = attachment->fds.count; i--;)
		capture->kernel->close(capture->kernel, attachment->fds.items[i].fd);
	vector_free(&attachment->fds);
}

static struct error *open_attachment(struct capture *capture, struct attachment *attachment)
{
	if (attachment->cpu != NO_CPU)
		return open_on_cpu(capture, attachment, attachment->cpu);
	cpu_set_for_each(cpu, &capture->present)
		TRY(open_on_cpu(capture, attachment, cpu));
	return NULL;
}

struct error *attachment_add(struct capture *capture, struct attachment attachment)
{
	TRY(vector_reserve(&capture->attachments, capture->attachments.count + 1));

	struct error *error = open_attachment(capture, &attachment);

	if (error) {
		attachment_close(capture, &attachment);
		return error;
	}
	if (capture->running)
		attachment_switch(capture, &attachment, true);
	attachment.read_at = capture_now(capture);
	return vector_push(&capture->attachments, attachment);
}

struct error *attachment_add_cpu(struct capture *capture, uint32_t cpu)
{
	return attachment_add(
		capture, (struct attachment){ .pid = ALL_TASKS,
					      .tid = ALL_TASKS,
					      .cpu = cpu,
					      .purposes = EVERYTHING | PURPOSE(FOR_BPF_OUTPUT) });
}

void event_fd_switch(const struct capture *capture, const struct event_fd *event, bool on)
{
	capture->kernel->ioctl(capture->kernel, event->fd,
			       on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void attachment_switch(const struct capture *capture, const struct attachment *attachment, bool on)
{
	vector_for_each(event, &attachment->fds) {
		const struct evsel *evsel = &capture->evsels.items[event->evsel];

		if (evsel->purpose == FOR_METADATA || event->is_member ||
		    (on && (evsel->is_paused || starts_at_exec(capture, attachment, evsel))))
			continue;
		event_fd_switch(capture, event, on);
	}
}

bool attachment_has_ended(const struct capture *capture, struct attachment *attachment)
{
	if (attachment->gone || attachment->tid == ALL_TASKS)
		return attachment->gone;
	/* Children inherit every event, so the first that has a ring speaks for all. */
	vector_for_each(event, &attachment->fds)
		if (capture->evsels.items[event->evsel].purpose != FOR_COUNTS)
			return attachment->gone =
				       capture->kernel->hung_up(capture->kernel, event->fd);
	return attachment->gone = !target_tasks_has_root(&capture->tasks, attachment->pid);
}

void attachments_truncate(struct capture *capture, size_t count)
{
	while (capture->attachments.count > count)
		attachment_close(capture,
				 &capture->attachments.items[--capture->attachments.count]);
}

/* The samples of a closed event may still be waiting, so its id is forgotten one sweep later. */
struct error *attachments_sweep(struct capture *capture)
{
	struct error *error = NULL;
	size_t kept = 0;

	vector_for_each(id, &capture->retired_ids) {
		map_remove(&capture->decoder.layout_by_id, *id);
		map_remove(&capture->sampler_by_id, *id);
	}
	capture->retired_ids.count = 0;
	vector_for_each(attachment, &capture->attachments) {
		if (!attachment->gone) {
			capture->attachments.items[kept++] = *attachment;
			continue;
		}
		vector_for_each(event, &attachment->fds)
			if (event->id && !error)
				error = vector_push(&capture->retired_ids, event->id);
		attachment_close(capture, attachment);
	}
	capture->attachments.count = kept;
	return error;
}
