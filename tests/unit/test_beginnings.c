/* Where a change begins, in made-up programs whose truth is known. */
#include "testing.h"

#include <math.h>

#include "query/diff.h"
#include "synthetic.h"

#define PID 7
#define FUNCTION_ROOM 256
#define MOST_FUNCTIONS (LIBRARY_SIZE / FUNCTION_ROOM)
#define DEEPEST 16
#define SIDE_LENGTH (10 * SECOND)
#define PERIOD (100 * MICROSECOND)

/* A stack from its outermost function, and its samples on each side. */
struct stack_story {
	const char *stack;
	unsigned samples[SIDES];
};

struct scenario {
	const struct stack_story *stacks; /* ends with zeroes */
	/* It is always busy, so the samples after are scaled to as many as there were before. */
	bool is_saturated;
	const char *edited; /* the function whose code is larger after, or NULL */
	uint64_t seed;	    /* of sampling noise; 0 for none */
};

#define STACKS(...) ((const struct stack_story[]){ __VA_ARGS__, {} })

/* Each side is a build of its own, in the slot of its number. */
struct play {
	struct synthetic *synthetic;
	const struct scenario *scenario;
	struct label names[MOST_FUNCTIONS];
	size_t count;
	uint64_t seed;
};

static void name_function(const struct play *play, enum side side, size_t number)
{
	struct thread *thread = machine_find_thread(&play->synthetic->session->machine, PID);
	struct vma span = space_vma_or_hole(&thread->process->space, slot_address(side));
	const char *name = play->names[number].text, *edited = play->scenario->edited;
	bool is_edited = side == AFTER && edited && !strcmp(name, edited);
	struct saved_name saved = { .start = number * FUNCTION_ROOM,
				    .size = is_edited ? FUNCTION_ROOM : FUNCTION_ROOM / 2,
				    .name = (char *)name };

	assert_ok(binary_add_saved_name(span.mapping->binary, &saved));
}

static uint64_t offset_of_function(struct play *play, struct label name)
{
	size_t number = 0;

	while (number < play->count && strcmp(play->names[number].text, name.text) != 0)
		number++;
	if (number == play->count) {
		assert_true(play->count < MOST_FUNCTIONS);
		play->names[play->count++] = name;
		name_function(play, BEFORE, number);
		name_function(play, AFTER, number);
	}
	return number * FUNCTION_ROOM + 8;
}

/* Many unlikely trials have nearly the spread of a Poisson process. */
static unsigned with_noise(struct play *play, double expected)
{
	enum { TRIALS = 16 };
	unsigned count = 0;

	if (!play->seed)
		return (unsigned)lround(expected);
	for (long i = 0; i < lround(expected * TRIALS); i++)
		count += random_below(&play->seed, TRIALS) == 0;
	return count;
}

static void run_stack(struct play *play, enum side side, const char *stack, double samples)
{
	uint64_t addresses[DEEPEST];
	size_t first = DEEPEST;

	for (const char *at = stack; *at; at += strspn(at, " ")) {
		int length = (int)strcspn(at, " ");

		assert_true(first > 0);
		addresses[--first] = slot_address(side) +
				     offset_of_function(play, format_label("%.*s", length, at));
		at += length;
	}
	for (unsigned left = with_noise(play, samples); left; left--)
		synthetic_sample(play->synthetic, PID, PID, PERIOD, addresses + first,
				 DEEPEST - first);
}

static void run_scenario(struct synthetic *synthetic, const struct scenario *scenario)
{
	struct play play = { .synthetic = synthetic, .scenario = scenario, .seed = scenario->seed };
	double sums[SIDES] = {};

	synthetic_process(synthetic, PID, "shop", SIDES);
	for (const struct stack_story *story = scenario->stacks; story->stack; story++)
		for (enum side side = 0; side < SIDES; side++)
			sums[side] += story->samples[side];
	for (enum side side = 0; side < SIDES; side++) {
		double scale = scenario->is_saturated ? sums[BEFORE] / sums[side] : 1;

		for (const struct stack_story *story = scenario->stacks; story->stack; story++)
			run_stack(&play, side, story->stack, story->samples[side] * scale);
		synthetic->time += SIDE_LENGTH;
	}
	synthetic_seal(synthetic);
}

