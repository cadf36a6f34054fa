#include <fcntl.h>

#include "code_fixture.h"
#include "symbols/binary_private.h"
#include "symbols/cache/cache.h"
#include "symbols/dwarf/dwarf_copy.h"
#include "symbols/dwarf/lines.h"
#include "symbols/elf/elf_reader.h"
#include "testing.h"

static const char program[] =
	"#define INLINE static inline __attribute__((always_inline))\n"
	"volatile int sink;\n"
	"INLINE void inner(void) { sink = 1; __asm__ volatile(\"mark: nop\"); }\n"
	"INLINE void middle(void) { sink = 2; inner(); }\n"
	"int main(void) {\n"
	"	middle();\n"
	"}\n";

static struct source_places places_at(struct code_fixture *fixture, struct binary *binary,
				      uint64_t offset)
{
	struct source_places places;

	do
		assert_ok(binary_places_at(binary, offset, &places));
	while (places.pending && workers_wait(fixture->workers, true));
	assert_false(places.pending);
	return places;
}

static void assert_inlined(const struct source_places *places)
{
	struct path source;

	assert_non_null(realpath("src/p.c", source.text));
	assert_int_equal(places->count, 3);
	assert_string_equal(string_text(places->places[0].inlined), "inner");
	assert_string_equal(string_text(places->places[1].inlined), "middle");
	assert_null(places->places[2].inlined);
	for (size_t index = 0; index < 3; index++) {
		assert_string_equal(string_text(places->places[index].path), source.text);
		assert_int_equal(places->places[index].line, ((int[]){ 3, 4, 6 })[index]);
	}
}

static void check_build(const char *command)
{
	struct code_fixture fixture;

	put_file("src/p.c", program);
	assert_true(shell("flags='-O1 -g -Wl,--build-id -o p src/p.c'; %s", command));
	code_fixture_init(&fixture, false);

	struct source_places places = places_at(&fixture, code_fixture_file(&fixture, "p"),
						offset_of_symbol("p", "mark"));

	assert_inlined(&places);
	code_fixture_deinit(&fixture);
}

static void finds_inlined_calls(void **state)
{
	(void)state;
	check_build("cc $flags");
	check_build("cc -gdwarf-4 -no-pie -gz $flags");
	check_build("cc $flags && objcopy --only-keep-debug p p.debug && "
		    "objcopy -g --add-gnu-debuglink=p.debug p");
}

static void needs_no_address_table(void **state)
{
	(void)state;
	need_program("clang");
	need_program("ld.lld");
	check_build("clang -fuse-ld=lld $flags");
}

static void follows_dwz(void **state)
{
	(void)state;
	need_program("dwz");
	/* Common types, because libdw cannot open a dwz file that holds only strings. */
	check_build("cc -include stdio.h -fno-eliminate-unused-debug-types $flags && cp p q && "
		    "dwz -m shared.debug -r p q && test -f shared.debug");
}

static void demangles_inlined_names(void **state)
{
	struct code_fixture fixture;

	(void)state;
	need_program("c++");
	put_file("p.cc", "namespace n { inline __attribute__((always_inline)) void f(int)\n"
			 "{ __asm__ volatile(\"mark: nop\"); } }\n"
			 "int main() { n::f(1); }\n");
	assert_true(shell("c++ -O1 -g -Wl,--build-id -o p p.cc"));
	code_fixture_init(&fixture, false);

	struct source_places places = places_at(&fixture, code_fixture_file(&fixture, "p"),
						offset_of_symbol("p", "mark"));

	assert_int_equal(places.count, 2);
#ifdef HAVE_LIBIBERTY
	assert_string_equal(string_text(places.places[0].inlined), "n::f(int)");
#else
	assert_string_equal(string_text(places.places[0].inlined), "f");
#endif
	code_fixture_deinit(&fixture);
}

static void takes_a_late_debug_file(void **state)
{
	struct code_fixture fixture;

	(void)state;
	put_file("src/p.c", program);
	assert_true(shell("cc -O1 -g -Wl,--build-id -o p src/p.c && "
			  "objcopy --only-keep-debug p later && objcopy -g p"));
	code_fixture_init(&fixture, false);

	struct binary *binary = code_fixture_file(&fixture, "p");
	uint64_t offset = offset_of_symbol("p", "mark");

	assert_int_equal(places_at(&fixture, binary, offset).count, 0);
	assert_ok(cache_add_file(cache_directory().text, "later"));
	binary_bump_epoch(binary);

	struct source_places places = places_at(&fixture, binary, offset);

	assert_inlined(&places);
	/* Nothing more is read from the files. */
	assert_true(shell("truncate -s 0 p .debug/.build-id/*/*/debug"));
	assert_int_equal(places_at(&fixture, binary, offset - 1).places[0].line, 3);
	assert_int_equal(places_at(&fixture, binary, UINT64_MAX).count, 0);
	code_fixture_deinit(&fixture);
}

static void outlives_a_binary_that_goes(void **state)
{
	struct code_fixture fixture;
	struct source_places places;

	(void)state;
	put_file("p.c", program);
	assert_true(shell("cc -g -Wl,--build-id -o p p.c"));
	code_fixture_init(&fixture, false);
	assert_ok(binary_places_at(code_fixture_file(&fixture, "p"), 0, &places));
	assert_true(places.pending);
	code_fixture_deinit(&fixture);
}

