#include <fcntl.h>
#include <sys/wait.h>

#include "code_fixture.h"
#include "symbols/cache/cache.h"
#include "testing.h"

#define CACHE ".debug"
#define OTHER_USER 65534

static struct build_id build(const char *path, int number)
{
	put_file("main.c", "int main(void) { return NUMBER; }\n");
	assert_true(shell("cc -g -DNUMBER=%d -Wl,--build-id -o %s main.c", number, path));
	return build_id_at(path);
}

static bool has(const struct build_id *id, const char *member)
{
	AUTO_CLOSE int fd = cache_open(CACHE, id, member);

	return fd >= 0;
}

static struct error *store(const char *file, const char *path, struct build_id id,
			   const char *member)
{
	AUTO_CLOSE int fd = open_regular(file);

	return cache_put(CACHE, path, &id, member, fd, &(uint64_t){ 0 });
}

static struct path in_entry(const struct build_id *id, const char *member)
{
	struct build_id_text name = build_id_format(id);

	return path_format(CACHE "/.build-id/%.2s/%s%s", name.text, name.text + 2, member);
}

static struct stat status_of(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	return status;
}

static struct error *add_name(void *names, const struct cache_entry *entry)
{
	buffer_printf(names, "%s%s ", strrchr(entry->path, '/') ?: entry->path,
		      entry->is_ours ? "" : "(perf)");
	return NULL;
}

static void assert_listed(const char *expected)
{
	AUTO_BUFFER struct buffer names = {};

	assert_ok(cache_list(CACHE, add_name, &names));
	assert_string_equal(buffer_text(&names), expected);
}

static void adds_lists_and_removes(void **state)
{
	struct build_id a = build("a", 1), b = build("b", 2);

	assert_string_equal(cache_directory().text, path_format("%s/" CACHE, (char *)*state).text);
	assert_listed("");
	assert_ok(cache_add_file(CACHE, "b"));
	assert_ok(cache_add_file(CACHE, "a"));
	assert_listed("/a /b ");

	struct stat copy = status_of(in_entry(&a, "/elf").text);

	assert_int_equal(copy.st_mode & 0777, 0600);
	assert_int_equal(copy.st_nlink, 1);
	assert_ok(cache_add_file(CACHE, "a"));
	assert_int_equal(status_of(in_entry(&a, "/elf").text).st_ino, copy.st_ino);

	unlink("a");
	assert_ok(cache_remove(CACHE, "a"));
	assert_ok(cache_remove(CACHE, build_id_format(&b).text));
	assert_fails(cache_remove(CACHE, "b"), "not in the cache");
	assert_true(shell("test \"$(ls " CACHE ")\" = ''"));
}

static void files_members_by_kind(void **state)
{
	struct build_id id = build("a", 1), kernel = build_id_from("kernel-id", 9);

	(void)state;
	assert_true(shell("objcopy --only-keep-debug a a.debug"));
	assert_ok(cache_add_file(CACHE, "a.debug"));
	assert_true(has(&id, "debug") && !has(&id, "elf"));
	put_file("kallsyms", "ffffffff81000000 T _text\n");
	assert_ok(store("kallsyms", "[kernel.kallsyms]_text", kernel, "kallsyms"));
	assert_true(has(&kernel, "kallsyms"));
	assert_listed("/a.debug [kernel.kallsyms] ");
}

static void refuses_what_it_cannot_verify(void **state)
{
	struct build_id id = build("a", 1);

	(void)state;
	build("b", 2);
	assert_true(shell("cc -DNUMBER=0 -Wl,--build-id=none -o bare main.c && mkfifo pipe"));
	assert_fails(cache_add_file(CACHE, "main.c"), "not an ELF file");
	assert_fails(cache_add_file(CACHE, "pipe"), "not a regular file");
	assert_fails(cache_add_file(CACHE, "bare"), "no build-id");
	assert_fails(store("b", "/a", id, "elf"), "no longer has the build-id");
	assert_listed("");
}

static void replaces_damaged_entries(void **state)
{
	static const char *const damages[] = { "truncate -s 4096 $f", "cp b $f", "rm $f; mkfifo $f",
					       "rm $f; ln -s $PWD/a $f", "rm $f; ln b $f" };
	struct build_id a = build("a", 1), b = build("b", 2);

	(void)state;
	assert_ok(cache_add_file(CACHE, "a"));
	for (size_t index = 0; index < ARRAY_SIZE(damages); index++) {
		assert_true(shell("f=%s; %s", in_entry(&a, "/elf").text, damages[index]));
		assert_false(has(&a, "elf"));
		assert_ok(cache_add_file(CACHE, "a"));
		assert_true(has(&a, "elf"));
	}
	assert_memory_equal(build_id_at("b").bytes, b.bytes, BUILD_ID_MAX);
}

static void evicts_the_least_recently_used(void **state)
{
	struct build_id a = build("a", 1);
	uint64_t size = status_of("a").st_size;

	(void)state;
	build("b", 2);
	build("c", 3);
	assert_int_equal(cache_limit(CACHE), CACHE_DEFAULT_LIMIT);
	assert_ok(cache_set_limit(CACHE, size * 5 / 2));
	assert_int_equal(cache_limit(CACHE), size * 5 / 2);
	assert_ok(cache_add_file(CACHE, "a"));
	assert_ok(cache_add_file(CACHE, "b"));
	assert_true(has(&a, "elf"));
	assert_ok(cache_add_file(CACHE, "c"));
	assert_listed("/a /c ");
	assert_ok(cache_set_limit(CACHE, 1));
	assert_listed("");
	assert_fails(cache_add_file(CACHE, "a"), "--max-size");
}

