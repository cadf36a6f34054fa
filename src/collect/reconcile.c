#include "collect/reconcile.h"

#include <fcntl.h>

#include "base/file.h"
#include "host/tasks.h"
#include "machine/survey.h"

#define SURVEY_INTERVAL (2 * SECOND)
/* Long enough for any record that was written at the first look to have been taken in. */
#define SECOND_LOOK_DELAY (300 * MILLISECOND)
#define DEVICE_CHECK_INTERVAL (50 * MILLISECOND)
/* Reading the modules is followed by this many times as long a rest. */
#define MODULE_REST 100
/*
 * So many are looked up in /proc after each poll. The busiest are the likeliest to be among them.
 */
#define MAX_OTHER_PIDS 16

/* No record tells of a module, but loading one is a device event, and those are counted. */
static bool has_new_device_events(struct reconciler *reconciler)
{
	int64_t before = reconciler->device_events;

	return reread_number(reconciler->device_events_fd, &reconciler->device_events) &&
	       reconciler->device_events != before;
}

struct error *reconciler_init(struct reconciler *reconciler, struct machine *machine,
			      struct capture *capture)
{
	struct path counter = path_format("%s/kernel/uevent_seqnum", machine->host->sys);

	*reconciler =
		(struct reconciler){ .machine = machine,
				     .capture = capture,
				     .device_events_fd = open(counter.text, O_RDONLY | O_CLOEXEC) };
	reconciler->follows_user = capture_follows_user(capture, &reconciler->user);
	has_new_device_events(reconciler);
	TRY(survey_kernel(machine));
	/*
	 * No processes would mean all, and a known one is never adopted when it becomes the user's.
	 */
	if (reconciler->follows_user && !capture_processes(capture)->count)
		return NULL;
	return survey_processes(machine, capture_processes(capture));
}

void reconciler_deinit(struct reconciler *reconciler)
{
	if (reconciler->machine)
		close_fd(&reconciler->device_events_fd);
	vector_free(&reconciler->unknown_pids);
	vector_free(&reconciler->other_pids);
}

void reconciler_doubt_since(struct reconciler *reconciler, uint64_t time)
{
	/* A process is marked as verified by the real clock. */
	reconciler->doubt = (struct time_range){ .from = time, .to = clock_now() };
	reconciler->wants_exits = true;
}

static struct error *find_thread(struct reconciler *reconciler, const struct record *record,
				 struct thread **thread)
{
	TRY(machine_get_thread(reconciler->machine, record->pid, record->tid, thread));

	bool is_nameless = (*thread)->newest->is_placeholder && (*thread)->exited == STILL_RUNNING;
	bool is_doubtful = record->time >= reconciler->doubt.from &&
			   (*thread)->process->verified < reconciler->doubt.to;

	is_doubtful |= (*thread)->process->maps_due && record->time >= (*thread)->process->maps_due;
	/* The idle task is not in /proc. */
	if ((!is_nameless && !is_doubtful) || record->pid <= 0 || record->tid == NO_TASK)
		return NULL;
	TRY(survey_process(reconciler->machine, record->pid, record->time));
	return (*thread)->newest->is_placeholder ? thread_exit(*thread, record->time) : NULL;
}

static struct error *learn_cgroup(struct reconciler *reconciler, const struct record *record)
{
	struct machine *machine = reconciler->machine;
	/* No record tells of a cgroup's removal, so the table is rebuilt when it has doubled. */
	bool is_bloated = machine->cgroups.count > 2 * reconciler->cgroups_surveyed + 256;

	if (record->time < reconciler->next_cgroup_survey ||
	    (!is_bloated && machine_find_cgroup(machine, record->sample.cgroup)))
		return NULL;
	reconciler->next_cgroup_survey = record->time + 5 * SURVEY_INTERVAL;
	TRY(survey_cgroups(machine));
	reconciler->cgroups_surveyed = machine->cgroups.count;
	return NULL;
}

/* A frame keeps the mapping that it had at first, so a new module must be known before it. */
static struct error *learn_modules(struct reconciler *reconciler, const struct record *record)
{
	struct machine *machine = reconciler->machine;

