/* The life of a capture, from opening to closing. */
#include "capture/internal.h"

#include <sys/epoll.h>

#include "capture/added_events.h"

/* Default counters take most of the files of a thread, and are the first thing to give up. */
static struct error *attach_with_counters(struct capture *capture,
					  const struct capture_config *config)
{
	TRY(counters_plan(capture, config->counters ? COUNT_CPU_TIME : COUNT_DEFAULTS));

	struct error *error = target_attach(capture, config);

	if (!error || error->code != EMFILE || config->counters)
		return error;
	error_free(error);
	attachments_truncate(capture, 0); /* their evsels are about to go */
	map_deinit(&capture->covered);
	TRY(counters_plan(capture, capture->filters_cpus ? COUNT_NOTHING : COUNT_CPU_TIME));
	TRY(target_attach(capture, config));
	return text_vector_note(capture->notes, "the default counters are left out, for lack of "
						"open files; raise 'ulimit -Hn' to get them");
}

static struct error *set_up(struct capture *capture, const struct capture_config *config)
{
	TRY(host_describe(&capture->host, capture->recording));
	while (!capture_read_wall_clock(capture))
		;
	capture->clock_offset = host_clock_offset(&capture->host);
	if (config->events)
		TRY(event_specs_parse(&capture->events, &capture->host, config->events));
	if (config->counters && *config->counters)
		TRY(event_specs_parse(&capture->named_counters, &capture->host, config->counters));
	TRY(target_choose(capture, config));
	capture->file_limit = capture->kernel->raise_file_limit(capture->kernel);
	if ((capture->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return error_system(errno, "cannot create an epoll instance");
	TRY(abilities_find(capture, config));
	capture->recording->counts_tasks = follows_tasks(capture);
	capture->recording->is_of_cgroup = capture->target == TARGET_CGROUP;
	TRY(sampling_plan(capture, config));
	TRY(ring_sets_open(capture, config->ring_pages));
	TRY(sampling_settle(capture));
	TRY(bpf_sampling_plan(capture, config));
	capture->polled[0] = capture->polled[1] = capture_now(capture);
	TRY(attach_with_counters(capture, config));
	second_samplers_begin(capture);
	return target_describe(capture, config);
}

struct error *capture_open(const struct capture_config *config, struct recording *recording,
			   text_vector *notes, struct capture **result)
{
	struct capture *capture = calloc(1, sizeof(*capture));

	TRY_ALLOC(capture);
	capture->host = config->host.proc ? config->host : THIS_HOST;
	capture->kernel = config->kernel ?: &real_kernel;
	capture->recording = recording;
	capture->notes = notes;
	capture->overwrite = config->overwrite;
	capture->stacks = config->stacks;
	capture->cgroup = capture->epoll = -1;

	struct error *error = set_up(capture, config);

	if (error) {
		capture_close(capture);
		return error;
	}
	capture->notes = NULL;
	*result = capture;
	return NULL;
}

void capture_close(struct capture *capture)
{
	if (!capture)
		return;
	attachments_truncate(capture, 0);
	ring_sets_close(capture);
	bpf_sampling_close(capture);
	error_free(capture->bpf_refusal);
	close_fd(&capture->epoll);
	close_fd(&capture->cgroup);
	event_specs_free(&capture->events);
	event_specs_free(&capture->named_counters);
	event_specs_free(&capture->added_events);
	map_deinit(&capture->evsel_by_added_event);
	decoder_deinit(&capture->decoder);
	map_deinit(&capture->covered);
	target_tasks_deinit(&capture->tasks);
	vector_free(&capture->processes);
	vector_free(&capture->cores);
	vector_free(&capture->evsels);
	vector_free(&capture->attachments);
	map_deinit(&capture->quota_pids);
	map_deinit(&capture->new_pids);
	map_deinit(&capture->copy_bytes_by_pid);
	map_deinit(&capture->sampler_by_id);
	map_deinit(&capture->sampler_ends);
	vector_free(&capture->retired_ids);
	vector_free(&capture->records);
	vector_free(&capture->batches);
	vector_free(&capture->losses);
	free(capture->target_text);
	free(capture->changes);
	free(capture->busy);
	free(capture);
}

struct error *capture_start(struct capture *capture)
{
	TRY(counters_start(capture));
	capture->running = true;
	vector_for_each(attachment, &capture->attachments) {
		attachment_switch(capture, attachment, true);
		attachment->read_at = capture_now(capture);
	}
	bpf_sampling_start_waits(capture);
	return NULL;
}

void capture_stop(struct capture *capture)
{
	capture->running = false;
	capture->has_stopped = true;
	if (capture->bpf)
		capture->bpf->ops->detach_waits(capture->bpf);
	vector_for_each(attachment, &capture->attachments)
		attachment_switch(capture, attachment, false);
}

/* Tells which rings a sample or a LOST record with this layout is from. */
static enum purpose purpose_of(const struct capture *capture, const struct record_layout *layout)
{
	if (layout->event == EVENT_IN_ITEM)
		return FOR_BPF_OUTPUT;
	if (layout < capture->decoder.layouts.items + capture->events.count)
		return FOR_SAMPLES;
	return capture_has_added_event(capture, layout->event) ? FOR_ADDED_EVENTS
							       : FOR_STACK_COPIES;
}

/* Returns false if the sample is malformed, or is of a second sampler that has been closed. */
static bool complete_sample(struct capture *capture, const void *bytes, enum purpose purpose,
			    struct captured *captured)
{
	uint64_t id;

	if (purpose == FOR_BPF_OUTPUT)
		return bpf_sampling_decode(capture, captured);
	if (purpose != FOR_STACK_COPIES)
		return true;
	memcpy(&id, (const uint8_t *)bytes + RECORD_HEADER_SIZE, sizeof(id));
	captured->sampler = map_get(&capture->sampler_by_id, id);
	return captured->sampler;
}

struct error *capture_decode(struct capture *capture, const void *bytes, struct captured *captured)
{
	struct record *record = &captured->record;

	captured->is_wanted = record_decode(&capture->decoder, bytes, record);
	captured->stride = 1;
	captured->ring = captured->sampler = 0;
	if (!captured->is_wanted)
		return NULL;
	record->time += capture->clock_offset;

	enum purpose purpose = purpose_of(capture, record->layout);

	if (record->cpu < cpu_slots(capture))
		captured->ring = ring_number(purpose, record->cpu);
	if (record->type == PERF_RECORD_SAMPLE)
		captured->is_wanted = complete_sample(capture, bytes, purpose, captured);
	if (captured->is_wanted && capture->filters_cpus)
		TRY(target_tasks_admit(&capture->tasks, record, &captured->is_wanted));
	if (captured->is_wanted && record->pid == record->tid &&
	    (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT))
		return bpf_sampling_note_task(capture, record->type, record->pid);
	return NULL;
}

const i32_vector *capture_processes(const struct capture *capture)
{
	return &capture->processes;
}

const char *capture_target_text(const struct capture *capture)
{
	return capture->target_text;
}

int capture_fd(const struct capture *capture)
{
	return capture->epoll;
}

bool capture_follows_user(const struct capture *capture, uint32_t *user)
{
	*user = capture->user;
	return capture->target == TARGET_USER;
}

/* The child of a watched process has inherited the events, as its FORK record shows. */
static bool is_covered(const struct capture *capture, int32_t pid)
{
	if (capture->filters_cpus)
		return target_tasks_has(&capture->tasks, pid);
	if (map_get(&capture->covered, (uint32_t)pid) ||
	    i32_vector_contains(&capture->processes, pid))
		return true;
	cpu_set_for_each(cpu, &capture->present) {
		const struct ring *ring = &capture->rings[FOR_METADATA].by_cpu[cpu];

		if (ring->page && ring_holds_fork(ring, pid))
			return true;
	}
	return false;
}

struct error *capture_attach(struct capture *capture, int32_t pid)
{
	if (capture->target != TARGET_USER || pid == getpid() || is_covered(capture, pid))
		return NULL;
	return target_attach_process(capture, pid, (struct attachment){ .purposes = EVERYTHING });
}

bool capture_target_gone(struct capture *capture)
{
	if (capture->target != TARGET_TASKS && capture->target != TARGET_COMMAND)
		return false;
	if (capture->filters_cpus)
		return target_tasks_has_ended(&capture->tasks, &capture->host,
					      capture_now(capture));
	vector_for_each(attachment, &capture->attachments)
		if ((attachment->purposes & MEASURING) &&
		    !attachment_has_ended(capture, attachment))
			return false;
	return true;
}