static void evicts_once_for_small_additions(void **state)
{
	struct build_id small = build("small", 1);

	(void)state;
	build("large", 2);
	assert_true(shell("truncate -s 2M large"));
	assert_ok(cache_set_limit(CACHE, 2 * MIB));
	assert_ok(cache_add_file(CACHE, "large"));
	assert_true(shell("touch -d 2001-01-01 " CACHE "/.build-id/*/*/.ptop"));
	assert_ok(store("small", "/small", small, "elf"));
	assert_true(shell("test $(ls " CACHE "/.build-id/*/*/elf | wc -l) = 2"));
	assert_ok(cache_evict(CACHE));
	assert_listed("/small ");
}

static void bounds_a_file_that_outgrows_its_size(void **state)
{
	(void)state;
	assert_ok(cache_set_limit(CACHE, 16));
	assert_fails(store("/proc/self/status", "[kernel.kallsyms]", build_id_from("kernel-id", 9),
			   "kallsyms"),
		     "--max-size");

	AUTO_CLOSE int endless = open("/dev/zero", O_RDONLY), copy = creat("copy", 0600);

	assert_ok(copy_at_most(endless, copy, "zeroes", 100000));
	assert_int_equal(status_of("copy").st_size, 100000);
}

static void stays_inside_its_directory(void **state)
{
	struct build_id a = build("a", 1), b = build("b", 2), c = build("c", 3);
	const char *scratch = *state;

	assert_true(shell("mkdir outside " CACHE " && ln -s ../outside " CACHE "/lib"));
	assert_ok(store("a", "/../outside/a", a, "elf"));
	assert_ok(store("b", "/lib/b", b, "elf"));
	assert_true(has(&a, "elf") && has(&b, "elf"));
	assert_true(shell("test \"$(ls outside)\" = ''"));

	struct path link = in_entry(&c, ""),
		    bait = path_format("outside/%s", build_id_format(&c).text);

	assert_true(shell("mkdir -p %s/%s $(dirname %s) && cp c %s/elf && ln -s ../../../%s %s",
			  scratch, bait.text, link.text, bait.text, bait.text, link.text));
	assert_false(has(&c, "elf"));
	assert_ok(cache_add_file(CACHE, "c"));
	assert_ok(cache_remove(CACHE, "c"));
	assert_true(shell("cmp c %s/elf", bait.text));
}

static void refuses_another_users_cache(void **state)
{
	(void)state;
	if (mkdir("theirs", 0777) || geteuid() || chown("theirs", OTHER_USER, OTHER_USER)) {
		print_message("only root can make a directory for another user\n");
		skip();
	}
	build("a", 1);
	assert_true(shell("mkdir mine && ln -s mine link && chown -h %d link", OTHER_USER));
	assert_fails(cache_add_file("theirs", "a"), "another user");
	assert_fails(cache_add_file("theirs/.debug", "a"), "another user");
	assert_fails(cache_add_file("link/", "a"), "another user");
}

static void churn(void)
{
	for (int round = 0; round < 40; round++)
		if (failed(cache_add_file(CACHE, round % 2 ? "a" : "b")))
			_exit(1);
	_exit(0);
}

static void survives_rivals_and_kills(void **state)
{
	struct build_id a = build("a", 1);
	uint64_t seed = 1;

	(void)state;
	build("b", 2);
	assert_ok(cache_set_limit(CACHE, status_of("a").st_size * 3 / 2));
	for (int round = 0; round < 8; round++) {
		pid_t children[2];
		int status;

		for (size_t index = 0; index < ARRAY_SIZE(children); index++)
			if (!(children[index] = start_child()))
				churn();
		usleep((useconds_t)random_below(&seed, 5000));
		end_child(children[0]);
		waitpid(children[1], &status, 0);
		assert_int_equal(status, 0);
	}
	assert_ok(cache_add_file(CACHE, "a"));
	assert_true(has(&a, "elf"));
}

static void shares_with_perf(void **state)
{
	(void)state;
	need_program("perf");

	struct build_id theirs = build("theirs", 1), ours = build("ours", 2);

	assert_true(shell("perf buildid-cache --add theirs"));
	assert_true(has(&theirs, "elf"));
	assert_ok(cache_add_file(CACHE, "theirs"));
	assert_ok(cache_add_file(CACHE, "ours"));
	assert_listed("/ours /theirs(perf) ");
	assert_true(shell("perf buildid-cache --list | grep -q \"^%s $(pwd -P)/ours\"",
			  build_id_format(&ours).text));
	assert_ok(cache_set_limit(CACHE, 1));
	assert_listed("/theirs(perf) ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(adds_lists_and_removes),
		scratch_test(files_members_by_kind),
		scratch_test(refuses_what_it_cannot_verify),
		scratch_test(replaces_damaged_entries),
		scratch_test(evicts_the_least_recently_used),
		scratch_test(evicts_once_for_small_additions),
		scratch_test(bounds_a_file_that_outgrows_its_size),
		scratch_test(stays_inside_its_directory),
		scratch_test(refuses_another_users_cache),
		scratch_test(survives_rivals_and_kills),
		scratch_test(shares_with_perf),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