	if (record->time >= reconciler->next_device_check) {
		reconciler->next_device_check = record->time + DEVICE_CHECK_INTERVAL;
		reconciler->wants_modules |= has_new_device_events(reconciler);
	}
	if (record->time < reconciler->next_module_survey)
		return NULL;

	/* A module is announced only after it has started, and may be sampled before that. */
	bool is_unknown = !machine_find_kernel_code(machine, record->sample.ip).mapping;
	uint64_t began = clock_now();

	if (!reconciler->wants_modules && (!is_unknown || record->time < reconciler->next_search))
		return NULL;
	reconciler->wants_modules = false;
	TRY(survey_modules(machine));
	reconciler->next_module_survey =
		record->time + MIN(MODULE_REST * (clock_now() - began), SURVEY_INTERVAL);
	/* Some code is in no list, and would otherwise be looked for again and again. */
	if (!machine_find_kernel_code(machine, record->sample.ip).mapping)
		reconciler->next_search = record->time + SURVEY_INTERVAL;
	return NULL;
}

struct error *reconcile_sample(struct reconciler *reconciler, const struct record *record,
			       struct thread **thread)
{
	if (record_cpumode(record) == PERF_RECORD_MISC_KERNEL)
		TRY(learn_modules(reconciler, record));
	if (record->sample.cgroup)
		TRY(learn_cgroup(reconciler, record));
	return find_thread(reconciler, record, thread);
}

static bool is_unknown_of_user(const struct reconciler *reconciler, int32_t pid)
{
	uint32_t user;

	return !machine_find_process(reconciler->machine, pid) &&
	       host_task_user(reconciler->machine->host, pid, &user) && user == reconciler->user;
}

static struct error *adopt(struct reconciler *reconciler, int32_t pid, uint64_t now)
{
	if (reconciler->doubt.to >= now - 2 * SURVEY_INTERVAL ||
	    failed(capture_attach(reconciler->capture, pid)))
		return NULL;
	return survey_process(reconciler->machine, pid, now);
}

struct error *reconciler_note_other_process(struct reconciler *reconciler, int32_t pid)
{
	i32_vector *other_pids = &reconciler->other_pids;

	if (!reconciler->follows_user || pid <= 0 || other_pids->count == MAX_OTHER_PIDS ||
	    i32_vector_contains(other_pids, pid))
		return NULL;
	return vector_push(other_pids, pid);
}

/* No record tells of setuid(). Where whole CPUs are sampled, a process's samples give it away. */
static struct error *adopt_sampled(struct reconciler *reconciler, uint64_t now)
{
	vector_for_each(pid, &reconciler->other_pids)
		if (is_unknown_of_user(reconciler, *pid))
			TRY(adopt(reconciler, *pid, now));
	reconciler->other_pids.count = 0;
	return NULL;
}

/*
 * Attaches to a user's processes that no watched one started. One that is unknown twice in a row
 * cannot be waiting for its FORK record, so it has inherited no events.
 */
static struct error *adopt_listed(struct reconciler *reconciler, uint64_t now)
{
	AUTO_VECTOR i32_vector pids = {};
	AUTO_VECTOR i32_vector before = TAKE_OR(reconciler->unknown_pids, (i32_vector){});

	TRY(host_list_processes(reconciler->machine->host, &pids));
	vector_for_each(pid, &pids) {
		if (!is_unknown_of_user(reconciler, *pid))
			continue;
		TRY(i32_vector_contains(&before, *pid)
			    ? adopt(reconciler, *pid, now)
			    : vector_push(&reconciler->unknown_pids, *pid));
	}
	if (reconciler->unknown_pids.count)
		reconciler->next_survey = now + SECOND_LOOK_DELAY;
	return NULL;
}

struct error *reconcile_changes(struct reconciler *reconciler, uint64_t now)
{
	TRY(adopt_sampled(reconciler, now));
	if (now < reconciler->next_survey)
		return NULL;
	reconciler->next_survey = now + SURVEY_INTERVAL;
	reconciler->wants_modules |= has_new_device_events(reconciler);
	if (reconciler->wants_exits)
		TRY(survey_exits(reconciler->machine, now));
	if (reconciler->wants_modules)
		TRY(survey_modules(reconciler->machine));
	reconciler->wants_exits = reconciler->wants_modules = false;
	return reconciler->follows_user ? adopt_listed(reconciler, now) : NULL;
}
