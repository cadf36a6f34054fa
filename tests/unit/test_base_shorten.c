/* Shortening names and command lines: what must hold for any text, and what is kept of real ones.
 */
#include <locale.h>

#include "base/shorten.h"
#include "base/text.h"
#include "testing.h"

/* No text of these tests has this character, and it is one column wide. */
#define MARK "`"
#define PICK(seed, ...) pick(seed, WORDS(__VA_ARGS__))

typedef void shortener(struct buffer *out, const char *text, size_t width, const char *ellipsis);

struct example {
	const char *text;
	size_t width;
	const char *shortened;
};

static void assert_examples(shortener *shorten, const struct example *examples, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		AUTO_BUFFER struct buffer out = {};

		shorten(&out, examples[i].text, examples[i].width, MARK);
		assert_string_equal(buffer_text(&out), examples[i].shortened);
	}
}

/* Whether @shown is @text with a mark in the place of each of some parts. */
static bool is_elision_of(const char *shown, const char *text)
{
	size_t length = strcspn(shown, MARK);

	if (!shown[length])
		return !strcmp(shown, text);
	if (strncmp(shown, text, length) != 0)
		return false;
	for (;;) {
		text += length;
		shown += length + 1;
		length = strcspn(shown, MARK);
		if (!*text++)
			return false;
		if (!shown[length])
			return ends_with(text, shown);
		text = memmem(text, strlen(text), shown, length);
		if (!text)
			return false;
	}
}

/* Leaves the result in @out. */
static void assert_honest(shortener *shorten, struct buffer *out, const char *text, size_t width)
{
	uint32_t character;

	out->size = 0;
	shorten(out, text, width, MARK);

	const char *shown = buffer_text(out);

	if (text_width(shown) > width || (width && !is_elision_of(shown, text)) ||
	    (text_width(text) <= width && strcmp(shown, text) != 0))
		fail_msg("'%s' in %zu columns is '%s'", text, width, shown);
	for (size_t length; *shown; shown += length) {
		length = text_decode(shown, &character);
		assert_int_not_equal(length, 0);
	}
}

static const char *pick(uint64_t *seed, const char *const *words)
{
	size_t count = 1;

	while (words[count])
		count++;
	return words[random_below(seed, count)];
}

static void add_types(struct buffer *out, uint64_t *seed, unsigned depth)
{
	for (uint64_t left = 1 + random_below(seed, 3); left--;) {
		if (depth && random_below(seed, 2)) {
			buffer_puts(out, PICK(seed, "std::vector<", "llvm::DenseMap<", "Größe<"));
			add_types(out, seed, depth - 1);
			buffer_puts(out, " >");
		} else {
			buffer_puts(out, PICK(seed, "int", "char const*", "void (*)(int, long)",
					      "int [3]", "(anonymous namespace)::Key&",
					      "main::{lambda(int)#2}", "enable_if<(1)<(2), void>",
					      "Cmp<&Key::operator< >"));
		}
		buffer_puts(out, left ? ", " : "");
	}
}

static void add_bracketed_types(struct buffer *out, uint64_t *seed, const char *open,
				const char *close)
{
	buffer_puts(out, open);
	add_types(out, seed, random_below(seed, 4));
	buffer_puts(out, close);
}

/* These append a function's name, and return its own name. */
static const char *add_cxx_name(struct buffer *out, uint64_t *seed)
{
	const char *own =
		PICK(seed, "lookup", "~Table", "operator<", "operator<<", "operator>",
		     "operator>>=", "operator()", "operator->", "operator[]", "operator<=>",
		     "operator,", "operator/", "operator new[]", "operator_name", "検索");

	buffer_puts(out, PICK(seed, "", "", "unsigned long ", "non-virtual thunk to "));
	for (uint64_t scopes = random_below(seed, 4); scopes--;) {
		buffer_puts(out,
			    PICK(seed, "shop", "(anonymous namespace)", "Table", "run(int) const"));
		if (ends_with(buffer_text(out), "Table") && random_below(seed, 2))
			add_bracketed_types(out, seed, "<", " >");
		buffer_puts(out, "::");
	}
	buffer_puts(out, own);
	if (!random_below(seed, 4))
		buffer_puts(out, "[abi:cxx11]");
	else if (!strchr(own, ' ') && random_below(seed, 2))
		add_bracketed_types(out, seed, ends_with(own, "<") ? " <" : "<", " >");
	add_bracketed_types(out, seed, "(", ")");
	buffer_puts(out, PICK(seed, "", " const", " const &&"));
	buffer_puts(out, PICK(seed, "", "", "::{lambda(auto:1&)#1}::operator()<int>(int&) const"));
	buffer_puts(out, PICK(seed, "", "", " [clone .isra.0]", " (inlined)", " [or a::b(int)]",
			      "@plt"));
	return own;
}

