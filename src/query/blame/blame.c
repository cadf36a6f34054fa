#include "query/blame/blame.h"

#include "query/blame/walk.h"

#define MAX_ROUNDS 1000
/*
 * The first round follows up to so many waits, and later ones fewer, down to a least number. That
 * bounds the work for a long queue of waiters, and keeps each share within 0.1%.
 */
#define MOST_CLAIMS 200000
#define LEAST_CLAIMS 2000
/* A sum that is off by more than one in so many is wrong, and must not be made to look right. */
#define MOST_ROUNDING_PART 1000000000

/* Finds the waits that are asked about, by a scan of its own. */
struct choice {
	struct walk *walk;
	const struct blamed_waits *blame;
	struct scan scan;
	struct map verdicts; /* By group and stack, it has one more than whether they are wanted. */
	const struct tracked_wait *wait; /* This is the one in hand. */
	uint64_t total;
};

static void choice_deinit(struct choice *choice)
{
	scan_deinit(&choice->scan);
	map_deinit(&choice->verdicts);
}

static bool is_wanted_site(const struct choice *choice, uint32_t group, const struct site *site)
{
	const struct blamed_waits *blame = choice->blame;
	const struct scan *scan = &choice->scan;

	if (!blame->identity)
		return symbol_matches(blame->name, string_text(site->symbol));
	return keys_identity(scan_group(scan, group), scan_label(scan, site->label), blame->keys) ==
	       blame->identity;
}

static struct error *search_stack(struct choice *choice, uint32_t group, uint32_t stack,
				  bool *is_wanted)
{
	struct scan *scan = &choice->scan;
	const struct stacks *stacks = &scan->sources.items->session->history.stacks;
	uint32_t site;

	for (; stack && !*is_wanted; stack = stack_caller(stacks, stack)) {
		TRY(scan_site(scan, scan->sources.items, stack_frame(stacks, stack), &site));
		for (; site != NO_SITE && !*is_wanted; site = scan->sites.items[site].outer) {
			*is_wanted = is_wanted_site(choice, group, &scan->sites.items[site]);
			if (!choice->blame->includes_callees)
				return NULL;
		}
	}
	return NULL;
}

static struct error *judge(struct choice *choice, const struct scanned *scanned, bool *is_wanted)
{
	/* A function may be named that the shown stack leaves out, such as pthread_mutex_lock. */
	uint32_t stacks[] = { scanned->stack,
			      choice->blame->identity ? 0 : scanned->entry->site.native_stack };

	*is_wanted = false;
	for (size_t i = 0; i < ARRAY_SIZE(stacks) && !*is_wanted; i++) {
		uint64_t key = pair_key(scanned->group, stacks[i]);
		uint64_t verdict = map_get(&choice->verdicts, key);

		*is_wanted = verdict > 1;
		if (verdict)
			continue;
		TRY(search_stack(choice, scanned->group, stacks[i], is_wanted));
		TRY(map_set(&choice->verdicts, key, *is_wanted + 1));
	}
	return NULL;
}

static struct error *claim_if_wanted(void *context, const struct scanned *scanned)
{
	struct choice *choice = context;
	struct charge charge = { EMPTY_CHAIN, scanned->entry->times, (double)scanned->period };
	bool is_wanted;

	TRY(judge(choice, scanned, &is_wanted));
	if (!is_wanted || scanned->group_is_hidden)
		return NULL;
	choice->total += scanned->period;
	return vector_push(&choice->walk->on_waits,
			   (struct claim){ .charge = charge,
					   .deadline = UINT64_MAX,
					   .is_by_chance = choice->wait->span->value,
					   .wait = choice->wait });
}

static struct error *scan_part(void *context, const struct entry *entry)
{
	struct choice *choice = context;
	struct scan_source *source = choice->scan.sources.items;

	return scan_entry(&choice->scan, source, entry, &source->volume, claim_if_wanted, choice);
}

