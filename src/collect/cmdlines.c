#include "collect/cmdlines.h"

#include "bpf/abi.h"
#include "collect/process_table.h"
#include "host/tasks.h"
#include "machine/cmdline.h"

#define USER_INTERVAL (500 * MILLISECOND)
#define SWEEP_INTERVAL SECOND
#define MAX_USERS_REMEMBERED 4096

struct cmdline_state {
	struct process_entry entry;
	uint64_t due; /* At this time /proc is to be read again. */
	/* This is of the last command line that BPF sent, or 0 if none has come. */
	uint64_t bpf_hash;
};

struct cmdlines {
	struct collector collector;
	struct process_table states;
	struct map user_names; /* It owns them, and finds them by uid. */
	uint64_t swept_at;
};

static struct cmdlines *cmdlines_of(struct collector *collector)
{
	return CONTAINER_OF(collector, struct cmdlines, collector);
}

static void stop(struct collector *collector)
{
	struct cmdlines *cmdlines = cmdlines_of(collector);

	map_for_each(slot, &cmdlines->user_names)
		free(map_slot_pointer(slot));
	map_deinit(&cmdlines->user_names);
	process_table_deinit(&cmdlines->states);
}

static struct error *read_user(struct cmdlines *cmdlines, struct process *process)
{
	AUTO_FREE char *copy = NULL;
	uint32_t uid;

	if (!host_task_user(collector_host(&cmdlines->collector), process->pid, &uid))
		return NULL;

	const char *known = map_get_pointer(&cmdlines->user_names, uid);
	struct label name = format_label("%u", uid);

	if (known || cmdlines->user_names.count == MAX_USERS_REMEMBERED)
		return process_set_user(process, known ? known : name.text);
	TRY(host_user_name(uid, &name));
	TRY_ALLOC(copy = strdup(name.text));
	TRY(map_set_pointer(&cmdlines->user_names, uid, copy));
	return process_set_user(process, TAKE(copy));
}

/* Whether @words have filled @limit, and not just with the padding of a title. */
static bool is_cut(struct cursor words, size_t limit)
{
	enum { PADDING = 2 };

	for (size_t back = 1; words.left >= limit && back <= PADDING; back++)
		if (words.at[words.left - back] && words.at[words.left - back] != ' ')
			return true;
	return false;
}

static struct error *read_cmdline(const struct host *host, const struct thread *thread)
{
	AUTO_BUFFER struct buffer words = {};
	char name[TASK_NAME_SIZE];

	/* By now the process may run another program, whose arguments these would be. */
	if (!host_task_cmdline(host, thread->tid, &words) ||
	    !host_task_name(host, thread->process->pid, thread->tid, name) ||
	    strcmp(name, thread->newest->name->text))
		return NULL;

	struct cursor all = cursor_over(words.data, words.size, false);

	return process_set_cmdline(thread->process, all, is_cut(all, MAX_CMDLINE));
}

/* BPF repeats a command line in each poll, and masking its secrets each time would be costly. */
static struct error *take_from_bpf(struct collector *collector, struct cmdline_state *state,
				   const struct thread *thread, struct cursor words)
{
	struct process *process = thread->process;
	uint64_t hash = hash_bytes(words.at, words.left) | 1;

	if (hash == state->bpf_hash && process->cmdline)
		return NULL;
	state->bpf_hash = hash;
	TRY(process_set_cmdline(process, words, is_cut(words, MAX_BPF_CMDLINE)));
	/* More is read from /proc, and the main class of a JVM comes after its long class path. */
	if (is_cut(words, MAX_BPF_CMDLINE) && collector->all->reads_cmdlines)
		return read_cmdline(collector_host(collector), thread);
	return NULL;
}

static ALWAYS_INLINE struct error *update(struct collector *collector, struct thread *thread,
					  uint64_t time, const struct cursor *items)
{
	struct process *process = thread->process;
	struct process_entry *entry;
	struct cursor words;

	if (process->pid <= 0)
		return NULL;
	TRY(process_table_get(&cmdlines_of(collector)->states, process,
			      sizeof(struct cmdline_state), &entry));

	struct cmdline_state *state = CONTAINER_OF(entry, struct cmdline_state, entry);

	if (items->left && items_find(*items, ITEM_CMDLINE, &words))
		TRY(take_from_bpf(collector, state, thread, words));
	if (time < state->due)
		return NULL;

	bool reads_proc = collector->all->reads_cmdlines && !state->bpf_hash;

	/* A server can rewrite its title at any moment. */
	state->due = time + (reads_proc ? SLICE_LENGTH : USER_INTERVAL);
	TRY(read_user(cmdlines_of(collector), process));
	return reads_proc ? read_cmdline(collector_host(collector), thread) : NULL;
}

static struct error *on_sample(struct collector *collector, struct live_sample *sample)
{
	return update(collector, sample->thread, sample->record->time,
		      &sample->record->sample.items);
}

struct error *cmdlines_update(struct collectors *all, struct thread *thread, uint64_t time)
{
	return update(collectors_find(all, &cmdlines_collector), thread, time, &(struct cursor){});
}

static struct error *sweep(struct collector *collector, struct poll_time time)
{
	struct cmdlines *cmdlines = cmdlines_of(collector);

	if (time.now < cmdlines->swept_at + SWEEP_INTERVAL)
		return NULL;
	cmdlines->swept_at = time.now;
	for (size_t i = cmdlines->states.entries.count; i--;)
		if (process_entry_has_exited(cmdlines->states.entries.items[i],
					     &collector->session->machine))
			process_table_remove(&cmdlines->states, i);
	return NULL;
}

static struct sentence explain(const struct collector *collector)
{
	if (!collector->all->reads_cmdlines)
		return format_sentence("None, as --no-cmdlines asks.");
	if (!bpf_read_refusal(collector->all))
		return format_sentence("By BPF, at the moment of each sample.");
	return format_sentence("From /proc, once a poll. Not by BPF: %s.",
			       bpf_read_refusal(collector->all));
}

const struct collector_ops cmdlines_collector = { .feature = "Command lines",
						  .size = sizeof(struct cmdlines),
						  .on_sample = on_sample,
						  .poll = sweep,
						  .explain = explain,
						  .stop = stop };
