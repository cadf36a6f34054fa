#include "collect/unexplained.h"

#include "host/tasks.h"
#include "session/allocation_site.h"

#define MEASURE_INTERVAL (500 * MILLISECOND)
#define MAX_MEASURED 256
/* A difference is noise unless it exceeds this, this part of the whole, and so many samples. */
#define LEAST_GROWTH (2 * MIB)
#define NOISE_PART 16
#define NOISE_SAMPLES 3
/* Blocks lag by a cycle of bursts, and an allocator's headers and gaps add to them. */
#define LEAST_GROWTH_BEYOND_BLOCKS (8 * MIB)
#define NOISE_PART_OF_BLOCKS 2

/* Some bytes of a process that no stack is charged with. */
struct level {
	int64_t charged; /* The spans, and what was there before them, stand for this. */
	int64_t last;	 /* This is the last reading. */
	VECTOR(struct open_span *) spans; /* oldest first */
};

struct growth_account {
	struct comm *comm; /* It is held. */
	uint64_t executed, measured_at;
	uint64_t sampled, largest_sample; /* These are of the samples that it holds now. */
	bool is_active;
	struct level anonymous, files;
};

static struct process *process_of(const struct growth_account *account)
{
	return account->comm->thread->process;
}

static void free_account(struct growth_account *account)
{
	comm_release(account->comm);
	vector_free(&account->anonymous.spans);
	vector_free(&account->files.spans);
	free(account);
}

void unexplained_deinit(struct unexplained *unexplained)
{
	map_for_each(slot, &unexplained->accounts)
		free_account(map_slot_pointer(slot));
	map_deinit(&unexplained->accounts);
}

struct error *unexplained_note_active(struct unexplained *unexplained, struct thread *thread)
{
	const struct process *process = thread->process;

	if (process->serial == unexplained->last_serial || process->pid <= 0)
		return NULL;

	struct growth_account *account = map_get_pointer(&unexplained->accounts, process->serial);

	if (!account) {
		AUTO_FREE struct growth_account *new = calloc(1, sizeof(*new));

		TRY_ALLOC(new);
		TRY(map_set_pointer(&unexplained->accounts, process->serial, new));
		account = TAKE(new);
		account->comm = comm_hold(thread->newest);
		account->executed = process->executed;
	}
	account->is_active = true;
	unexplained->last_serial = process->serial;
	return NULL;
}

static void add_sampled(struct unexplained *unexplained, const struct allocations *all,
			const struct allocation *allocation, const struct span *span)
{
	const struct comm *comm =
		context_at(&all->collector.session->history, span->site.context)->comm;
	struct growth_account *account =
		map_get_pointer(&unexplained->accounts, comm->thread->process->serial);

	if (!account || !account->is_active || !allocation_is_held(all, allocation))
		return;
	account->sampled += span->value;
	account->largest_sample = MAX(account->largest_sample, span->value);
}

/* One reading of a process, and where its spans go. */
struct reading_of_level {
	const struct allocations *all;
	struct growth_account *account;
	enum allocation_origin origin;
	int64_t bytes, noise;
};

static struct error *add_span(struct level *level, const struct reading_of_level *reading,
			      uint64_t time, uint64_t bytes)
{
	struct session *session = reading->all->collector.session;
	struct thread *leader =
		machine_find_thread(&session->machine, process_of(reading->account)->pid);
	struct record_layout layout = { .event = reading->all->collector.event };
	struct span span = { .from = time, .value = bytes, .kind = reading->all->policy->kind };

	if (!leader || leader->process != process_of(reading->account))
		leader = process_of(reading->account)->threads;
	TRY(vector_reserve(&level->spans, level->spans.count + 1));
	TRY(note_site_of(session, &(struct record){ .time = time, .layout = &layout }, leader,
			 reading->origin, &span.site));

	struct error *error = history_open_span(&session->history, &span,
						&level->spans.items[level->spans.count]);

	span_site_release(&session->history, span.site);
	level->spans.count += !error;
	return error;
}

static struct error *end_last_span(struct history *history, struct level *level, uint64_t time,
				   bool is_unfinished)
{
	TRY(history_end_span(history, *vector_last(&level->spans), time, is_unfinished));
	level->spans.count--;
	return NULL;
}

/* Samples and /proc are never of quite the same moment, so two readings must agree on a change. */
static struct error *follow(struct level *level, const struct reading_of_level *reading)
{
	struct history *history = &reading->all->collector.session->history;
	int64_t low = MIN(level->last, reading->bytes), high = MAX(level->last, reading->bytes);
	int64_t growth = low - level->charged;

