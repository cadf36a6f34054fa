/* Whom to watch: CPUs, a cgroup, processes, threads, a command or a user. */
#include "capture/internal.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/text.h"
#include "host/cgroups.h"
#include "host/tasks.h"

#define ATTACH_ATTEMPTS 4

static struct error *choose_cpus(struct capture *capture, const struct cpu_set *wanted)
{
	struct cpu_set offline = {};

	TRY(host_cpus(&capture->host, "present", &capture->present));
	TRY(host_cpus(&capture->host, "online", &capture->online));
	if (cpu_set_next(&capture->present, cpu_slots(capture)) != MAX_CPUS)
		return error_new("a CPU was added while ptop was starting; run it again");
	capture->chosen = wanted ? *wanted : capture->present;
	capture->recording->cpus_watched = 0;
	cpu_set_for_each(cpu, &capture->chosen) {
		if (!cpu_set_has(&capture->present, cpu))
			return error_usage("there is no CPU %u; this machine's highest is %u", cpu,
					   cpu_slots(capture) - 1);
		capture->recording->cpus_watched += cpu_set_has(&capture->online, cpu);
		if (!cpu_set_has(&capture->online, cpu))
			cpu_set_add(&offline, cpu);
	}

	AUTO_BUFFER struct buffer names = {};

	cpu_set_format(&offline, &names);
	if (!capture->recording->cpus_watched)
		return error_new("the chosen CPUs are all offline (%s); choose others with -C",
				 buffer_text(&names));
	if (wanted && names.size)
		TRY(text_vector_note(capture->notes,
				     "CPU %s is offline, and is sampled once it comes back",
				     buffer_text(&names)));
	return pmu_core_types(&capture->host, &capture->cores);
}

/* Takes a path within the hierarchy, or the directory's full path. */
static struct error *open_cgroup(struct capture *capture, const char *name)
{
	struct path root = host_cgroup_root(&capture->host);

	if (!*root.text)
		return error_new("cannot watch cgroup %s: no cgroup file system for perf events is "
				 "mounted; mount cgroup2",
				 name);

	struct path path = starts_with(name, root.text)
				   ? path_format("%s", name)
				   : path_format("%s/%s", root.text, name + (*name == '/'));

