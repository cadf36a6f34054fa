/* How stack copies are kept within their budget. */
#include "testing.h"

#include "capture/internal.h"

#define INTERVAL (100 * MILLISECOND)

static uint32_t stride_after(struct copy_demand *demand, uint64_t bytes_a_second)
{
	demand->bytes = bytes_a_second / (SECOND / INTERVAL);
	return copy_demand_review(demand, INTERVAL);
}

static void the_stride_is_the_smallest_that_fits(UNUSED void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 200; round++) {
		uint64_t rate = 10 * random_below(&seed, 3 * COPY_BUDGET);
		uint64_t stride = stride_after(&(struct copy_demand){}, rate);

		assert_true(rate <= stride * COPY_BUDGET);
		assert_true(rate >= (stride - 1) * COPY_BUDGET);
	}
}

static void a_spike_counts_at_once_and_is_forgotten(UNUSED void **state)
{
	struct copy_demand demand = {};

	assert_int_equal(stride_after(&demand, COPY_BUDGET / 2), 1);
	assert_int_equal(stride_after(&demand, 15 * COPY_BUDGET / 2), 8);
	for (int review = 0; review < 3; review++)
		assert_true(stride_after(&demand, COPY_BUDGET / 2) > 1);
	assert_int_equal(stride_after(&demand, COPY_BUDGET / 2), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_stride_is_the_smallest_that_fits),
		cmocka_unit_test(a_spike_counts_at_once_and_is_forgotten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