static const char *add_other_name(struct buffer *out, uint64_t *seed)
{
	const char *own = PICK(seed, "ServeHTTP", "total", "drop_in_place");

	buffer_puts(out, PICK(seed, "main.", "net/http.(*conn).", "gopkg.in/yaml%2ev3.parser.",
			      "github.com/shop/cart.(*Tree[go.shape.struct { A int; B []a/b.C }]).",
			      "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::",
			      "core::slice::<impl [T]>::", "<F as Call<fn(u8) -> u8>>::",
			      "java.util.HashMap$TreeNode.", "block (2 levels) in Shop::Cart#",
			      "App\\Shop\\Cart::", "handle.<locals>."));
	buffer_puts(out, own);
	buffer_puts(out, PICK(seed, "", ".func1", ".func2.1", ".gowrap1", "[...]",
			      "[go.shape.*uint8,a/b.C]", "::{{closure}}",
			      "::<alloc::string::String>", "(java.lang.String, int[])",
			      ".constprop.0.isra.0", ".cold", " (inlined)"));
	return own;
}

static void a_function_s_own_name_goes_last(UNUSED void **state)
{
	AUTO_BUFFER struct buffer name = {};
	AUTO_BUFFER struct buffer out = {};
	uint64_t seed = 1;

	for (int round = 0; round < 1000; round++) {
		name.size = 0;

		const char *own =
			round % 2 ? add_cxx_name(&name, &seed) : add_other_name(&name, &seed);
		const char *text = buffer_text(&name);
		struct text_span found = symbol_own_name(text);

		if (found.to - found.from != strlen(own) || !starts_with(text + found.from, own))
			fail_msg("'%s' is not known as '%s'", text, own);
		for (size_t width = 0; width < 120; width += 1 + random_below(&seed, 2 + width)) {
			assert_honest(text_shorten, &out, text, width);
			if (width >= text_width(own) + 2 && !strstr(buffer_text(&out), own))
				fail_msg("'%s' has lost '%s'", buffer_text(&out), own);
		}
	}
}

static void shorten_apart(struct buffer *out, const char *text, size_t width, const char *ellipsis)
{
	struct label rival = format_label("%.*s?", (int)MIN(strlen(text), width), text);

	text_shorten_apart(out, text, WORDS(rival.text), width, ellipsis);
}

static void any_text_is_cut_only_where_it_is_marked(UNUSED void **state)
{
	static shortener *const all[] = { text_shorten, shorten_apart, text_shorten_command,
					  text_shorten_middle, text_shorten_end };
	AUTO_BUFFER struct buffer text = {};
	AUTO_BUFFER struct buffer out = {};
	uint64_t seed = 2;

	for (int round = 0; round < 3000; round++) {
		text.size = 0;
		for (uint64_t pieces = random_below(&seed, 16); pieces--;)
			buffer_puts(&text, PICK(&seed, "<", ">", "(", ")", "[", "]", "{", "}", " ",
						" ", "::", ".", "/", ",", "-", "=", ":", "#", "\\",
						"operator", " const", " as ", " in ", "name",
						"a.py", "7", "+0x", "-cp ", "-m ", "[local] ",
						" [clone ", "isra", "語", "é", "e\xcc\x81"));
		for (size_t i = 0; i < ARRAY_SIZE(all); i++)
			assert_honest(all[i], &out, buffer_text(&text),
				      random_below(&seed, text.size + 2));
	}
}

