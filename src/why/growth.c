/* Processes that grow, and those that the OOM killer has ended. */
#include "query/memory.h"
#include "session/oom_kills.h"
#include "why/summary.h"

/* The size of each process is read at the ends of so many parts of the range. */
#define PARTS 48
/* Growth is steady if it has so many rises over so long a time. */
#define LEAST_RISES 5
#define LEAST_TIME (2 * SECOND)
/* A heap that has fallen back by more than this part of it only goes up and down. */
#define LARGEST_FALL 0.4
/* It must come to so much, or in a longer time to more, and be fast or large for its process. */
#define LEAST_GROWTH (8 * MIB)
#define SHORT_TIME (60 * SECOND)
#define LEAST_SLOW_GROWTH (64 * MIB)
#define FAST_BYTES_PER_SECOND MIB
#define LARGE_PART 0.1
/* So much is a finding even if it came at once, unless the process had only just started. */
#define LARGE_JUMP (256 * MIB)
/* A kill comes before any other finding. */
#define WEIGHT_OF_KILL 1e18
#define MAX_KILLS 3

struct sizes {
	const struct process *process; /* the key */
	uint64_t at[PARTS + 1];	       /* It is 0 where the process was not there. */
	const struct comm *comm;
};

struct growth {
	struct time_range range;
	uint64_t before, after;
};

static uint64_t time_of_part(struct time_range range, size_t part)
{
	return range.from + (uint64_t)((double)time_range_length(range) * (double)part / PARTS);
}

static struct error *read_sizes(const struct analysis *analysis, struct table *all)
{
	for (size_t part = 0; part < PARTS; part++) {
		AUTO(table_deinit) struct table uses = NO_MEMORY_USES;
		struct query query = analysis->query;
		uint32_t number;

		query.range = (struct time_range){ time_of_part(analysis->query.range, part),
						   time_of_part(analysis->query.range, part + 1) };
		TRY(memory_by_process(&uses, &query));
		for (uint32_t i = 0; i < uses.count; i++) {
			const struct process_memory *memory = table_at(&uses, i);

			TRY(table_intern(all, &memory->process, &number));

			struct sizes *sizes = table_at(all, number);

			sizes->at[0] = part ? sizes->at[0] : memory->use.before;
			sizes->at[part + 1] = memory->use.after;
			sizes->comm = memory->comm;
		}
	}
	return NULL;
}

static bool is_large(struct growth growth)
{
	uint64_t bytes = growth.after - growth.before, time = time_range_length(growth.range);

	return bytes >= (time > SHORT_TIME ? LEAST_SLOW_GROWTH : LEAST_GROWTH) &&
	       ((double)bytes >= LARGE_PART * (double)growth.before ||
		(double)bytes >= FAST_BYTES_PER_SECOND * to_seconds(time));
}

static uint64_t deepest_fall(const struct sizes *sizes)
{
	uint64_t highest = 0, fall = 0;

	for (size_t i = 0; i <= PARTS; i++) {
		highest = MAX(highest, sizes->at[i]);
		fall = sizes->at[i] ? MAX(fall, highest - sizes->at[i]) : fall;
	}
	return fall;
}

/* Gives a growth without a length if there is none to tell of. */
static struct growth growth_of(const struct sizes *sizes, struct time_range range)
{
	size_t first = 0, last = PARTS, rises = 0, falls = 0;

	while (first < last && !sizes->at[first])
		first++;
	while (last > first && !sizes->at[last])
		last--;

	size_t low = first, peak = first;

	for (size_t i = first; i <= last; i++)
		peak = sizes->at[i] > sizes->at[peak] ? i : peak;
	for (size_t i = first; i < peak; i++)
		low = sizes->at[i] && sizes->at[i] <= sizes->at[low] ? i : low;
	for (size_t i = low; i < peak; i++) {
		rises += sizes->at[i + 1] > sizes->at[i];
		falls += sizes->at[i + 1] < sizes->at[i];
	}

	struct growth growth = { { time_of_part(range, low), time_of_part(range, peak) },
				 sizes->at[low],
				 sizes->at[peak] };
	bool is_steady = rises >= LEAST_RISES && rises > 2 * falls &&
			 time_range_length(growth.range) >= LEAST_TIME;
	bool has_jumped = growth.after - growth.before >= LARGE_JUMP && (!first || low > first);
	bool has_stayed = (double)deepest_fall(sizes) <=
			  LARGEST_FALL * (double)(growth.after - growth.before);

	return (is_steady || has_jumped) && has_stayed && is_large(growth) ? growth
									   : (struct growth){};
}

/* What took the bytes of one process, by its blocks or else by its pages. */
struct takers {
	struct filter filter;
	struct scan scan;
	struct summary summary;
	struct hot_path path;
	enum evidence_view view;
};

static void takers_deinit(struct takers *takers)
{
	summary_deinit(&takers->summary);
	scan_deinit(&takers->scan);
	filter_deinit(&takers->filter);
}

static struct error *find_takers(struct takers *takers, struct analysis *analysis, int32_t pid,
				 struct time_range range)
{
	static const enum event_unit units[] = { UNIT_HEAP_BYTES, UNIT_RESIDENT_BYTES };

	takers->view = SHOWS_SIZES;
	takers->path.function = "";
	TRY(vector_push(&takers->filter.pids, pid));
	for (size_t i = 0; i < ARRAY_SIZE(units) && !*takers->path.function; i++) {
		struct query query;

		TRY(analysis_query(analysis, units[i], range, &query));
		if (!query.event.event)
			continue;
		query.filter = &takers->filter;
		summary_deinit(&takers->summary);
		scan_deinit(&takers->scan);
		TRY(summarize(analysis, &query, NULL, &takers->scan, &takers->summary));
		TRY(summary_hot_path(&takers->summary, analysis, &takers->path));
		if (takers->summary.total > 0)
			takers->view = units[i] == UNIT_HEAP_BYTES ? SHOWS_BLOCKS : SHOWS_PAGES;
	}
	return NULL;
}

