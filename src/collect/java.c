#include "collect/java.h"

#include <errno.h>

#include "collect/interpreters.h"
#include "host/jvm.h"
#include "host/tasks.h"

/* The JVM holds a lock while it writes, so it is asked less and less often. */
#define SHORTEST_PAUSE (300 * MILLISECOND)
#define LONGEST_PAUSE (20 * SECOND)
#define PAUSE_PER_COST 50
#define MAX_PROCESSES 4096

struct java_process {
	struct job job;
	struct session *session;
	struct host host;
	int32_t pid;
	uint64_t start_time;
	uint64_t pause, next_time; /* the latter is UINT64_MAX after a refusal */
	bool is_being_asked;
	uint64_t cost;
	struct error *error;
};

struct java_names {
	struct collector collector;
	struct map by_serial;
};

static struct java_names *names_of(struct collector *collector)
{
	return CONTAINER_OF(collector, struct java_names, collector);
}

/* A JVM's files can hang, and then its request outlasts the session and frees itself. */
static void stop(struct collector *collector)
{
	map_for_each(slot, &names_of(collector)->by_serial) {
		struct java_process *java = map_slot_pointer(slot);

		java->session = NULL;
		if (!java->is_being_asked)
			free(java);
	}
	map_deinit(&names_of(collector)->by_serial);
}

static void run_request(struct job *job)
{
	struct java_process *java = CONTAINER_OF(job, struct java_process, job);
	uint64_t began = clock_now();

	java->error = jvm_write_perf_map(&java->host, java->pid, java->start_time);
	java->cost = clock_now() - began;
}

static void finish_request(struct job *job)
{
	struct java_process *java = CONTAINER_OF(job, struct java_process, job);
	struct error *error = TAKE(java->error);
	/* A JVM that is just starting does not take the signal yet. */
	bool is_final = error && (error->code != EAGAIN || java->pause > 4 * SHORTEST_PAUSE);

	if (!java->session) {
		error_free(error);
		free(java);
		return;
	}
	java->is_being_asked = false;
	if (java->pause)
		java->pause = MAX(2 * java->pause, PAUSE_PER_COST * java->cost);
	java->pause = CLAMP(java->pause, SHORTEST_PAUSE, LONGEST_PAUSE);
	java->next_time = is_final ? UINT64_MAX : clock_now() + java->pause;
	if (!error && session_is_growing(java->session))
		error_free(binaries_refresh(java->session->binaries, clock_now(), true));
	if (is_final && host_task_exists(&java->host, java->pid))
		error_free(text_vector_note(&java->session->notes,
					    "cannot get the names of Java process %d: %s",
					    java->pid, error->message));
	error_free(error);
}

/* Nothing waits for the names, so there is nothing to tell. */
static void leave_request(UNUSED struct job *job)
{
}

static void forget_exited(struct java_names *names)
{
	map_for_each(slot, &names->by_serial) {
		struct java_process *java = map_slot_pointer(slot);

		if (!java->is_being_asked && !host_task_exists(&java->host, java->pid)) {
			free(java);
			map_remove(&names->by_serial, slot->key);
			return;
		}
	}
}

static struct error *add_process(struct java_names *names, const struct process *process,
				 struct java_process **result)
{
	const struct host *host = process->machine->host;
	AUTO_FREE struct java_process *java = malloc(sizeof(*java));

	TRY_ALLOC(java);
	*java = (struct java_process){ .session = names->collector.session,
				       .host = { .proc = host->proc, .sys = host->sys },
				       .pid = process->pid,
				       .start_time = host_task_start_time(host, process->pid) };
	forget_exited(names);
	TRY(map_set_pointer(&names->by_serial, process->serial, java));
	*result = TAKE(java);
	return NULL;
}

static void request(struct java_process *java)
{
	if (java->is_being_asked || clock_now() < java->next_time)
		return;
	java->is_being_asked = true;
	java->job = (struct job){ .run = run_request,
				  .finish = finish_request,
				  .overdue = leave_request };
	workers_submit(java->session->workspace->workers, &java->job);
}

struct error *java_names_ask(struct collectors *all, int32_t pid)
{
	struct java_names *names = names_of(collectors_find(all, &java_collector));
	struct process *process = machine_find_process(&all->session->machine, pid);

	if (!process || !host_task_exists(all->session->machine.host, pid))
		return error_new("process %d has exited", pid);
	TRY(runtimes_examine(&all->session->runtimes, process));
	if (!process_runs(process, &hotspot_runtime))
		return error_new("process %d runs no Java", pid);
	if (process_is_stepped(process))
		return error_new("ptop reads the names of Java process %d without asking", pid);

	struct java_process *java = map_get_pointer(&names->by_serial, process->serial);

	if (!java)
		TRY(add_process(names, process, &java));
	java->next_time = 0;
	request(java);
	return NULL;
}

static struct error *on_stack(struct collector *collector, const struct live_sample *sample)
{
	struct java_names *names = names_of(collector);
	const struct process *process = sample->thread->process;

	if (!sample->outcome.has_unnamed_jit_code || !process_runs(process, &hotspot_runtime) ||
	    process_is_stepped(process) || !session_is_growing(collector->session))
		return NULL;

	struct java_process *java = map_get_pointer(&names->by_serial, process->serial);

	if (!java && collector->all->asks_every_jvm && names->by_serial.count < MAX_PROCESSES)
		TRY(add_process(names, process, &java));
	if (java)
		request(java);
	return NULL;
}

static struct sentence explain(const struct collector *collector)
{
	bool is_read = collectors_find(collector->all, &interpreters_collector);

	return format_sentence("%s the JVM's perf map, which %s it to write.",
			       is_read ? "Read from its memory, or else from" : "From",
			       collector->all->asks_every_jvm ? "ptop asks" : "J asks");
}

const struct collector_ops java_collector = { .feature = "Java names",
					      .size = sizeof(struct java_names),
					      .on_stack = on_stack,
					      .explain = explain,
					      .stop = stop };