	level->last = reading->bytes;
	if (!reading->account->measured_at) {
		level->charged = reading->bytes;
		return NULL;
	}
	if (growth > reading->noise) {
		level->charged = low;
		return add_span(level, reading, reading->account->measured_at, growth);
	}
	if (level->charged - high <= reading->noise)
		return NULL;
	while (level->spans.count &&
	       level->charged - high >= (int64_t)(*vector_last(&level->spans))->span.value / 2) {
		level->charged -= (int64_t)(*vector_last(&level->spans))->span.value;
		TRY(end_last_span(history, level, reading->account->measured_at, false));
	}
	if (!level->spans.count)
		level->charged = MIN(level->charged, high);
	return NULL;
}

static uint64_t noise_of(const struct growth_account *account, enum span_kind kind)
{
	uint64_t noise = kind == SPAN_PAGES ? MAX(LEAST_GROWTH, account->sampled / NOISE_PART)
					    : MAX(LEAST_GROWTH_BEYOND_BLOCKS,
						  account->sampled / NOISE_PART_OF_BLOCKS);

	return MAX(noise, NOISE_SAMPLES * account->largest_sample);
}

static struct error *measure(struct growth_account *account, const struct allocations *all,
			     uint64_t now)
{
	struct task_memory memory =
		host_task_memory_use(collector_host(&all->collector), process_of(account)->pid);
	struct reading_of_level reading = { .all = all,
					    .account = account,
					    .origin = FROM_MAPPED_FILES,
					    .bytes = (int64_t)memory.shared,
					    .noise = LEAST_GROWTH };
	int64_t files_before = account->files.last, anonymous_before = account->anonymous.last;

	if (!memory.resident)
		return NULL;
	if (all->policy->kind == SPAN_PAGES)
		TRY(follow(&account->files, &reading));
	reading.origin = FROM_UNEXPLAINED_GROWTH;
	reading.bytes = (int64_t)(memory.resident - memory.shared - account->sampled);
	reading.noise = (int64_t)noise_of(account, all->policy->kind);
	TRY(follow(&account->anonymous, &reading));
	/* A change needs a second reading, even if the process does nothing more. */
	account->is_active = account->measured_at && (account->files.last != files_before ||
						      account->anonymous.last != anonymous_before);
	account->measured_at = now;
	return NULL;
}

static struct error *end_spans(struct growth_account *account, struct history *history,
			       uint64_t time, bool is_unfinished)
{
	while (account->anonymous.spans.count)
		TRY(end_last_span(history, &account->anonymous, time, is_unfinished));
	while (account->files.spans.count)
		TRY(end_last_span(history, &account->files, time, is_unfinished));
	return NULL;
}

static bool has_ended(const struct growth_account *account)
{
	const struct process *process = process_of(account);

	return !process->threads || process->executed != account->executed;
}

/* Blocks that a process has at its exit count as never freed, and its pages only after a kill. */
static bool keeps_its_spans(const struct growth_account *account, enum span_kind kind)
{
	const struct process *process = process_of(account);

	return kind == SPAN_BLOCKS ? process->executed == account->executed
				   : process->is_oom_victim;
}

static struct error *close_ended(struct unexplained *unexplained, const struct allocations *all,
				 uint64_t now)
{
	struct history *history = &all->collector.session->history;
	AUTO_VECTOR VECTOR(struct growth_account *) ended = {};

	map_for_each(slot, &unexplained->accounts)
		if (has_ended(map_slot_pointer(slot)))
			TRY(vector_push(&ended, map_slot_pointer(slot)));
	vector_for_each(account, &ended) {
		TRY(end_spans(*account, history, MIN((*account)->comm->thread->exited, now),
			      keeps_its_spans(*account, all->policy->kind)));
		map_remove(&unexplained->accounts, process_of(*account)->serial);
		free_account(*account);
	}
	return NULL;
}

struct error *unexplained_poll(struct unexplained *unexplained, const struct allocations *all,
			       uint64_t now)
{
	size_t left = MAX_MEASURED;

	if (now < unexplained->measured_at + MEASURE_INTERVAL)
		return NULL;
	unexplained->measured_at = now;
	unexplained->last_serial = 0;
	TRY(close_ended(unexplained, all, now));
	vector_for_each(held, &all->held)
		add_sampled(unexplained, all, held, &held->open->span);
	vector_for_each(young, &all->young)
		add_sampled(unexplained, all, &young->allocation, &young->span);
	map_for_each(slot, &unexplained->accounts) {
		struct growth_account *account = map_slot_pointer(slot);

		if (account->is_active && left) {
			TRY(measure(account, all, now));
			left--;
		}
		account->sampled = account->largest_sample = 0;
	}
	return NULL;
}

struct error *unexplained_finish(struct unexplained *unexplained, const struct allocations *all,
				 uint64_t now)
{
	map_for_each(slot, &unexplained->accounts)
		TRY(end_spans(map_slot_pointer(slot), &all->collector.session->history, now, true));
	unexplained_deinit(unexplained);
	*unexplained = (struct unexplained){};
	return NULL;
}
