/* What the files that look for findings share. */
#pragma once

#include "base/text.h"
#include "query/scan.h"
#include "source/operations.h"
#include "why/findings.h"
#include "why/series.h"

/* What is out of the usual counts so much more than steady work, which a machine is there for. */
#define WEIGHT_OF_TROUBLE 4
/* What goes on and on weighs as if it had lasted no longer, or it would hide any incident of a
 * night. */
#define STEADY_SECONDS 120.0
#define CHANGE_SECONDS 600.0

struct known_frame {
	const char
		*name; /* It is "" unless the function has a name. Equal names have one address. */
	const struct binary *binary;
	bool is_script, is_of_program;
};

/* In a stack that has frames of a runtime, its machine code is not the program's own. */
static inline bool is_own_function(struct known_frame frame, bool stack_has_script)
{
	return *frame.name && frame.is_of_program && frame.is_script == stack_has_script;
}

struct analysis {
	struct findings *findings;
	const struct progress_callback *progress;
	struct filter tasks; /* This borrows the query's choice of tasks, and has nothing else. */
	struct query query;  /* It has that filter, and the range that is asked about. */
	struct time_range surroundings;
	/* If the sessions hold sums, each of those stands for about so long a time. Otherwise it is
	 * 0. */
	uint64_t sum_length;

	struct map
		known_frames; /* By stacks and frame, it has one more than a place in the next. */
	VECTOR(struct known_frame) frames;
	uint32_t frames_read;
};

void analysis_deinit(struct analysis *analysis);
/* Tells whether its one session is an archive, of which other parts can be loaded. */
bool analysis_can_load(const struct analysis *analysis);
/* Loads a part of the archive beside the session. It needs analysis_unload() even when it fails. */
MUST_CHECK struct error *analysis_load(struct analysis *analysis, const struct source_view *view,
				       struct session **session);
/* Accepts NULL. */
void analysis_unload(struct analysis *analysis, struct session *session);
/* Tells of the innermost frame of @stack. */
MUST_CHECK struct error *analysis_frame(struct analysis *analysis, const struct stacks *stacks,
					uint32_t stack, struct known_frame *known);

/* Gives a query for @range of the first event in that unit. Its event is NULL if there is none. */
MUST_CHECK struct error *analysis_query(const struct analysis *analysis, enum event_unit unit,
					struct time_range range, struct query *query);
/* The same for the event that stands for CPU time. */
MUST_CHECK struct error *analysis_cpu_query(const struct analysis *analysis,
					    struct time_range range, struct query *query);
/* Runs through the query's samples, and notes whether names were missing. */
MUST_CHECK struct error *analysis_scan(struct analysis *analysis, struct scan *scan,
				       const struct query *query, scan_visitor *visit,
				       void *context);

/* A finding while it is made. Its texts are borrowed, and may be NULL. */
struct draft {
	enum finding_kind kind;
	double weight;
	struct time_range range;
	int32_t pid;
	const char *comm, *symbol, *resource;
	struct evidence evidence;
	bool is_episode;
};

MUST_CHECK struct error *add_finding(struct analysis *analysis, const struct draft *draft);
/* Adds a sentence to the finding that was added last. */
#define add_sentence(analysis, ...)                                                                \
	text_vector_note(&vector_last(&(analysis)->findings->list)->sentences, __VA_ARGS__)

/* These give a function or a resource for a sentence. A very long one is shortened, with a mark. */
struct sentence brief_function(const char *name);
struct sentence brief_resource(const char *name);

/* Puts the weightiest first. */
void findings_sort(struct findings *findings);

/* This comes first. A finding that it has come to doubt is left with no weight. */
MUST_CHECK struct error *find_uses_of_time(struct analysis *analysis,
					   struct time_range surroundings);
/* Each adds the findings of some kinds. */
MUST_CHECK struct error *find_cpu_use(struct analysis *analysis);
MUST_CHECK struct error *find_stalls(struct analysis *analysis);
MUST_CHECK struct error *find_growth(struct analysis *analysis);
MUST_CHECK struct error *note_unmeasured(struct analysis *analysis);

/* Processes are told apart by this name, so that a pool of workers or a recurring job is one. */
const struct string *program_name(const struct comm *comm);
/* ptop's own work and waits are no finding. */
bool is_of_ptop(const struct comm *comm);
