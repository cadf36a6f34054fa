/*
 * A query that keeps itself current. Say what is asked, step while it is busy, and read the answer.
 * It works out what to redo by comparing the new question with the old.
 *
 * When the question changes, the parts of the answer that no longer fit it go at once, and come
 * back step by step: the rows, the timeline, the totals or calls, then the baseline. New samples
 * and late names change nothing until standing_refresh(), and the old answer then stays until the
 * new one is whole. Pointers into the answer last until its serial changes, which any of the calls
 * may do.
 *
 * After a failure the answer is valid, though it may be old or empty, and the query rests until the
 * next change or refresh.
 */
#pragma once

#include "query/profile.h"
#include "query/timeline.h"
#include "query/window.h"

#define MAX_QUESTION_TEXT 256

/* Each includes those before it. */
enum detail { DETAIL_SELF, DETAIL_TOTALS, DETAIL_CALLS };

struct question {
	struct event_choice event;
	const struct filter *filter;
	uint32_t keys;
	bool inlines, ends_in_calls;
	enum detail detail;
	/*
	 * Unless it is frozen, its range is ignored: it follows the history, and the answer tells.
	 */
	struct window window;

	/*
	 * Unless it is empty, this is kept from eviction; and if it @compares, it gets a profile.
	 * If it is empty, the window's slow calls are compared with its other calls.
	 */
	struct time_range baseline;
	bool compares;

	/* These narrow the timeline alone, as the fields of struct query do. The text may be "". */
	char text[MAX_QUESTION_TEXT];
	uint32_t text_keys;
	bool text_in_callers;
};

struct answer {
	uint64_t serial;
	struct time_range range; /* of the window */
	struct profile profile, baseline;
	struct timeline timeline;
};

struct standing_query;

/* It asks about all the workspace's sessions, which may change only after standing_reset(). */
MUST_CHECK struct error *standing_new(struct workspace *workspace,
				      struct standing_query **standing);
/* Forgets the question and the answer, and lets go of the sessions. */
void standing_reset(struct standing_query *standing);
/* Accepts NULL. */
void standing_free(struct standing_query *standing);
const struct answer *standing_answer(const struct standing_query *standing);

/* Copies the question. Asking the same again costs nothing. */
MUST_CHECK struct error *standing_ask(struct standing_query *standing,
				      const struct question *question);
/*
 * When a refresh is due, by clock_now(), or UINT64_MAX. That is once the history has grown into the
 * next multiple of @interval or names have changed, and after a rest that keeps refreshing cheap.
 * Names are taken at once if the profile lacks some, or if they are @awaited elsewhere.
 */
uint64_t standing_refresh_time(const struct standing_query *standing, uint64_t interval,
			       bool awaited);
/* Begins to take in the samples and names that have come. Does nothing while it is busy. */
MUST_CHECK struct error *standing_refresh(struct standing_query *standing);

bool standing_is_busy(const struct standing_query *standing);
/* Whether the profiles and the timeline fit the question, though a refresh may be under way. */
bool standing_has_answer(const struct standing_query *standing);
bool standing_has_timeline(const struct standing_query *standing);
/* Works until about @deadline, by clock_now(). */
MUST_CHECK struct error *standing_step(struct standing_query *standing, uint64_t deadline);