static struct error *choose_waits(struct choice *choice, const struct scan *outer,
				  struct scan_source *source)
{
	const struct table *threads = &choice->walk->tracks.tables[TRACK_OF_THREAD];
	struct query query = {
		.sessions = &source->session,
		.session_count = 1,
		.event = { .event = &source->session->recording.events.items[source->event] },
		.range = outer->query.range,
		.filter = &choice->blame->waiters,
		.keys = choice->blame->identity ? choice->blame->keys : KEY_BIT(SORT_SYM),
		.inlines = outer->query.inlines,
		.by_name = outer->query.by_name
	};

	TRY(scan_init(&choice->scan, &query));
	for (uint32_t i = 0; i < threads->count; i++) {
		const struct track *thread = table_at(threads, i);

		vector_for_each(wait, &thread->waits) {
			choice->wait = wait;
			TRY(selection_visit_span(&choice->scan.sources.items->selection, wait->span,
						 scan_part, choice));
		}
	}
	return NULL;
}

static struct error *take_round(struct walk *walk, size_t round)
{
	AUTO_VECTOR claim_vector claims = TAKE_OR(walk->on_waits, (claim_vector){});

	claims_thin(&claims, MAX(MOST_CLAIMS / (round + 1), LEAST_CLAIMS));
	vector_for_each(claim, &claims)
		TRY(follow_wait(walk, claim));
	TRY(claims_visit(&walk->on_locks, follow_lock, walk));
	return claims_visit(&walk->on_tracks, find_activity, walk);
}

static struct error *follow_all(struct walk *walk)
{
	bool is_summed = session_is_summed(walk->tracks.session);

	if (walk->on_waits.count && !is_summed)
		TRY(tracks_add_samples(&walk->tracks, TRACK_OF_THREAD));
	for (size_t round = 0; walk->on_waits.count && round < MAX_ROUNDS && !is_summed; round++)
		TRY(take_round(walk, round));
	vector_for_each(claim, &walk->on_waits)
		TRY(charge_site(&walk->causes, claim->charge, claim->wait->span->site,
				is_summed ? NOTE_SUMMED : NOTE_TOO_LONG));
	return NULL;
}

/* The sum of many doubles can be off by some nanoseconds, which the largest cause makes up for. */
static void make_exact(struct causes *causes, uint64_t total)
{
	uint64_t error = MAX(total, causes->rounded_sum) - MIN(total, causes->rounded_sum);
	struct span *largest = causes->spans.items;

	vector_for_each(span, &causes->spans)
		if (span->value > largest->value)
			largest = span;
	if (largest && error <= total / MOST_ROUNDING_PART + 1 && error < largest->value)
		largest->value += total - causes->rounded_sum;
}

static void walk_deinit(struct walk *walk)
{
	vector_free(&walk->on_waits);
	vector_free(&walk->on_locks);
	vector_free(&walk->on_tracks);
	causes_deinit(&walk->causes);
	tracks_deinit(&walk->tracks);
}

struct error *blame_source(struct scan *scan, struct scan_source *source)
{
	AUTO(walk_deinit)
	struct walk walk = { .time_per_period =
				     source->time_per_cycle > 0 ? source->time_per_cycle : 1 };
	AUTO(choice_deinit)
	struct choice choice = { .walk = &walk, .blame = scan->query.filter->blame };

	TRY(tracks_init(&walk.tracks, source->session, source->event, scan->query.range));
	TRY(causes_init(&walk.causes, source->session, source->event));
	walk.causes.own_code = scan->query.filter->folds_libraries ? &source->own_code : NULL;
	TRY(choose_waits(&choice, scan, source));
	TRY(follow_all(&walk));
	make_exact(&walk.causes, choice.total);
	scan->is_pending |=
		choice.scan.is_pending || walk.causes.lacks_names || source->own_code.is_pending;
	selection_replace(&source->selection, &walk.causes.spans);
	return NULL;
}