static void a_value_is_never_shown_without_its_option(UNUSED void **state)
{
	AUTO_BUFFER struct buffer command = {};
	AUTO_BUFFER struct buffer out = {};
	uint64_t seed = 3;

	for (int round = 0; round < 200; round++) {
		uint64_t count = 1 + random_below(&seed, 6), month = random_below(&seed, count);

		command.size = 0;
		buffer_puts(&command,
			    PICK(&seed, "/usr/bin/python3", "java", "-u", "nginx: master"));
		for (uint64_t i = 0; i < count; i++)
			buffer_puts(&command,
				    i == month ? " --month 11"
					       : PICK(&seed, " -v", " /srv/app/report.py",
						      " -m http.server", " --log=/var/log/a.log",
						      " -cp /opt/a.jar:/opt/b.jar",
						      " com.shop.Main", " serve", " --year 2026"));
		for (size_t width = 0; width <= command.size; width++) {
			assert_honest(text_shorten_command, &out, buffer_text(&command), width);
			assert_int_equal(!strstr(buffer_text(&out), "11"),
					 !strstr(buffer_text(&out), "--month 11"));
		}
	}
}

static void names_keep_what_tells_the_most(UNUSED void **state)
{
	static const char map[] = "map<string<char>, int>::operator<(long)",
			  go[] = "github.com/shop/cart.(*Cart[go.shape.int]).Total";
	static const struct example examples[] = {
		{ map, 36, "map<string<`>, int>::operator<(long)" },
		{ map, 23, "map<`>::operator<(long)" },
		{ go, 36, "`cart.(*Cart[go.shape.int]).Total" },
		{ go, 23, "`cart.(*Cart[`]).Total" },
		{ go, 16, "`(*Cart`).Total" },
		{ go, 6, "`Total" },
		{ "app::Grid<long>::score(long) const", 19, "`Grid<`>::score(`)`" },
		{ "void std::__introsort_loop<It<long*>, long>(It<long*>)", 23,
		  "`std::__introsort_loop`" },
		{ "(anonymous namespace)::Parser::operator()(int)", 23, "`Parser::operator()(`)" },
		{ "std::operator><char>(std::string const&, char const*)", 23,
		  "std::operator><`>(`)" },
		{ "store::put(std::string const&, unsigned long)", 36,
		  "store::put(std::string const&, `)" },
		{ "core::ptr::unique::drop_in_place", 23, "`unique::drop_in_place" },
		{ "boolean java.util.Arrays.equals(byte[], byte[])", 23, "`util.Arrays.equals(`)" },
		{ "<alloc::vec::Vec<T,A> as core::clone::Clone>::clone", 23,
		  "<`vec::Vec<`>`>::clone" },
		{ "hold_lock.<locals>.handle", 23, "`<locals>.handle" },
		{ "copy_process_table.constprop.0", 23, "copy_process_table`" },
		{ "libsomething.so.1.2+0x1a20", 23, "libsomethin`.1.2+0x1a20" },
		{ "__memset_avx2_unaligned_erms", 23, "__memset_av`ligned_erms" },
		{ "__memset_avx2_unaligned_erms", 9, "__memset`" },
	};

	assert_examples(text_shorten, examples, ARRAY_SIZE(examples));
}

static void commands_keep_their_script_and_titles_their_state(UNUSED void **state)
{
	static const char
		report[] = "/usr/bin/python3 /srv/reports/report.py --month 11 --year 2026",
		backend[] = "postgres: shop orders db.example.com(53412) idle in transaction",
		java[] = "java -Xmx4g -cp /opt/lib/a.jar:/opt/lib/b.jar com.shop.Main --port 80";
	static const struct example examples[] = {
		{ report, 46, "`/python3 `/report.py --month 11 --year 2026" },
		{ report, 40, "`/python3 `/report.py --month 11 `" },
		{ report, 30, "`/python3 `/report.py `" },
		{ backend, 50, "postgres: shop orders ` idle in transaction" },
		{ backend, 22, "` idle in transaction" },
		{ backend, 8, "` idle `" },
		{ "shop orders [local] idle in transaction", 30, "shop ` idle in transaction" },
		{ java, 50, "java -Xmx4g -cp `/a.jar:` com.shop.Main --port 80" },
		{ java, 30, "java ` com.shop.Main --port 80" },
		{ "python3 -X dev -m celery worker --queue mail", 28,
		  "python3 ` -m celery worker `" },
		{ "gunicorn --workers 4 --bind 0.0.0.0:8000 shop.wsgi:app", 30,
		  "gunicorn ` shop.wsgi:app" },
		{ "nginx: worker process is shutting down", 24, "nginx: worker process `" },
		{ "C2 CompilerThread0", 12, "C2 Compiler`" },
		{ "ping -c 1 10.0.0.0/8 now or never", 24, "ping -c 1 10.0.0.0/8 `" },
		{ "/usr/lib/gcc/cc1 -quiet -I src -imultiarch x86_64 src/query/scan.c -O2", 18,
		  "`/cc1 ` `/scan.c `" },
	};

	assert_examples(text_shorten_command, examples, ARRAY_SIZE(examples));
}

