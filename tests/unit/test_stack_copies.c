/* How the budget for stack copies is shared out. */
#include "testing.h"

#include "session/stack_copies.h"

static void the_first_get_all_and_the_budget_holds(UNUSED void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 200; round++) {
		double left = COPY_BUDGET, spent = 0;
		uint32_t last = FULL_SHARE;

		for (int process = 0; process < 20; process++) {
			struct demand demand = { .rate = (double)(1 + random_below(&seed, 2000)),
						 .size = (double)(1 + random_below(&seed, 32768)) };
			uint32_t share = share_of_budget(&demand, &left);

			assert_true(last == FULL_SHARE || !share);
			spent += demand.rate * demand.size * share / FULL_SHARE;
			last = share;
		}
		assert_true(spent <= COPY_BUDGET);
		assert_true(last == FULL_SHARE || spent > 0.99 * COPY_BUDGET);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		the_first_get_all_and_the_budget_holds) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
