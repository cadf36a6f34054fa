#include "session/wait_samples.h"

#include "base/text.h"
#include "record/items.h"
#include "session/chain.h"
#include "session/process_items.h"

static bool is_plumbing(const struct frame_key *frame)
{
	static const char *const libraries[] = { "libc.",     "libc-",	"libpthread", "ld-musl",
						 "libstdc++", "libc++", "[vdso]" };

	for (size_t i = 0; frame->mapping && i < ARRAY_SIZE(libraries); i++)
		if (starts_with(frame->mapping->binary->name->text, libraries[i]))
			return true;
	return frame_is_kernel(frame);
}

static void trim_to_program(struct chain *chain, struct chain *native)
{
	size_t first = 0, user = 0;

	while (first < chain->count && is_plumbing(&chain->frames[first]))
		first++;
	while (user < chain->count && frame_is_kernel(&chain->frames[user]))
		user++;
	/* Where no caller is known, the wrapper tells more than nothing. */
	if (first == chain->count || chain->frames[first].kind == FRAME_BROKEN)
		first = user < first ? user : 0;
	if (first && !native->count)
		*native = *chain;
	*chain = (struct chain){ chain->frames + first, chain->count - first };
}

static struct error *build(struct session *session, const struct record *record,
			   struct thread *thread, const struct wait_facts *facts,
			   struct context_key *context, struct chain chains[2])
{
	/* A wait is shown in a caller of the frame that it has as its leaf. */
	session->options.leaves_only = false;
	TRY(string_intern_bytes(&session->workspace->strings, facts, sizeof(*facts),
				&context->payload));
	TRY(chain_build(session->chains, record, thread, &chains[0], &chains[1]));
	trim_to_program(&chains[0], &chains[1]);
	session->samples++;
	return NULL;
}

struct error *wait_site_of(struct session *session, const struct record *record,
			   struct thread *thread, uint32_t event, const struct wait_facts *facts,
			   struct wait_site *site)
{
	struct context_key context = session_context_of(session, record, thread, event);
	struct chain chains[2];
	struct error *error = build(session, record, thread, facts, &context, chains)
				      ?: wait_site_intern(&session->history, &context, chains[0],
							  chains[1], site);

	string_release(context.payload);
	chain_release(session->chains);
	return error;
}

struct error *add_wait(struct session *session, const struct record *record, struct thread *thread,
		       uint32_t event, const struct wait_facts *facts, struct time_range times)
{
	struct wait_site site;

	/* Nothing may be freed while other samples wait for their stacks. */
	if (times.to <= MAX(times.from, session->history.sealed_until))
		return NULL;
	TRY(wait_site_of(session, record, thread, event, facts, &site));

	struct error *error = history_add_wait(&session->history, site, times, record->cpu);

	wait_site_release(&session->history, site);
	return error;
}

struct error *add_wait_sum(struct session *session, const struct record *record,
			   struct thread *thread, const struct wait_facts *facts, uint64_t time,
			   uint64_t sum)
{
	struct context_key context =
		session_context_of(session, record, thread, record->layout->event);
	struct chain chains[2];
	struct error *error = build(session, record, thread, facts, &context, chains)
				      ?: history_add_sample(&session->history, time, record->cpu,
							    &context, chains[0], chains[1], sum);

	string_release(context.payload);
	chain_release(session->chains);
	return error;
}

static struct error *add_total(struct session *session, struct record *record,
			       struct thread *thread, const struct wait_facts *facts)
{
	const struct history *history = &session->history;

	record->cpu = 0;
	TRY(add_wait_sum(session, record, thread, facts,
			 MAX(saturating_sub(history->end, 1), history->origin),
			 record->sample.period));
	return text_vector_note(&session->notes,
				"perf has added up some waits without their times, so "
				"those stand at the end");
}

/* From 6.16 on, perf puts all about a wait into the raw data. */
static bool unpack_raw(struct record *record)
{
	struct sample_record *sample = &record->sample;
	struct cursor raw = sample->raw, frames;

	record->pid = (int32_t)cursor_u32(&raw);
	record->tid = (int32_t)cursor_u32(&raw);
	sample->period = cursor_u64(&raw);

	uint64_t count = cursor_u64(&raw);

	frames = sample->chain = cursor_split(&raw, MIN(count, RECORD_MAX_SIZE) * sizeof(uint64_t));
	do
		sample->ip = cursor_u64(&frames);
	while (sample->ip >= PERF_CONTEXT_MAX);
	record->misc = PERF_RECORD_MISC_USER;
	sample->registers = (struct cursor){};
	return !raw.overrun;
}

/* Gives how long before the record the wait began. perf's time is that of the end. */
static uint64_t read_facts(const struct sample_record *sample, struct wait_facts *facts)
{
	struct cursor items = sample->items, item;
	uint64_t tag;

	*facts = (struct wait_facts){ .state = STATE_SLEEPING };
	while ((tag = items_next(&items, &item)) != ITEM_WAIT)
		if (tag == ITEM_END)
			return sample->period;

	uint64_t age = cursor_varint(&item), state = cursor_varint(&item),
		 kind = cursor_varint(&item);

	facts->state = state && state < THREAD_STATES ? state : STATE_SLEEPING;
	facts->kind = kind < WAIT_KINDS ? kind : WAIT_OTHER;
	facts->waker_tid = (int32_t)cursor_varint(&item);
	text_copy(facts->waker, sizeof(facts->waker), cursor_string(&item));
	return age;
}

struct time_range saved_wait_times(const struct record *record, struct wait_facts *facts)
{
	uint64_t from = saturating_sub(record->time, read_facts(&record->sample, facts));

	return (struct time_range){ from, saturating_add(from, record->sample.period) };
}

struct error *add_saved_wait(struct session *session, const struct record *saved)
{
	struct record record = *saved;
	struct wait_facts facts;
	struct thread *thread;

	if (record.sample.raw.left > sizeof(uint32_t) && !unpack_raw(&record))
		return NULL;
	TRY(machine_get_thread(&session->machine, record.pid, record.tid, &thread));
	TRY(read_saved_job(session, &record, thread));

	struct time_range times = saved_wait_times(&record, &facts);

	if (!record.time)
		return add_total(session, &record, thread, &facts);
	/* perf samples waits from its start on, and each of its samples is a whole wait. */
	if (!record.sample.items.left) {
		session->history.waits_since = 1;
		record.cpu = record.cpu == NO_CPU ? 0 : record.cpu;
	}
	return add_wait(session, &record, thread, record.layout->event, &facts, times);
}
