#include "query/blame/causes.h"

#include <math.h>

#include "base/shorten.h"
#include "base/text.h"
#include "record/record.h"

/* A longer chain is shown with dots for the rest. */
#define MAX_LINKS 8
#define MAX_LINK_NAME 80

struct link_key {
	const struct string *process, *function; /* Both are NULL in the link that is dots. */
	uint32_t previous;
	int32_t tid; /* If this is not 0, the name is that of the thread. */
};

struct link {
	struct link_key key;
	uint32_t length; /* This is of the chain that ends in it. */
	int32_t pid;	 /* This is the first of the processes that it stands for. */
};

struct site_key {
	const struct comm *comm; /* This is only for a thread without a stack. */
	struct span_site site;
	uint32_t chain;
	uint64_t note;
};

struct known_site {
	struct site_key key;
	struct span_site site;
};

static struct link *link_at(const struct causes *causes, uint32_t chain)
{
	return table_at(&causes->links, chain);
}

struct error *causes_init(struct causes *causes, struct session *session, uint32_t event)
{
	uint32_t empty;

	*causes = (struct causes){ .session = session,
				   .event = event,
				   .links = TABLE_OF(struct link, struct link_key),
				   .sites = TABLE_OF(struct known_site, struct site_key) };
	return table_intern(&causes->links, &(struct link_key){}, &empty);
}

void causes_deinit(struct causes *causes)
{
	if (!causes->session)
		return;

	struct history *history = &causes->session->history;

	spans_release(history, &causes->spans);
	for (uint32_t i = 0; i < causes->sites.count; i++)
		span_site_release(history,
				  ((struct known_site *)table_at(&causes->sites, i))->site);
	map_for_each(slot, &causes->unlisted_comms)
		comm_release(map_slot_pointer(slot));
	map_deinit(&causes->unlisted_comms);
	table_deinit(&causes->sites);
	table_deinit(&causes->links);
}

/* Gives NULL for a stack that ends in no known code. */
static struct error *find_leaf_name(struct causes *causes, uint32_t stack,
				    const struct string **name)
{
	const struct stacks *stacks = &causes->session->history.stacks;
	const struct function *function;

	if (causes->own_code)
		TRY(fold_libraries(causes->own_code, stacks, &stack));
	TRY(frame_function(frame_at(stacks, stack_frame(stacks, stack)), &function));
	causes->lacks_names |= function && function->kind == FUNCTION_PENDING;
	*name = function ? function->name : NULL;
	return NULL;
}

static struct error *add_link(struct causes *causes, uint32_t *chain, const struct span *wait,
			      bool is_of_thread)
{
	const struct history *history = &causes->session->history;
	const struct comm *comm = context_at(history, wait->site.context)->comm;
	struct link last = *link_at(causes, *chain);
	struct link_key key = { .process = is_of_thread ? comm->name : comm_process_name(comm),
				.previous = *chain,
				.tid = is_of_thread ? comm->thread->tid : 0 };

	TRY(find_leaf_name(causes, wait->site.stack, &key.function));
	if (last.length > MAX_LINKS ||
	    (!is_of_thread && key.process == last.key.process && key.function == last.key.function))
		return NULL;
	if (last.length == MAX_LINKS)
		key = (struct link_key){ .previous = *chain };
	TRY(table_intern(&causes->links, &key, chain));
	if (!link_at(causes, *chain)->length)
		*link_at(causes, *chain) = (struct link){ .key = key,
							  .length = last.length + 1,
							  .pid = comm->thread->process->pid };
	return NULL;
}

struct error *chain_add_wait(struct causes *causes, uint32_t *chain, const struct span *wait)
{
	return add_link(causes, chain, wait, false);
}

struct error *chain_add_thread(struct causes *causes, uint32_t *chain, const struct span *wait)
{
	return add_link(causes, chain, wait, true);
}

uint32_t chain_without_last(const struct causes *causes, uint32_t chain)
{
	return link_at(causes, chain)->key.previous;
}

static void put_link(const struct link_key *key, struct buffer *text)
{
	buffer_puts(text, key->process ? key->process->text : "...");
	if (key->tid)
		buffer_printf(text, " (%d)", key->tid);
	if (key->function) {
		buffer_puts(text, " in ");
		text_shorten(text, key->function->text, MAX_LINK_NAME, CUT_MARK);
	}
}

static void put_links(const struct causes *causes, uint32_t chain, struct buffer *text)
{
	const struct link_key *key = &link_at(causes, chain)->key;

	if (chain == EMPTY_CHAIN)
		return;
	put_links(causes, key->previous, text);
	put_link(key, text);
	buffer_puts(text, " > ");
}

static struct error *put_command(const struct causes *causes, uint32_t chain, int32_t outsider,
				 struct buffer *text)
{
	AUTO_VECTOR i32_vector pids = {};

