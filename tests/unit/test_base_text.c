/* Text and numbers, as people type them and as they are shown. */
#include "base/build_id.h"
#include "base/clock.h"
#include "base/cpu_set.h"
#include "base/shorten.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/units.h"
#include "testing.h"

static void hostile_text_is_escaped_for_each_format(void **state)
{
	static const struct {
		enum text_style style;
		const char *text, *escaped;
	} cases[] = {
		{ TEXT_PLAIN, "é\033[2J\xff", "é\\x1b[2J\\xff" },
		{ TEXT_PLAIN, "\xc2\x9b", "\\xc2\\x9b" },
		{ TEXT_PLAIN, "\xc0\x80\xed\xa0\x80", "\\xc0\\x80\\xed\\xa0\\x80" },
		{ TEXT_ASCII, "é", "\\xc3\\xa9" },
		{ TEXT_TSV, "a\tb\n\\", "a\\tb\\n\\\\" },
		{ TEXT_JSON, "\"\n\xff", "\\\"\\u000a\\\\xff" },
		{ TEXT_XML, "<a b='&'>", "&lt;a b=&#39;&amp;&#39;&gt;" },
		{ TEXT_FOLDED, "a;b\n", "a:b\\x0a" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_BUFFER struct buffer out = {};

		text_escape(&out, cases[i].text, cases[i].style);
		assert_string_equal(buffer_text(&out), cases[i].escaped);
	}
}

static void people_see_no_symbol_versions(UNUSED void **state)
{
	static const char *const cases[][2] = { { "cfree@GLIBC_2.2.5", "free" },
						{ "clock_nanosleep@@GLIBC_2.17",
						  "clock_nanosleep" },
						{ "free@plt", "free@plt" },
						{ "user@example", "user@example" } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_BUFFER struct buffer out = {};

		symbol_for_reading(&out, cases[i][0]);
		assert_string_equal(buffer_text(&out), cases[i][1]);
	}
}

static void quantities_take_units(void **state)
{
	static const char *const nonsense[] = {
		"", "-1", "1e3", "0x10", "nan", "5 parsecs", "99999999999999999999"
	};
	uint64_t value;
	double share;
	bool on;

	(void)state;
	assert_ok(parse_size("1.5 MiB", &value));
	assert_int_equal(value, 3 * MIB / 2);
	assert_ok(parse_duration("1m30s", &value));
	assert_int_equal(value, 90 * SECOND);
	assert_ok(parse_duration("0.25", &value));
	assert_int_equal(value, 250 * MILLISECOND);
	assert_ok(parse_count("4k", 1, 4000, &value));
	assert_int_equal(value, 4000);
	assert_fails(parse_count("4001", 1, 4000, &value), "from 1 to 4000");
	assert_fails(parse_count("1.5", 1, 4000, &value), "whole number");
	assert_ok(parse_percent("12.5%", 100, &share));
	assert_true(share == 12.5);
	assert_ok(parse_switch("Yes", &on));
	assert_true(on);
	for (size_t i = 0; i < ARRAY_SIZE(nonsense); i++) {
		assert_fails(parse_size(nonsense[i], &value), "not a size");
		assert_fails(parse_duration(nonsense[i], &value), "not a duration");
		assert_fails(parse_percent(nonsense[i], 100, &share), "not a percentage");
	}
}

static void numbers_are_formatted_for_people(void **state)
{
	(void)state;
	assert_string_equal(format_count(1234567).text, "1,234,567");
	assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(format_size(1536).text, "1.5 KB");
	assert_string_equal(format_size(UINT64_MAX).text, "16.0 EB");
	assert_string_equal(format_duration(59990 * MILLISECOND).text, "1m00s");
	assert_string_equal(format_duration(2500 * MILLISECOND).text, "2.5s");
	assert_string_equal(format_rounded(999999).text, "1.00M");
}

static void cpu_lists_parse_and_format(void **state)
{
	static const char *const wrong[] = { "", "3-1", "1,", "a", "0-8191", "1;2" };
	AUTO_BUFFER struct buffer out = {};
	struct cpu_set set;

	(void)state;
	assert_ok(cpu_set_parse(&set, "8190,62-65, 0,1\n"));
	assert_int_equal(cpu_set_count(&set), 7);
	cpu_set_format(&set, &out);
	assert_string_equal(buffer_text(&out), "0-1,62-65,8190");
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_fails(cpu_set_parse(&set, wrong[i]), "not a list of CPUs");
}

static void only_near_words_are_suggested(void **state)
{
	struct suggestion near = suggestion_for("reprot"), far = suggestion_for("xyz");

	(void)state;
	suggestion_consider(&near, "record");
	suggestion_consider(&near, "report");
	suggestion_consider(&far, "report");
	assert_string_equal(near.hint, "; did you mean 'report'?");
	assert_string_equal(far.hint, "");
}

static void a_padded_build_id_matches_the_short_one(void **state)
{
	struct build_id brief, padded, none = {};

	(void)state;
	assert_true(build_id_parse("0123456789ABCDEF", &brief));
	assert_string_equal(build_id_format(&brief).text, "0123456789abcdef");
	padded = build_id_from(brief.bytes, BUILD_ID_MAX);
	assert_true(build_id_matches(&brief, &padded));
	assert_false(build_id_matches(&none, &none));
	assert_false(build_id_parse("123", &brief));
	assert_false(build_id_parse("zz", &brief));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hostile_text_is_escaped_for_each_format),
		cmocka_unit_test(people_see_no_symbol_versions),
		cmocka_unit_test(quantities_take_units),
		cmocka_unit_test(numbers_are_formatted_for_people),
		cmocka_unit_test(cpu_lists_parse_and_format),
		cmocka_unit_test(only_near_words_are_suggested),
		cmocka_unit_test(a_padded_build_id_matches_the_short_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
