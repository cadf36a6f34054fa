/* The tables are those that each version made for one function, whose lines dis has listed. */
#include "testing.h"

#include "bpf/kernel_fields.h"
#include "runtime/python/code.h"

static uint32_t line_in(const uint8_t *table, size_t size, unsigned minor, uint32_t offset)
{
	return python_line_at(cursor_over(table, size, false), minor, 1, offset);
}

static void assert_lines(const uint8_t *table, size_t size, unsigned minor, const uint32_t *starts)
{
	static const uint32_t lines[] = { 2, 3, 304, 305, 304 };

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		assert_int_equal(line_in(table, size, minor, starts[i]), lines[i]);
		if (i)
			assert_int_equal(line_in(table, size, minor, starts[i] - 2), lines[i - 1]);
	}
}

static void each_format_of_line_table(UNUSED void **state)
{
	static const uint8_t of_3_9[] = { 0, 1, 8, 1, 10, 127, 0, 127, 0, 47, 2, 1, 2, 255 };
	static const uint8_t of_3_10[] = { 8, 1, 10, 1, 0, 127, 0, 127, 2, 47, 2, 1, 4, 255 };
	static const uint8_t of_3_11[] = { 128, 0,  216, 13, 14,  240, 0, 1,   5,  13,	240, 0,	  1,
					   5,	13, 136, 1,  221, 8,   9, 136, 33, 137, 4,   140, 4,
					   136, 4,  136, 4,  240, 90,  9, 0,   13, 14,	216, 8,	  9,
					   241, 3,  1,	 13, 10,  240, 0, 1,   5,  11 };

	assert_lines(of_3_9, sizeof(of_3_9), 9, (uint32_t[]){ 0, 8, 18, 20, 22 });
	assert_lines(of_3_10, sizeof(of_3_10), 10, (uint32_t[]){ 0, 8, 18, 20, 22 });
	assert_lines(of_3_11, sizeof(of_3_11), 11, (uint32_t[]){ 2, 10, 42, 44, 46 });
	assert_int_equal(line_in(of_3_10, sizeof(of_3_10), 10, 1000), 0);
	assert_int_equal(line_in(of_3_11, sizeof(of_3_11), 11, 1000), 0);
}

static void assert_text(const void *characters, size_t size, uint8_t width, const char *expected)
{
	AUTO_BUFFER struct buffer text = {};

	python_text_decode(&text, cursor_over(characters, size, false), width);
	assert_string_equal(text.data, expected);
}

static void texts_of_each_width_become_utf_8(UNUSED void **state)
{
	assert_text("gr\xf6\0", 4, 1, "grö?");
	assert_text((uint16_t[]){ 0x4ef7, 0xdce9 }, 4, 2, "价\xe9");
	assert_text((uint32_t[]){ 0x1d465, 0x110000 }, 8, 4, "𝑥?");
}

static void kernels_that_can_deadlock_are_known(UNUSED void **state)
{
	assert_false(kernel_reads_users_safely("5.15.0-91-generic", "#101-Ubuntu"));
	assert_false(kernel_reads_users_safely("6.3.12", "#1"));
	assert_false(kernel_reads_users_safely("6.1.0-10-amd64", "#1 SMP Debian 6.1.38-1"));
	assert_true(kernel_reads_users_safely("6.1.0-40-arm64", "#1 SMP Debian 6.1.153-1"));
	assert_true(kernel_reads_users_safely("6.4.0", "#1"));
	assert_true(kernel_reads_users_safely("7.0", "#1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_format_of_line_table),
		cmocka_unit_test(texts_of_each_width_become_utf_8),
		cmocka_unit_test(kernels_that_can_deadlock_are_known),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