/* "header grew, old gone" */
static struct sentence beginnings_in(const struct scenario *scenario, enum ranking ranking)
{
	struct synthetic *synthetic = synthetic_new();
	struct profile profiles[SIDES];
	struct sentence found = {};
	struct diff diff;

	run_scenario(synthetic, scenario);
	for (enum side side = 0; side < SIDES; side++) {
		struct time_range range = { side * SIDE_LENGTH, (side + 1) * SIDE_LENGTH };
		struct query query = synthetic_query(synthetic, KEY_BIT(SORT_SYM), range);

		query.by_name = true;
		assert_ok(profile_init_complete(&profiles[side], &query, true));
	}
	assert_ok(diff_init_totals(&diff, &profiles[BEFORE], &profiles[AFTER], ranking));
	assert_true(diff.has_cpus);
	for (size_t i = 0; i < diff.beginnings; i++) {
		const struct change *change = &diff.changes.items[i];

		found = format_sentence(
			"%.1000s%s%s %s", found.text, i ? ", " : "",
			row_label(change_profile(&diff, change), change_row(change))->symbol->text,
			beginning_kind_name(change->begins));
	}
	diff_deinit(&diff);
	for (enum side side = 0; side < SIDES; side++)
		profile_deinit(&profiles[side]);
	synthetic_free(synthetic);
	return found;
}

/* The answer must not depend on whether the CPU had time to spare, nor on noise. */
static void assert_edit_begins(const char *edited, const struct stack_story *stacks,
			       const char *expected)
{
	for (uint64_t seed = 0; seed < 4; seed++) {
		struct scenario scenario = { .stacks = stacks, .edited = edited, .seed = seed };

		assert_string_equal(beginnings_in(&scenario, RANK_BY_SHIFT).text, expected);
		scenario.is_saturated = true;
		assert_string_equal(beginnings_in(&scenario, RANK_BY_SHIFT).text, expected);
	}
}

static void assert_begins(const struct stack_story *stacks, const char *expected)
{
	assert_edit_begins(NULL, stacks, expected);
}

static void a_function_that_is_slower_in_itself(UNUSED void **state)
{
	assert_begins(STACKS({ "main serve handle parse", { 500, 2000 } },
			     { "main serve handle render", { 900, 900 } },
			     { "main serve accept", { 400, 400 } }),
		      "parse grew");
}

static void a_function_that_is_slower_for_all_its_callers(UNUSED void **state)
{
	assert_begins(STACKS({ "main read hash", { 300, 900 } },
			     { "main write hash", { 200, 600 } }, { "main read", { 600, 600 } },
			     { "main write", { 500, 500 } }, { "main idle", { 500, 500 } }),
		      "hash grew");
}

static void a_caller_that_calls_a_shared_function_more(UNUSED void **state)
{
	assert_begins(STACKS({ "main header join __memset", { 40, 2400 } },
			     { "main header join copy", { 20, 1200 } },
			     { "main footer join __memset", { 400, 400 } },
			     { "main footer join copy", { 200, 200 } },
			     { "main sign", { 1500, 1500 } }),
		      "header grew");
}

static void the_only_caller_of_a_function_that_kept_its_proportions(UNUSED void **state)
{
	assert_begins(STACKS({ "main page query encode", { 300, 1500 } },
			     { "main page query send __write", { 200, 1000 } },
			     { "main page render", { 800, 800 } }, { "main log", { 600, 600 } },
			     { "main accept", { 400, 400 } }),
		      "page grew");
}

static void the_size_of_the_code_decides_what_samples_cannot(UNUSED void **state)
{
	const struct stack_story *stacks =
		STACKS({ "main page lookup", { 400, 2000 } }, { "main page render", { 900, 900 } },
		       { "main log", { 600, 600 } });

	assert_edit_begins("page", stacks, "page grew");
	assert_edit_begins("lookup", stacks, "lookup grew");
}

static void a_dispatcher_does_not_pass_the_blame_to_its_caller(UNUSED void **state)
{
	assert_begins(STACKS({ "main timers run expire", { 400, 2000 } },
			     { "main sockets run receive", { 900, 900 } },
			     { "main log", { 600, 600 } }),
		      "expire grew");
}