static bool copies(const char *path, uint64_t limit)
{
	static const char *const sections[] = { "info", NULL };
	AUTO(dwarf_copy_deinit) struct dwarf_copy copy = {};
	AUTO_CLOSE int fd = open_regular(path);

	elf_version(EV_CURRENT);
	assert_ok(dwarf_copy_read(&copy, fd, sections, limit));
	return copy.dwarf;
}

static void limits_what_it_unpacks(void **state)
{
	(void)state;
	put_file("p.c", program);
	assert_true(shell("cc -o p p.c && truncate -s 1M zeroes && "
			  "objcopy --add-section .debug_info=zeroes p plain && "
			  "objcopy --compress-debug-sections=zlib-gabi plain new && "
			  "objcopy --compress-debug-sections=zlib-gnu plain old"));
	assert_true(copies("plain", MIB) && copies("new", MIB) && copies("old", MIB));
	assert_false(copies("plain", MIB - 1));
	assert_false(copies("new", MIB - 1));
	assert_false(copies("old", MIB - 1));
}

static void refuses_names_that_pose_as_a_link(void **state)
{
	GElf_Shdr names, link;
	size_t index;

	(void)state;
	put_file("p.c", program);
	assert_true(shell("cc -g -o p p.c && objcopy --add-section .gnu_debugaltlink=p.c p"));
	assert_true(copies("p", MIB));

	AUTO_CLOSE int fd = open("p", O_RDWR);
	AUTO_ELF Elf *elf = elf_begin(fd, ELF_C_RDWR, NULL);

	assert_int_equal(elf_getshdrstrndx(elf, &index), 0);
	assert_non_null(gelf_getshdr(elf_getscn(elf, index), &names));
	assert_non_null(gelf_getshdr(elf_reader_section(elf, ".gnu_debugaltlink"), &link));
	names.sh_name = link.sh_name;
	assert_true(gelf_update_shdr(elf_getscn(elf, index), &names));
	elf_flagelf(elf, ELF_C_SET, ELF_F_LAYOUT);
	assert_true(elf_update(elf, ELF_C_WRITE) > 0);
	assert_false(copies("p", MIB));
}

static void assert_refused(const struct binary *binary, const char *scratch, const char *name,
			   const char *problem)
{
	struct source_text text;

	assert_ok(binary_read_source(binary, path_format("%s/%s", scratch, name).text, 0, &text));
	assert_int_equal(text.lines.count, 0);
	assert_non_null(strstr(text.problem, problem));
}

static void reads_source_with_care(void **state)
{
	const char *scratch = *state;
	struct code_fixture fixture;
	struct source_text text;

	put_file("p.c", program);
	assert_true(shell("cc -Wl,--build-id -o p p.c && touch -d 2001-01-01 p && chmod 644 p.c && "
			  "umask 022 && mkfifo pipe && truncate -s 1G huge"));
	code_fixture_init(&fixture, false);

	struct binary *binary = code_fixture_file(&fixture, "p");

	assert_ok(binary_read_source(binary, path_format("%s/p.c", scratch).text, 0, &text));
	assert_int_equal(text.lines.count, 7);
	assert_string_equal(text.lines.items[1], "volatile int sink;");
	assert_true(text.newer_than_binary);
	text_vector_free(&text.lines);
	assert_refused(binary, scratch, "absent", "not on this machine");
	assert_refused(binary, scratch, "pipe", "not a regular file");
	assert_refused(binary, scratch, "huge", "larger than");
	assert_refused(binary, "/sys", "devices/system/cpu/online", "not a regular file");
	code_fixture_deinit(&fixture);
}

static void keeps_to_what_the_owner_can_reach(void **state)
{
	const char *scratch = *state;
	struct code_fixture fixture;
	struct source_text text;

	put_file("p.c", program);
	if (geteuid() || !shell("cc -Wl,--build-id -o p p.c && chown 65534 p")) {
		print_message("only root can make a program of another user\n");
		skip();
	}
	assert_true(shell("chmod 755 . && mkdir -m 700 closed && mkdir -m 755 closed/open && "
			  "install -m 644 p.c closed/open && ln -s closed/open/p.c link"));
	code_fixture_init(&fixture, false);

	struct binary *binary = code_fixture_file(&fixture, "p");

	assert_refused(binary, scratch, "closed/open/p.c", "private");
	assert_refused(binary, scratch, "link", "private");
	assert_true(shell("install -m 600 p.c private"));
	assert_refused(binary, scratch, "private", "private");
	assert_ok(binary_read_source(binary, "/etc/passwd", 0, &text));
	assert_true(text.lines.count);
	text_vector_free(&text.lines);
	code_fixture_deinit(&fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(finds_inlined_calls),
		scratch_test(needs_no_address_table),
		scratch_test(follows_dwz),
		scratch_test(demangles_inlined_names),
		scratch_test(takes_a_late_debug_file),
		scratch_test(outlives_a_binary_that_goes),
		scratch_test(limits_what_it_unpacks),
		scratch_test(refuses_names_that_pose_as_a_link),
		scratch_test(reads_source_with_care),
		scratch_test(keeps_to_what_the_owner_can_reach),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