static void lookalikes_show_where_they_differ(UNUSED void **state)
{
	static const char one[] = "store::put(std::string const&, unsigned long)",
			  other[] = "store::put(std::string const&, double)";
	AUTO_BUFFER struct buffer out = {};

	text_shorten_apart(&out, one, WORDS(other), 24, MARK);
	buffer_puts(&out, " and ");
	text_shorten_apart(&out, other, WORDS(one), 24, MARK);
	assert_string_equal(buffer_text(&out), "store::put(`unsigned `) and store::put(`double)");
}

/* Each of @names has all the others for its rivals. The labels have a space between them. */
static struct sentence labels_of(const char *const *names, size_t width)
{
	AUTO_BUFFER struct buffer out = {};

	for (size_t i = 0; names[i]; i++) {
		buffer_puts(&out, i ? " " : "");
		text_shorten_apart(&out, names[i], names, width, MARK);
	}
	return format_sentence("%s", buffer_text(&out));
}

static void many_lookalikes_keep_their_endings_and_get_no_stray_word(UNUSED void **state)
{
#define POOL(types) "main.(*ConnectionPool[" types "]).AcquireOrCreateConnection"
#define FLUSH(version, type, parameter)                                                            \
	"db::engine_" version "::Pool<std::map<int, int>, " type ">::flush_dirty_pages(" parameter \
	")"
	assert_string_equal(
		labels_of(WORDS(POOL("go.shape.string_0"), POOL("go.shape.string_0") ".func1",
				POOL("go.shape.string_0") ".func2",
				POOL("go.shape.int_0") ".func1"),
			  34)
			.text,
		"`AcquireOrCreateConnection `[`string`]).AcquireOrCreat`.func1 "
		"`AcquireOrCreateConnection.func2 `[`int`]).AcquireOrCreateCo`.func1");
	assert_string_equal(labels_of(WORDS(FLUSH("v1", "int", "int"), FLUSH("v1", "int", "long"),
					    FLUSH("v1", "char", "int"), FLUSH("v2", "int", "int")),
				      23)
				    .text,
			    "`<`int>::flush_di`(int) `flush_dirty_pag`(long) "
			    "`<`char>::flush_d`(int) `v2::`flush_dirty`(int)");
}

static void a_mark_may_be_wider_than_the_room(UNUSED void **state)
{
	static const char *const expected[] = { "",   "",      "..",	 "..",
						"..", "..r..", "..ru..", "..run()" };

	for (size_t width = 0; width < ARRAY_SIZE(expected); width++) {
		AUTO_BUFFER struct buffer out = {};

		text_shorten(&out, "a::run()", width, "..");
		assert_string_equal(buffer_text(&out), expected[width]);
	}
}

static void fixed_buffers_mark_what_they_cut(UNUSED void **state)
{
	assert_string_equal(format_label("%035dééé", 0).text,
			    "00000000000000000000000000000000000...");
	assert_string_equal(text_abridged("web-frontend-canary-17", 12).text, "web-f...y-17");
	assert_string_equal(text_abridged("éééééééé", 9).text, "é...é");
	assert_string_equal(text_abridged("web-17", 6).text, "web-17");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_function_s_own_name_goes_last),
		cmocka_unit_test(any_text_is_cut_only_where_it_is_marked),
		cmocka_unit_test(a_value_is_never_shown_without_its_option),
		cmocka_unit_test(names_keep_what_tells_the_most),
		cmocka_unit_test(commands_keep_their_script_and_titles_their_state),
		cmocka_unit_test(lookalikes_show_where_they_differ),
		cmocka_unit_test(many_lookalikes_keep_their_endings_and_get_no_stray_word),
		cmocka_unit_test(a_mark_may_be_wider_than_the_room),
		cmocka_unit_test(fixed_buffers_mark_what_they_cut),
	};

	/* Without this locale every character takes one column, and the tests hold as well. */
	setlocale(LC_CTYPE, "C.UTF-8");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
