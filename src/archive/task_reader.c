#include "archive/task_columns.h"

#include "archive/sum_table.h"
#include "machine/cmdline.h"
#include "record/wait_item.h"
#include "session/process_items.h"

static void let_go_of_file(struct task_reader *reader)
{
	vector_for_each(read, &reader->comms)
		comm_release(read->comm);
	vector_for_each(text, &reader->texts)
		string_release(*text);
	reader->comms.count = reader->contexts.count = reader->texts.count = 0;
}

void task_reader_deinit(struct task_reader *reader)
{
	let_go_of_file(reader);
	map_for_each(slot, &reader->stand_ins)
		comm_release(map_slot_pointer(slot));
	map_deinit(&reader->stand_ins);
	vector_free(&reader->comms);
	vector_free(&reader->contexts);
	vector_free(&reader->texts);
}

static struct error *keep_comm(struct task_reader *reader, struct comm *comm, bool is_stand_in)
{
	TRY(vector_push(&reader->comms, (struct read_comm){ comm, is_stand_in }));
	comm_hold(comm);
	return NULL;
}

static struct error *add_stand_in(struct task_reader *reader, const char *name)
{
	struct machine *machine = &reader->loader->session->machine;
	uint64_t key = hash_bytes(name, strlen(name));
	struct comm *comm = map_get_pointer(&reader->stand_ins, key);

	if (comm)
		return keep_comm(reader, comm, true);
	TRY(machine_make_unlisted(machine, NO_TASK, NO_TASK, name, &comm));

	struct error *error = map_set_pointer(&reader->stand_ins, key, comm);

	if (!error)
		return keep_comm(reader, comm, true);
	comm_release(comm);
	return error;
}

static bool needs_stand_in(const struct task_reader *reader, uint64_t flags,
			   const struct record *task)
{
	const struct machine *machine = &reader->loader->session->machine;
	const struct thread *leader = machine_find_thread(machine, task->pid);

	return flags & TASK_ENDS_HERE && flags & TASK_HAS_NAME &&
	       machine->bytes > reader->max_bytes && (!leader || leader->exited != STILL_RUNNING);
}

static struct error *add_comm(struct task_reader *reader, struct cursor *column, uint64_t flags,
			      struct record task)
{
	struct loader *loader = reader->loader;
	struct record fork = task, naming = task;
	struct thread *thread;

	fork.type = PERF_RECORD_FORK;
	fork.misc = PERF_RECORD_MISC_FORK_EXEC;
	fork.parent.pid = flags & TASK_BEGINS ? (int32_t)cursor_varint(column) : NO_TASK;
	fork.parent.tid = NO_TASK;
	if (task.tid != task.pid)
		fork.parent.pid = task.pid;
	naming.type = PERF_RECORD_COMM;
	naming.misc = flags & TASK_EXECS ? PERF_RECORD_MISC_COMM_EXEC : 0;
	naming.comm = flags & TASK_HAS_NAME ? cursor_string(column) : "";
	if (needs_stand_in(reader, flags, &task))
		return add_stand_in(reader, naming.comm);
	if (flags & TASK_BEGINS)
		TRY(loader_recognize(loader, &naming));
	if (flags & TASK_BEGINS && task.tid > 0)
		TRY(loader_add_record(loader, &fork, false));
	if (flags & TASK_HAS_NAME)
		TRY(loader_add_record(loader, &naming, false));
	TRY(machine_get_thread(&loader->session->machine, task.pid, task.tid, &thread));
	return keep_comm(reader, thread->newest, false);
}

static struct error *add_exit(struct loader *loader, const struct record *task)
{
	struct session *session = loader->session;
	struct thread *thread = machine_find_thread(&session->machine, task->tid);

	if (!thread || thread->process->pid != task->pid)
		return NULL;
	TRY(thread_exit(thread, task->time));
	if (!loader->options.is_for_sums)
		return NULL;
	/* The history holds the thread, so that the next sums tell of its exit too. */
	return history_add_task_event(&session->history,
				      (struct task_event){ thread->newest, task->time, true });
}