static void a_handler_that_allocates_leads_the_collector(UNUSED void **state)
{
	assert_begins(
		STACKS({ "runtime.goexit net/http.serve main.cart", { 100, 104 } },
		       { "runtime.goexit net/http.serve main.cart runtime.mallocgc", { 60, 900 } },
		       { "runtime.goexit net/http.serve main.search", { 500, 500 } },
		       { "runtime.goexit net/http.serve main.search runtime.mallocgc",
			 { 90, 100 } },
		       { "runtime.goexit net/http.serve syscall.Write", { 900, 900 } },
		       { "runtime.goexit net/http.serve syscall.Read", { 500, 500 } },
		       { "runtime.goexit runtime.gcDrain", { 60, 900 } },
		       { "runtime.goexit runtime.gcDrain runtime.scanobject", { 120, 1800 } }),
		"main.cart grew, runtime.gcDrain grew");
}

static void a_new_function_and_not_what_it_calls(UNUSED void **state)
{
	assert_begins(STACKS({ "main handle validate check compare", { 0, 700 } },
			     { "main handle validate check hash", { 0, 500 } },
			     { "main handle hash", { 800, 800 } }, { "main log", { 900, 900 } }),
		      "validate new");
}

static void functions_that_shrank_or_are_gone(UNUSED void **state)
{
	assert_begins(STACKS({ "main handle sort", { 3000, 500 } },
			     { "main handle audit format", { 600, 0 } },
			     { "main handle render", { 500, 500 } }, { "main log", { 400, 400 } },
			     { "main accept", { 300, 300 } }),
		      "sort shrank, audit gone");
}

static void two_changes_are_both_found(UNUSED void **state)
{
	assert_begins(STACKS({ "main handle parse", { 400, 3000 } },
			     { "main flush pack deflate", { 300, 1200 } },
			     { "main backup deflate", { 500, 500 } },
			     { "main handle render", { 1200, 1200 } },
			     { "main flush sync", { 600, 600 } }),
		      "parse grew, pack grew");
}

static void a_change_under_recursion(UNUSED void **state)
{
	assert_begins(STACKS({ "main walk", { 200, 200 } },
			     { "main walk visit walk", { 400, 400 } },
			     { "main walk visit walk visit", { 300, 300 } },
			     { "main walk visit walk visit score", { 100, 700 } },
			     { "main walk visit walk visit walk visit score", { 200, 1400 } },
			     { "main load", { 800, 800 } }),
		      "score grew");
	assert_begins(STACKS({ "main solve fib fib", { 200, 800 } },
			     { "main solve fib fib fib fib", { 400, 1600 } },
			     { "main solve print", { 500, 500 } }, { "main load", { 800, 800 } }),
		      "fib grew");
}

static void more_load_begins_nowhere(UNUSED void **state)
{
	assert_begins(STACKS({ "main handle parse", { 500, 1500 } },
			     { "main handle render", { 900, 2700 } },
			     { "main accept __poll", { 400, 1200 } }),
		      "");
}

static void a_change_is_found_under_more_load(UNUSED void **state)
{
	assert_begins(STACKS({ "main handle parse", { 300, 2400 } },
			     { "main handle render", { 900, 1800 } }, { "main log", { 300, 600 } },
			     { "main accept __poll", { 400, 800 } }),
		      "parse grew");
}

static void what_keeps_its_cost_has_not_shrunk(UNUSED void **state)
{
	struct scenario scenario = {
		.stacks = STACKS({ "serve parse", { 300, 900 } }, { "serve render", { 300, 900 } },
				 { "serve send", { 300, 900 } }, { "backup", { 900, 900 } })
	};

	assert_string_equal(beginnings_in(&scenario, RANK_BY_SHIFT).text, "");
}

/* Threads that always wait are as saturated as a busy CPU, and main only sleeps. */
static void a_steady_thread_beside_saturated_ones(UNUSED void **state)
{
	struct scenario scenario = { .stacks = STACKS({ "work cart query", { 1000, 2200 } },
						      { "work search query", { 1450, 650 } },
						      { "work journal", { 750, 350 } },
						      { "main __sleep", { 800, 800 } }) };

	assert_string_equal(beginnings_in(&scenario, RANK_BY_SHIFT).text, "cart grew");
}