	if ((capture->cgroup = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return error_code(errno, "cannot open cgroup %s: %s; name a directory under %s",
				  name, strerror(errno), root.text);
	return NULL;
}

struct error *target_choose(struct capture *capture, const struct capture_config *config)
{
	bool has_tasks = config->pids.count || config->tids.count;

	if (has_tasks + config->has_user + !!config->cgroup > 1)
		return error_usage("choose one kind of target: tasks (-p, -t), a user (-u) or a "
				   "cgroup (-G)");
	capture->user = config->user;
	capture->target = has_tasks				       ? TARGET_TASKS
			  : config->has_user			       ? TARGET_USER
			  : config->cgroup			       ? TARGET_CGROUP
			  : config->command_pid && !config->demand_all ? TARGET_COMMAND
								       : TARGET_CPUS;
	TRY(choose_cpus(capture, config->cpus));
	return config->cgroup ? open_cgroup(capture, config->cgroup) : NULL;
}

static struct error *attach_threads(struct capture *capture, int32_t pid, const i32_vector *tids,
				    struct attachment attachment)
{
	attachment.pid = pid;
	attachment.cpu = NO_CPU;
	attachment.inherit = true;
	vector_for_each(tid, tids) {
		attachment.tid = *tid;

		struct error *error = attachment_add(capture, attachment);

		/* For a thread that is half way through its exit, the kernel has other errors. */
		bool may_be_exiting = error && (is_denial(error->code) || error->code == ENOENT);

		if (error && error->code != ESRCH &&
		    (!may_be_exiting || host_task_exists(&capture->host, *tid)))
			return error;
		error_free(error);
	}
	return NULL;
}

/* Both are sorted. */
static bool has_new_thread(const i32_vector *before, const i32_vector *after)
{
	vector_for_each(tid, after) {
		size_t at = PARTITION_POINT(i, before->count, before->items[i] < *tid);

		if (at == before->count || before->items[at] != *tid)
			return true;
	}
	return false;
}

static struct error *attach_once(struct capture *capture, int32_t pid, struct attachment model,
				 bool *complete)
{
	AUTO_VECTOR i32_vector before = {}, after = {};

	TRY(host_list_threads(&capture->host, pid, &before));
	TRY(attach_threads(capture, pid, &before, model));
	TRY(host_list_threads(&capture->host, pid, &after));
	*complete = !has_new_thread(&before, &after);
	return NULL;
}

static enum membership membership_for(const struct capture *capture, unsigned purposes)
{
	if (capture->target == TARGET_COMMAND)
		return MEMBER_FROM_EXEC;
	return purposes & MEASURING ? MEMBER_WHOLE : MEMBER_FOR_THREADS;
}

/*
 * A thread born meanwhile may or may not have inherited the events. Attaching to it could count it
 * twice, and there is no way to ask, so the only safe course is to begin again.
 */
struct error *target_attach_process(struct capture *capture, int32_t pid, struct attachment model)
{
	unsigned purposes = model.purposes;
	size_t first = capture->attachments.count;
	struct error *error = NULL;
	bool complete = false;

	for (int attempt = 0; attempt < ATTACH_ATTEMPTS && !complete && !error; attempt++) {
		attachments_truncate(capture, first);
		error = attach_once(capture, pid, model, &complete);
	}
	if (error) {
		attachments_truncate(capture, first);
		return error;
	}
	if (capture->attachments.count == first)
		return error_code(ESRCH, "process %d has exited; check the id with ps", pid);
	if (!complete && capture->notes && !capture->filters_cpus && (purposes & MEASURING))
		TRY(text_vector_note(capture->notes,
				     "process %d kept starting threads while ptop attached, so a "
				     "few may be missed; -a sees them all",
				     pid));
	if (is_supplement(&model))
		return NULL;
	if (capture->filters_cpus)
		TRY(target_tasks_add_process(&capture->tasks, pid,
					     membership_for(capture, purposes)));
	if (capture->bpf)
		TRY(capture_set_quota(capture, pid, NULL));
	if (capture->target == TARGET_USER)
		TRY(map_set(&capture->covered, (uint32_t)pid, true));
	return vector_push(&capture->processes, pid);
}

struct error *target_attach_again(struct capture *capture, int32_t pid, struct attachment model)
{
	size_t count = capture->attachments.count;
	bool has_single_threads = false;

	model.pid = pid;
	model.cpu = NO_CPU;
	for (size_t i = 0; i < count; i++) {
		const struct attachment *attachment = &capture->attachments.items[i];

		if (attachment->pid != pid || attachment->purposes != MEASURING || attachment->gone)
			continue;
		has_single_threads = true;
		model.tid = attachment->tid;

		struct error *error = attachment_add(capture, model);

		if (error) {
			attachments_truncate(capture, count);
			return error;
		}
	}
	return has_single_threads ? NULL : target_attach_process(capture, pid, model);
}

static struct error *find_process(const struct capture *capture, const char *noun, int32_t tid,
				  int32_t *pid)
{
	struct task_status status;

	if (tid <= 0 || !host_task_status(&capture->host, tid, &status))
		return error_code(ESRCH, "there is no %s %d; check the id with ps", noun, tid);
	*pid = status.pid;
	return NULL;
}

/* Any thread can map code that the chosen one runs, so metadata comes from the whole process. */
static struct error *attach_thread(struct capture *capture, int32_t tid)
{
	int32_t pid = 0;

	TRY(find_process(capture, "thread", tid, &pid));
	vector_for_each(attachment, &capture->attachments)
		if (attachment->tid == tid && (attachment->purposes & MEASURING))
			return NULL;
	if (!i32_vector_contains(&capture->processes, pid))
		TRY(target_attach_process(
			capture, pid, (struct attachment){ .purposes = PURPOSE(FOR_METADATA) }));
	if (capture->filters_cpus)
		TRY(target_tasks_add_thread(&capture->tasks, tid));
	return attachment_add(
		capture, (struct attachment){
				 .pid = pid, .tid = tid, .cpu = NO_CPU, .purposes = MEASURING });
}

static struct error *attach_descendant(struct capture *capture, int32_t pid)
{
	if (pid == getpid() || i32_vector_contains(&capture->processes, pid))
		return NULL;

	struct error *error =
		target_attach_process(capture, pid, (struct attachment){ .purposes = EVERYTHING });

	if (!error || (error->code != ESRCH && !is_denial(error->code)))
		return error;

	bool is_denied = error->code != ESRCH;

	error_free(error);
	return is_denied
		       ? text_vector_note(capture->notes, "descendants that belong to other users "
							  "are left out; root can sample them")
		       : NULL;
}

static struct error *attach_tasks(struct capture *capture, const struct capture_config *config)
{
	AUTO_VECTOR i32_vector descendants = {};

	/* They are listed first, as those that start later inherit the events. */
	if (config->pids.count && !config->no_descendants)
		TRY(host_list_descendants(&capture->host, &config->pids, &descendants));
	vector_for_each(given, &config->pids) {
		int32_t pid = 0;

		TRY(find_process(capture, "process", *given, &pid));
		if (!i32_vector_contains(&capture->processes, pid))
			TRY(target_attach_process(capture, pid,
						  (struct attachment){ .purposes = EVERYTHING }));
	}
	capture->descendants = capture->processes.count;
	vector_for_each(pid, &descendants)
		TRY(attach_descendant(capture, *pid));
	capture->descendants = capture->processes.count - capture->descendants;
	vector_for_each(tid, &config->tids)
		TRY(attach_thread(capture, *tid));
	return NULL;
}

/* Processes that have exited or are protected are passed over, unless that leaves none. */
static struct error *attach_user(struct capture *capture)
{
	AUTO_VECTOR i32_vector pids = {};
	struct error *denied = NULL;
	uint32_t owner;

	TRY(host_list_processes(&capture->host, &pids));
	vector_for_each(pid, &pids) {
		if (*pid == getpid() || !host_task_user(&capture->host, *pid, &owner) ||
		    owner != capture->user)
			continue;

		struct error *error = target_attach_process(
			capture, *pid, (struct attachment){ .purposes = EVERYTHING });

		if (error && error->code != ESRCH && !is_denial(error->code)) {
			error_free(denied);
			return error;
		}
		if (error && !denied && is_denial(error->code))
			denied = TAKE(error);
		error_free(error);
	}
	if (!capture->processes.count)
		return denied;
	error_free(denied);
	return NULL;
}

struct error *target_attach(struct capture *capture, const struct capture_config *config)
{
	attachments_truncate(capture, 0);
	capture->processes.count = 0;
	capture->tasks.began = clock_read(CLOCK_BOOTTIME) - SECOND / sysconf(_SC_CLK_TCK);
	cpu_set_for_each(cpu, &capture->online)
		if (watches_cpus(capture) && cpu < cpu_slots(capture))
			TRY(attachment_add_cpu(capture, cpu));
	switch (capture->target) {
	case TARGET_TASKS:
		return attach_tasks(capture, config);
	case TARGET_COMMAND:
		return target_attach_process(capture, config->command_pid,
					     (struct attachment){ .purposes = EVERYTHING });
	case TARGET_USER:
		return attach_user(capture);
	default:
		return NULL;
	}
}

struct error *forget_exited_pids(const struct capture *capture, struct map *pids,
				 i32_vector *exited)
{
	map_for_each(slot, pids)
		if (!host_task_exists(&capture->host, (int32_t)slot->key))
			TRY(vector_push(exited, (int32_t)slot->key));
	vector_for_each(pid, exited)
		map_remove(pids, (uint32_t)*pid);
	return NULL;
}

bool capture_has_thread(const struct capture *capture, int32_t pid, int32_t tid)
{
	if (capture->target == TARGET_CGROUP)
		return host_cgroup_holds(&capture->host, capture->cgroup, tid);
	if (capture->filters_cpus)
		return target_tasks_has_thread(&capture->tasks, pid, tid);

	bool is_part = false;

	vector_for_each(attachment, &capture->attachments) {
		if (attachment->pid != pid || attachment->purposes != MEASURING)
			continue;
		if (attachment->tid == tid)
			return true;
		is_part = true;
	}
	return !is_part;
}

bool capture_has_all_cpus(const struct capture *capture)
{
	return cpu_set_count(&capture->chosen) == cpu_set_count(&capture->present);
}

int capture_cgroup(const struct capture *capture)
{
	return capture->cgroup;
}

static void describe_tasks(const struct capture *capture, const struct capture_config *config,
			   struct buffer *text)
{
	const i32_vector *processes = &capture->processes;
	size_t threads = 0;

	vector_for_each(attachment, &capture->attachments)
		threads += !attachment->inherit && attachment->tid != ALL_TASKS;
	if (threads == 1 && !config->pids.count)
		buffer_printf(text, "tid %d", config->tids.items[0]);
	else if (threads && !config->pids.count)
		buffer_printf(text, "%zu threads", threads);
	else if (capture->descendants && processes->count == capture->descendants + 1)
		buffer_printf(text, "pid %d and %zu more", processes->items[0],
			      capture->descendants);
	else if (processes->count == 1)
		buffer_printf(text, "pid %d", processes->items[0]);
	else
		buffer_printf(text, "%zu processes", processes->count);
}

struct error *target_describe(struct capture *capture, const struct capture_config *config)
{
	AUTO_BUFFER struct buffer text = {};
	struct label user = format_label("%u", capture->user);
	uint32_t cpus = capture->recording->cpus_watched;

	if (capture->target == TARGET_USER)
		TRY(host_user_name(capture->user, &user));

	if (capture->target == TARGET_USER)
		buffer_printf(&text, "user %s", user.text);
	else if (capture->target == TARGET_CGROUP)
		buffer_printf(&text, "cgroup %s", config->cgroup);
	else if (capture->target != TARGET_CPUS)
		describe_tasks(capture, config, &text);
	else if (!config->cpus)
		buffer_printf(&text, cpus == 1 ? "%u CPU" : "all %u CPUs", cpus);
	if (config->cpus) {
		buffer_printf(&text, "%sCPU%s ", text.size ? " on " : "",
			      cpu_set_count(config->cpus) == 1 ? "" : "s");
		cpu_set_format(config->cpus, &text);
	}
	TRY_ALLOC(capture->target_text = strdup(buffer_text(&text)));
	return buffer_check(&text);
}
