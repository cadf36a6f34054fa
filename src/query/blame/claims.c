#include "query/blame/claims.h"

/* Where a claim begins or ends. */
struct edge {
	uint64_t time;
	const struct claim *claim;
	bool is_start;
};

typedef VECTOR(struct edge) edge_vector;

static int compare_questions(const struct claim *a, const struct claim *b)
{
	const uint64_t left[] = { a->track.kind, a->track.key,	  (uint32_t)a->track.except_tid,
				  a->track.rest, a->charge.chain, a->is_by_chance };
	const uint64_t right[] = { b->track.kind, b->track.key,	   (uint32_t)b->track.except_tid,
				   b->track.rest, b->charge.chain, b->is_by_chance };

	for (size_t i = 0; i < ARRAY_SIZE(left); i++)
		if (left[i] != right[i])
			return COMPARE(left[i], right[i]);
	return 0;
}

static int by_question_and_time(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;
	int order = compare_questions(a, b);

	return order ? order : COMPARE(a->charge.times.from, b->charge.times.from);
}

static int by_time(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->is_start, b->is_start);
}

/* Appends claims that do not overlap, and that come to the same at each moment. */
static struct error *add_up(const struct claim *claims, size_t count, claim_vector *sums)
{
	AUTO_VECTOR edge_vector edges = {};
	struct claim sum = {};
	size_t open = 0;
	double rate = 0;

	for (const struct claim *claim = claims; claim < claims + count; claim++) {
		TRY(vector_push(&edges, (struct edge){ claim->charge.times.from, claim, true }));
		TRY(vector_push(&edges, (struct edge){ claim->charge.times.to, claim, false }));
	}
	vector_sort(&edges, by_time);
	vector_for_each(edge, &edges) {
		const struct charge *charge = &edge->claim->charge;
		double own_rate = charge->amount / (double)time_range_length(charge->times);

		sum.charge.times.to = edge->time;
		sum.charge.amount = rate * (double)time_range_length(sum.charge.times);
		if (open && sum.charge.amount > 0)
			TRY(vector_push(sums, sum));
		if (edge->is_start && (!open || edge->claim->deadline > sum.deadline))
			sum = *edge->claim;
		sum.charge.times.from = edge->time;
		open = edge->is_start ? open + 1 : open - 1;
		rate = open ? rate + (edge->is_start ? own_rate : -own_rate) : 0;
	}
	return NULL;
}

struct error *claims_visit(claim_vector *claims, claims_visitor *visit, void *context)
{
	AUTO_VECTOR claim_vector all = TAKE_OR(*claims, (claim_vector){});
	AUTO_VECTOR claim_vector sums = {};

	vector_sort(&all, by_question_and_time);
	for (size_t first = 0, end = 0; first < all.count; first = end) {
		while (end < all.count && !compare_questions(&all.items[first], &all.items[end]))
			end++;
		/* Each of these is about one moment, somewhere in its time. */
		if (all.items[first].is_by_chance) {
			TRY(visit(context, &(claim_vector){ .items = &all.items[first],
							    .count = end - first }));
			continue;
		}
		sums.count = 0;
		TRY(add_up(&all.items[first], end - first, &sums));
		if (sums.count)
			TRY(visit(context, &sums));
	}
	return NULL;
}

void claims_thin(claim_vector *claims, size_t limit)
{
	double total = 0, owed = 0;
	size_t kept = 0, last_small = 0;

	if (claims->count <= limit)
		return;
	vector_for_each(claim, claims)
		total += claim->charge.amount;

	double share = total / (double)limit;

	/* A small one is kept whenever those before it have come to a share, give or take half. */
	vector_for_each(claim, claims) {
		if (claim->charge.amount < share) {
			owed += claim->charge.amount;
			if (owed < share / 2)
				continue;
			claim->charge.amount = share;
			owed -= share;
			last_small = kept;
		}
		claims->items[kept++] = *claim;
	}
	claims->count = kept;
	claims->items[last_small].charge.amount += owed;
}