	TRY(vector_push(&pids, outsider));
	for (; chain != EMPTY_CHAIN; chain = link_at(causes, chain)->key.previous)
		if (!i32_vector_contains(&pids, link_at(causes, chain)->pid))
			TRY(vector_push(&pids, link_at(causes, chain)->pid));
	buffer_puts(text, "; try: ptop --off-cpu -p ");
	for (size_t i = pids.count; i--;)
		buffer_printf(text, "%d%s", pids.items[i], i ? "," : "");
	return NULL;
}

/* Gives @context the event of waits, and facts with the chain. The caller gets the payload. */
static struct error *add_chain(struct causes *causes, const struct site_key *key,
			       struct context_key *context, struct string **payload)
{
	struct wait_facts facts = context_wait(&causes->session->recording, context);
	const struct comm *comm = context->comm;
	struct link_key end = { .process = comm_process_name(comm) };
	AUTO_BUFFER struct buffer text = {};

	if (key->comm)
		facts.state = STATE_UNKNOWN;
	if (key->note == NOTE_DEADLOCK)
		end = (struct link_key){ .process = comm->name, .tid = comm->thread->tid };
	/* A note takes the function's place in the row. */
	if (key->note && key->site.stack)
		TRY(find_leaf_name(causes, key->site.stack, &end.function));
	put_links(causes, key->chain, &text);
	put_link(&end, &text);
	if (key->note == NOTE_OUTSIDE)
		TRY(put_command(causes, key->chain, comm->thread->process->pid, &text));
	facts.chain = buffer_text(&text);
	TRY(buffer_check(&text));
	TRY(wait_facts_pack(&causes->session->workspace->strings, &facts, payload));
	context->payload = *payload;
	context->event = causes->event;
	context->period_high = 0;
	return NULL;
}

static struct error *make_site(struct causes *causes, const struct site_key *key,
			       struct span_site *site)
{
	struct history *history = &causes->session->history;
	struct context_key context = { .comm = (struct comm *)key->comm, .event = causes->event };
	AUTO(string_drop) struct string *payload = NULL;
	AUTO_VECTOR VECTOR(struct frame_key) frames = {};

	if (!key->comm)
		context = *context_at(history, key->site.context);
	TRY(add_chain(causes, key, &context, &payload));
	if (key->note) {
		struct frame_key note = note_frame(key->note);

		note.offset = key->note == NOTE_OUTSIDE ? context.comm->thread->process->pid : 0;
		TRY(vector_push(&frames, note));
		for (uint32_t at = key->site.stack; at; at = stack_caller(&history->stacks, at))
			TRY(vector_push(&frames, *stack_leaf(&history->stacks, at)));
	}
	TRY(history_intern_site(history, &context, (struct chain){ frames.items, frames.count },
				(struct chain){}, site));
	if (key->note)
		return NULL;
	site->stack = key->site.stack;
	site->native_stack = key->site.native_stack;
	stack_hold(&history->stacks, site->stack);
	stack_hold(&history->stacks, site->native_stack);
	return NULL;
}

/* Rounding the running sum, and not each amount, lets no nanosecond go astray. */
static struct error *add_cause(struct causes *causes, struct charge charge,
			       const struct site_key *key)
{
	struct span span = { .from = charge.times.from,
			     .to = MAX(charge.times.to, charge.times.from + 1),
			     .cpu = UNKNOWN_CPU,
			     .kind = SPAN_WAIT };
	uint32_t number;

	causes->sum += charge.amount;
	span.value = saturating_sub((uint64_t)round(causes->sum), causes->rounded_sum);
	if (!span.value)
		return NULL;
	TRY(table_intern(&causes->sites, key, &number));

	struct known_site *known = table_at(&causes->sites, number);

	if (!known->site.context)
		TRY(make_site(causes, key, &known->site));
	span.site = known->site;
	TRY(vector_push(&causes->spans, span));
	span_site_hold(&causes->session->history, span.site);
	causes->rounded_sum += span.value;
	return NULL;
}

struct error *charge_site(struct causes *causes, struct charge charge, struct span_site site,
			  enum note note)
{
	return add_cause(causes, charge,
			 &(struct site_key){ .site = site, .chain = charge.chain, .note = note });
}

static struct error *find_unlisted(struct causes *causes, const struct other_thread *thread,
				   const struct comm **result)
{
	uint64_t key = hash_bytes(thread, sizeof(*thread));
	/* An id of 0 would be that of the idle task. */
	int32_t pid = thread->pid ? thread->pid : thread->tid ? thread->tid : NO_TASK;
	struct comm *comm = map_get_pointer(&causes->unlisted_comms, key);

	if (!comm) {
		TRY(machine_make_unlisted(&causes->session->machine, pid,
					  thread->tid ? thread->tid : pid, thread->name, &comm));

		struct error *error = map_set_pointer(&causes->unlisted_comms, key, comm);

		if (error) {
			comm_release(comm);
			return error;
		}
	}
	*result = comm;
	return NULL;
}

struct error *charge_thread(struct causes *causes, struct charge charge, const struct comm *comm,
			    const struct other_thread *thread, enum note note)
{
	if (!comm)
		TRY(find_unlisted(causes, thread, &comm));
	return add_cause(causes, charge,
			 &(struct site_key){ .comm = comm, .chain = charge.chain, .note = note });
}