static void a_row_that_falls_has_not_grown(UNUSED void **state)
{
	struct scenario scenario = { .stacks = STACKS({ "start worker leaf", { 8600, 8100 } },
						      { "start worker __fork", { 600, 1000 } },
						      { "main alpha", { 3000, 3040 } },
						      { "main beta", { 7800, 7860 } }) };

	assert_string_equal(beginnings_in(&scenario, RANK_BY_SHIFT).text, "__fork grew");
}

static void a_function_that_has_all_the_time_can_grow_in_itself(UNUSED void **state)
{
	assert_begins(STACKS({ "serve", { 300, 1500 } }, { "serve render", { 900, 900 } },
			     { "serve log", { 600, 600 } }),
		      "serve grew");
}

static void a_larger_change_does_not_hide_one_that_costs_more_too(UNUSED void **state)
{
	struct scenario scenario = {
		.stacks = STACKS({ "main parse", { 500, 9000 } }, { "main pack", { 500, 1000 } },
				 { "main render", { 900, 900 } }, { "main log", { 600, 600 } })
	};

	assert_string_equal(beginnings_in(&scenario, RANK_BY_SHIFT).text, "parse grew, pack grew");
	scenario.is_saturated = true;
	assert_string_equal(beginnings_in(&scenario, RANK_BY_SHIFT).text, "parse grew");
}

static void declines_can_lead(UNUSED void **state)
{
	struct scenario scenario = { .stacks = STACKS({ "main old", { 500, 0 } },
						      { "main young", { 0, 500 } },
						      { "main rest", { 900, 900 } }) };

	assert_string_equal(beginnings_in(&scenario, RANK_BY_GROWTH).text, "young new, old gone");
	assert_string_equal(beginnings_in(&scenario, RANK_BY_DECLINE).text, "old gone, young new");
}

static void noise_begins_nowhere(UNUSED void **state)
{
	enum { LEAVES = 200 };
	struct stack_story stacks[LEAVES + 1] = {};
	struct label texts[LEAVES];

	for (unsigned i = 0; i < LEAVES; i++) {
		unsigned samples = 600 / (i + 1);

		texts[i] = format_label("main a%u b%u c%u", i % 5, i % 17, i % 150);
		stacks[i] = (struct stack_story){ texts[i].text, { samples, samples } };
	}
	for (uint64_t seed = 1; seed <= 20; seed++)
		assert_string_equal(
			beginnings_in(&(struct scenario){ .stacks = stacks, .seed = seed },
				      RANK_BY_SHIFT)
				.text,
			"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_function_that_is_slower_in_itself),
		cmocka_unit_test(a_function_that_is_slower_for_all_its_callers),
		cmocka_unit_test(a_caller_that_calls_a_shared_function_more),
		cmocka_unit_test(the_only_caller_of_a_function_that_kept_its_proportions),
		cmocka_unit_test(the_size_of_the_code_decides_what_samples_cannot),
		cmocka_unit_test(a_dispatcher_does_not_pass_the_blame_to_its_caller),
		cmocka_unit_test(a_handler_that_allocates_leads_the_collector),
		cmocka_unit_test(a_new_function_and_not_what_it_calls),
		cmocka_unit_test(functions_that_shrank_or_are_gone),
		cmocka_unit_test(two_changes_are_both_found),
		cmocka_unit_test(a_change_under_recursion),
		cmocka_unit_test(more_load_begins_nowhere),
		cmocka_unit_test(a_change_is_found_under_more_load),
		cmocka_unit_test(what_keeps_its_cost_has_not_shrunk),
		cmocka_unit_test(a_steady_thread_beside_saturated_ones),
		cmocka_unit_test(a_row_that_falls_has_not_grown),
		cmocka_unit_test(a_function_that_has_all_the_time_can_grow_in_itself),
		cmocka_unit_test(a_larger_change_does_not_hide_one_that_costs_more_too),
		cmocka_unit_test(declines_can_lead),
		cmocka_unit_test(noise_begins_nowhere),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
