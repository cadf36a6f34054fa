/* The advice to the allocator must take no room from a process whose memory is limited. */
#include "testing.h"

#include <sys/resource.h>

#include "cli/allocator.h"

static void assert_steps_are_refused_under(int resource)
{
	struct rlimit before, limited;

	assert_int_equal(getrlimit(resource, &before), 0);
	limited = (struct rlimit){ MIN(before.rlim_cur, (rlim_t)1 << 60), before.rlim_max };
	assert_int_equal(setrlimit(resource, &limited), 0);
	assert_null(grow_heap_in_large_steps());
	assert_int_equal(setrlimit(resource, &before), 0);
}

static void the_heap_grows_in_large_steps_only_without_limits(UNUSED void **state)
{
	const struct rlimit none = { RLIM_INFINITY, RLIM_INFINITY };

	assert_steps_are_refused_under(RLIMIT_DATA);
	assert_steps_are_refused_under(RLIMIT_AS);
	need(!setrlimit(RLIMIT_DATA, &none) && !setrlimit(RLIMIT_AS, &none), "unlimited memory");
	assert_non_null(grow_heap_in_large_steps());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_heap_grows_in_large_steps_only_without_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