static struct error *tell_takers(struct analysis *analysis, const struct takers *takers)
{
	struct label bytes = format_size((uint64_t)(takers->path.share * takers->summary.total));

	if (takers->view == SHOWS_SIZES)
		return add_sentence(analysis, "Which code took it was not measured; that needs "
					      "root and --memory (key R).");
	if (!*takers->path.function)
		return add_sentence(analysis, "The samples do not tell which code took it.");
	if (takers->view == SHOWS_BLOCKS)
		return add_sentence(analysis, "About %s were allocated%s, and not freed.",
				    bytes.text, describe_hot_path(&takers->path).text);
	return add_sentence(analysis,
			    "About %s were first touched%s. In a shared heap, other code may hold "
			    "them; --heap tells.",
			    bytes.text, describe_hot_path(&takers->path).text);
}

static struct draft draft_of(enum finding_kind kind, const struct comm *comm,
			     const struct takers *takers, struct time_range range)
{
	const char *name = program_name(comm)->text;
	int32_t pid = comm->thread->process->pid;

	return (struct draft){ .kind = kind,
			       .range = range,
			       .pid = pid,
			       .comm = name,
			       .symbol = takers->path.function,
			       .evidence = { .view = takers->view,
					     .range = range,
					     .pid = pid,
					     .process = (char *)name } };
}

static struct error *add_growth(struct analysis *analysis, const struct comm *comm,
				struct growth growth)
{
	AUTO(takers_deinit) struct takers takers = {};
	double seconds = to_seconds(time_range_length(growth.range));

	TRY(find_takers(&takers, analysis, comm->thread->process->pid, growth.range));

	struct draft draft = draft_of(FINDING_MEMORY, comm, &takers, growth.range);

	/* It counts as one thread in trouble for that time, and a little more if it is larger. */
	draft.weight = WEIGHT_OF_TROUBLE * MIN(seconds, STEADY_SECONDS) *
		       (1 + (double)(growth.after - growth.before) / GIB);
	TRY(add_finding(analysis, &draft));
	TRY(add_sentence(analysis, "%s (pid %d) grew from %s to %s of resident memory.", draft.comm,
			 draft.pid, format_size(growth.before).text,
			 format_size(growth.after).text));
	return tell_takers(analysis, &takers);
}

struct kill {
	const struct comm *comm;
	uint64_t time;
};

typedef VECTOR(struct kill) kill_vector;

static struct error *note_kill(void *kills, const struct scanned *scanned)
{
	return vector_push((kill_vector *)kills,
			   (struct kill){ scanned->context->comm, scanned->time });
}

static struct error *add_kill(struct analysis *analysis, const struct kill *kill,
			      const struct table *all, size_t kills)
{
	const struct process *process = kill->comm->thread->process;
	uint32_t number = table_find(all, &process);
	const struct sizes *sizes = number == TABLE_ABSENT ? NULL : table_at(all, number);
	struct time_range before = { analysis->surroundings.from, kill->time };
	AUTO(takers_deinit) struct takers takers = {};
	uint64_t largest = 0;

	for (size_t i = 0; sizes && i <= PARTS; i++)
		largest = MAX(largest, sizes->at[i]);
	TRY(find_takers(&takers, analysis, process->pid, before));

	struct draft draft = draft_of(FINDING_OOM, kill->comm, &takers, before);

	draft.range = (struct time_range){ kill->time, kill->time };
	draft.weight = WEIGHT_OF_KILL;
	TRY(add_finding(analysis, &draft));
	TRY(add_sentence(analysis, "The OOM killer ended %s (pid %d)%s%s.", draft.comm, draft.pid,
			 largest ? ", which had reached " : "",
			 largest ? format_size(largest).text : ""));
	TRY(tell_takers(analysis, &takers));
	return kills > MAX_KILLS
		       ? add_sentence(analysis, "It is one of %s kills.", format_count(kills).text)
		       : NULL;
}

static struct error *find_kills(struct analysis *analysis, struct scan *scan, kill_vector *kills)
{
	AUTO_VECTOR event_choices events = {};
	struct query query = analysis->query;

	TRY(events_of_sessions(query.sessions, query.session_count, &events));
	vector_for_each(event, &events)
		query.event = event_is_of_oom_kills(event->event) ? *event : query.event;
	return query.event.event ? analysis_scan(analysis, scan, &query, note_kill, kills) : NULL;
}

static bool was_killed(const kill_vector *kills, const struct process *process)
{
	vector_for_each(kill, kills)
		if (kill->comm->thread->process == process)
			return true;
	return false;
}

struct error *find_growth(struct analysis *analysis)
{
	AUTO(table_deinit) struct table all = TABLE_OF(struct sizes, const struct process *);
	AUTO(scan_deinit) struct scan scan = {};
	AUTO_VECTOR kill_vector kills = {};

	TRY(read_sizes(analysis, &all));
	TRY(find_kills(analysis, &scan, &kills));
	for (size_t i = 0; i < MIN(kills.count, MAX_KILLS); i++)
		TRY(add_kill(analysis, &kills.items[i], &all, kills.count));
	for (uint32_t i = 0; i < all.count; i++) {
		const struct sizes *sizes = table_at(&all, i);
		struct growth growth = growth_of(sizes, analysis->query.range);

		if (time_range_length(growth.range) && !was_killed(&kills, sizes->process) &&
		    !is_of_ptop(sizes->comm))
			TRY(add_growth(analysis, sizes->comm, growth));
	}
	return NULL;
}