struct error *task_reader_begin(struct task_reader *reader, struct cursor *column,
				const struct open_head *head)
{
	let_go_of_file(reader);
	while (column->left) {
		uint64_t flags = cursor_varint(column);
		struct record task = { .pid = (int32_t)cursor_varint(column) };

		task.tid = (int32_t)cursor_near(column, (uint32_t)task.pid);
		task.time = head_wall_time(head,
					   saturating_add(cursor_varint(column), head->head.clock));
		TRY(flags & TASK_EXITS ? add_exit(reader->loader, &task)
				       : add_comm(reader, column, flags, task));
	}
	return column->overrun ? sums_make_no_sense() : NULL;
}

static struct error *get_text(struct task_reader *reader, struct cursor *column,
			      struct string **text)
{
	uint64_t number = cursor_varint(column);

	if (number == reader->texts.count + 1) {
		TRY(vector_reserve(&reader->texts, number));
		TRY(string_intern(&reader->loader->session->workspace->strings,
				  cursor_string(column),
				  &reader->texts.items[reader->texts.count]));
		reader->texts.count++;
	}
	if (number > reader->texts.count)
		return sums_make_no_sense();
	*text = number ? reader->texts.items[number - 1] : NULL;
	return NULL;
}

/* The process has what its latest context says. Its command line comes in as any other does. */
static struct error *describe_process(struct context_key *context)
{
	struct process *process = context->comm->thread->process;

	if (context->user && context->user != process->user)
		TRY(process_set_user(process, context->user->text));
	if (!context->cmdline || context->cmdline == process->cmdline)
		return NULL;
	TRY(process_set_cmdline(
		process, cursor_over(context->cmdline->text, context->cmdline->length, false),
		false));
	context->cmdline = process->cmdline;
	return NULL;
}

static struct error *get_payload(struct session *session, struct cursor *column,
				 struct read_context *read, struct string **payload)
{
	struct string_pool *strings = &session->workspace->strings;
	struct cursor bytes = cursor_split(column, cursor_varint(column));

	if (!event_has_waits(&session->recording.events.items[read->event]))
		return bytes.left ? string_intern_bytes(strings, bytes.at, bytes.left, payload)
				  : NULL;

	struct wait_facts facts = wait_item_read(bytes).facts;

	read->long_waits = long_waits_to_keep(facts);
	return wait_facts_pack(strings, &facts, payload);
}

struct error *task_reader_add_context(struct task_reader *reader, struct cursor *column,
				      struct sampled_maps *maps)
{
	struct session *session = reader->loader->session;
	AUTO(string_drop) struct string *payload = NULL;
	uint64_t comm = cursor_varint(column) - 1;
	struct context_key context = { .maps = maps };
	struct span_site site;

	TRY(get_text(reader, column, &context.user));
	TRY(get_text(reader, column, &context.cmdline));
	TRY(get_text(reader, column, &context.cgroup));
	context.cgroup_id = cursor_varint(column);
	context.event = recording_find_event(&session->recording, cursor_string(column));
	if (comm >= reader->comms.count || context.event == NO_EVENT)
		return sums_make_no_sense();

	struct read_context read = { .event = context.event,
				     .is_stand_in = reader->comms.items[comm].is_stand_in };

	TRY(get_payload(session, column, &read, &payload));
	context.comm = reader->comms.items[comm].comm;
	context.payload = payload;
	if (read.is_stand_in)
		context.cmdline = NULL;
	else
		TRY(describe_process(&context));
	TRY(history_intern_site(&session->history, &context, (struct chain){}, (struct chain){},
				&site));
	read.id = site.context;
	return vector_push(&reader->contexts, read);
}

struct error *task_reader_end(struct task_reader *reader)
{
	vector_for_each(read, &reader->comms) {
		struct thread *thread = read->comm->thread;

		if (thread->tid == thread->process->pid && thread->exited != STILL_RUNNING)
			TRY(session_set_rss(reader->loader->session, thread, thread->exited, 0));
	}
	let_go_of_file(reader);
	return NULL;
}
