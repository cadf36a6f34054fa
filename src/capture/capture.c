/* The life of a capture, from opening to closing. */
#include "capture/internal.h"

#include <sys/epoll.h>

/* Default counters take most of the files of a thread, and are the first thing to give up. */
static struct error *attach_with_counters(struct capture *capture,
					  const struct capture_config *config)
{
	TRY(counters_plan(capture, config->counters ? COUNT_CPU_TIME : COUNT_DEFAULTS));

	struct error *error = target_attach(capture, config);

	if (!error || error->code != EMFILE || config->counters)
		return error;
	error_free(error);
	watches_truncate(capture, 0); /* their probes are about to go */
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
	capture->file_limit = capture->kernel->claim_files(capture->kernel);
	if ((capture->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return error_system(errno, "cannot create an epoll instance");
	TRY(abilities_find(capture, config));
	capture->recording->counts_tasks = follows_tasks(capture);
	capture->recording->is_of_cgroup = capture->target == TARGET_CGROUP;
	TRY(sampling_plan(capture, config));
	TRY(ring_sets_open(capture, config->ring_pages));
	TRY(sampling_settle(capture));
	TRY(copies_plan(capture));
	if (capture->router)
		router_control(capture->router)->takes_cmdlines = !config->no_cmdlines;
	capture->polled[0] = capture->polled[1] = capture_now(capture);
	TRY(attach_with_counters(capture, config));
	TRY(target_describe(capture, config));
	return copies_begin(capture);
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
	watches_truncate(capture, 0);
	ring_sets_close(capture);
	router_close(capture->router);
	close_fd(&capture->epoll);
	close_fd(&capture->cgroup);
	event_specs_free(&capture->events);
	event_specs_free(&capture->named_counters);
	decoder_deinit(&capture->decoder);
	map_deinit(&capture->covered);
	roster_deinit(&capture->roster);
	vector_free(&capture->processes);
	vector_free(&capture->cores);
	vector_free(&capture->probes);
	vector_free(&capture->watches);
	map_deinit(&capture->copied);
	map_deinit(&capture->sampler_by_id);
	map_deinit(&capture->sampler_ends);
	vector_free(&capture->retired_ids);
	vector_free(&capture->records);
	vector_free(&capture->batches);
	free(capture->target_text);
	free(capture->changes);
	free(capture->busy);
	buffer_deinit(&capture->items);
	free(capture);
}

struct error *capture_start(struct capture *capture)
{
	TRY(counters_start(capture));
	capture->running = true;
	vector_for_each(watch, &capture->watches) {
		watch_switch(capture, watch, true);
		watch->read_at = capture_now(capture);
	}
	return NULL;
}

void capture_stop(struct capture *capture)
{
	capture->running = false;
	if (capture->router)
		router_detach_waits(capture->router);
	vector_for_each(watch, &capture->watches)
		watch_switch(capture, watch, false);
}

struct error *capture_decode(struct capture *capture, const void *bytes, struct record *record,
			     bool *is_wanted)
{
	*is_wanted = record_decode(&capture->decoder, bytes, record);
	record->time += capture->clock_offset;
	if (*is_wanted && record->type == PERF_RECORD_LOST)
		capture->announced_losses += record->lost;
	if (*is_wanted && record->type == PERF_RECORD_SAMPLE)
		*is_wanted = copies_decode(capture, bytes, record);
	if (*is_wanted && capture->filters_cpus)
		return roster_admit(&capture->roster, record, is_wanted);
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
		return roster_has(&capture->roster, pid);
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
	return target_attach_process(capture, pid, (struct watch){ .purposes = EVERYTHING });
}

bool capture_target_gone(struct capture *capture)
{
	if (capture->target != TARGET_TASKS && capture->target != TARGET_COMMAND)
		return false;
	if (capture->filters_cpus)
		return roster_has_ended(&capture->roster, &capture->host);
	vector_for_each(watch, &capture->watches)
		if ((watch->purposes & MEASURING) && !watch_has_ended(capture, watch))
			return false;
	return true;
}
