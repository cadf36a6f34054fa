#include "symbols_fixture.h"

#include "testing.h"

void symbols_fixture_init(struct symbols_fixture *fixture, struct binaries_config config)
{
	*fixture = (struct symbols_fixture){};
	assert_ok(workers_new(&fixture->workers));
	config.strings = &fixture->strings;
	config.workers = fixture->workers;
	config.recording = &fixture->recording;
	if (!config.host.proc)
		config.host = THIS_HOST;
	assert_ok(binaries_new(&config, &fixture->binaries));
}

void symbols_fixture_deinit(struct symbols_fixture *fixture)
{
	while (fixture->used_count)
		binary_unuse(fixture->used[--fixture->used_count]);
	workers_free(fixture->workers);
	assert_ok(binaries_take_error(fixture->binaries));
	assert_int_equal(binaries_bytes(fixture->binaries), 0);
	binaries_free(fixture->binaries);
	assert_int_equal(fixture->strings.count, 0);
	string_pool_deinit(&fixture->strings);
}

struct binary *symbols_use(struct symbols_fixture *fixture, struct binary_identity identity,
			   struct mapped_by where)
{
	struct binary *binary;

	assert_true(fixture->used_count < ARRAY_SIZE(fixture->used));
	assert_ok(binaries_get(fixture->binaries, &identity, &binary));
	binary_use(binary, &where);
	binary_release(binary);
	return fixture->used[fixture->used_count++] = binary;
}

const struct function *symbols_function(struct symbols_fixture *fixture, struct binary *binary,
					uint64_t offset, uint32_t version, bool is_return)
{
	const struct function *function;

	do
		assert_ok(binary_function_at(binary, offset, version, is_return, &function));
	while (workers_wait(fixture->workers, true));
	return function;
}

const char *symbols_name(struct symbols_fixture *fixture, struct binary *binary, uint64_t offset)
{
	return symbols_function(fixture, binary, offset, 0, false)->name->text;
}
