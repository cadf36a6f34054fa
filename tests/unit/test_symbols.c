/* Names from ELF files: finding the right file, and reading each kind of symbol from it. */
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/units.h"
#include "symbols/binary_private.h"
#include "symbols/demangle.h"
#include "symbols/elf/elf_reader.h"
#include "symbols_fixture.h"
#include "testing.h"

static const char program[] =
	"int puts(const char *);\n"
	"static int hidden(int x) { return puts(\"a\") + x; }\n"
	"int visible(int x) { return hidden(x) + 1; }\n"
	"int __visible_alias(int) __attribute__((alias(\"visible\")));\n"
	"int weak_but_longer(int) __attribute__((weak, alias(\"visible\")));\n"
	"int vis(int) __attribute__((alias(\"visible\")));\n"
	"__asm__(\".text\\n.globl sizeless\\nsizeless: nop\\nnop\\nnop\\nnop\");\n"
	"static int after_sizeless(int x) { return x * 3; }\n"
	"int last(int x) { return after_sizeless(x); }\n";

static struct symbols_fixture fixture;

static void start(bool live)
{
	symbols_fixture_init(&fixture, (struct binaries_config){ .live = live });
}

static int finish(void **state)
{
	if (fixture.binaries)
		symbols_fixture_deinit(&fixture);
	fixture.binaries = NULL;
	return leave_scratch(state);
}

static void restart(bool live)
{
	symbols_fixture_deinit(&fixture);
	start(live);
}

static void build_with(const char *compiler, const char *options)
{
	put_file("a.c", program);
	need(shell("%s -shared -fPIC -fno-toplevel-reorder -Wl,--build-id %s a.c -o full.so "
		   "2>/dev/null && cp full.so a.so",
		   compiler, options),
	     "a compiler that takes these options");
}

static void build(const char *options)
{
	build_with("gcc", options);
}

static uint64_t address_by(const char *tools, const char *symbol)
{
	char text[64];

	assert_true(shell("%sobjdump -d full.so | sed -n 's/ <%s>:$//p' >address", tools, symbol));
	assert_true(read_small_file("address", text, sizeof(text)) && *text);
	return strtoull(text, NULL, 16);
}

static uint64_t offset_by(const char *tools, const char *symbol)
{
	uint64_t address = address_by(tools, symbol);
	AUTO_CLOSE int fd = open("full.so", O_RDONLY);
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	GElf_Phdr segment = {};

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz)
			break;
	return address - segment.p_vaddr + segment.p_offset;
}

static uint64_t offset_of(const char *symbol)
{
	return offset_by("", symbol);
}

static struct path here(const char *name)
{
	return path_format("%s/%s", getenv("HOME"), name);
}

static struct build_id built_id(void)
{
	AUTO_CLOSE int fd = open("full.so", O_RDONLY);

	return build_id_of_file(fd);
}

static struct binary *use_at(const char *path, struct mapped_by where)
{
	return symbols_use(&fixture,
			   (struct binary_identity){ .path = path, .build_id = built_id() }, where);
}

static struct binary *use(const char *name)
{
	return use_at(here(name).text, (struct mapped_by){});
}

#define assert_name(binary, offset, name)                                                          \
	assert_string_equal(symbols_name(&fixture, binary, offset), name)
#define assert_finds(binary, symbol) assert_name(binary, offset_of(symbol) + 1, symbol)

static void assert_story(const struct binary *binary, const char *text, bool verified)
{
	struct binary_explanation story;

	binary_explain(binary, &story);
	if (!strstr(story.source, text))
		fail_msg("no '%s' in: %s", text, story.source);
	assert_int_equal(story.verified, verified);
}

static void check_layout(const char *tools, const char *options)
{
	build_with(path_format("%sgcc", tools).text, options);
	start(false);

	struct binary *binary = use("a.so");

	assert_name(binary, offset_by(tools, "hidden"), "hidden");
	assert_name(binary, offset_by(tools, "sizeless") - 1, "visible");
	assert_name(binary, offset_by(tools, "sizeless") + 3, "sizeless");
	assert_name(binary, offset_by(tools, "puts@plt"), "puts@plt");
	assert_name(binary, offset_by(tools, "puts@plt") + 7, "puts@plt");
	assert_story(binary, "symbol table", true);
}

static void symbols_aliases_and_stubs(void **state)
{
	(void)state;
	check_layout("", "");
}

static void linked_by_lld(void **state)
{
	(void)state;
	check_layout("", "-fuse-ld=lld");
}

static void with_branch_tracking(void **state)
{
	(void)state;
	check_layout("", "-fcf-protection -Wl,-z,ibtplt");
}

static void built_for_aarch64(void **state)
{
	(void)state;
	need(shell("command -v aarch64-linux-gnu-gcc >/dev/null"), "a cross compiler for aarch64");
	check_layout("aarch64-linux-gnu-", "");
}

static void stripped_code_is_grouped(void **state)
{
	(void)state;
	build("-fuse-ld=lld");
	start(false);
	assert_true(shell("strip a.so"));

	struct binary *binary = use("a.so");
	uint64_t offset = offset_of("after_sizeless");
	const struct function *function = symbols_function(&fixture, binary, offset, 0, false);

	assert_int_equal(function->kind, FUNCTION_UNNAMED);
	assert_string_equal(function->name->text,
			    format_label("a.so+0x%" PRIx64, address_by("", "after_sizeless")).text);
	assert_ptr_equal(symbols_function(&fixture, binary, offset + 5, 0, false), function);
	/* A call that never returns may be the last instruction. */
	assert_ptr_equal(symbols_function(&fixture, binary, offset_of("last"), 0, true), function);
	assert_finds(binary, "last");
}

static void static_twins_differ(void **state)
{
	(void)state;
	put_file("b.c", "static void after_sizeless(void) {} void b(void) { after_sizeless(); }");
	build("b.c");
	start(false);

	struct binary *binary = use("a.so");
	const struct function *first =
		symbols_function(&fixture, binary, offset_of("b") - 1, 0, false);
	const struct function *second =
		symbols_function(&fixture, binary, offset_of("last") - 1, 0, false);

	assert_ptr_equal(first->name, second->name);
	assert_int_not_equal(first->ordinal, second->ordinal);
}

static void each_absence_has_its_name(void **state)
{
	(void)state;
	build("");
	start(true);
	assert_true(shell("gcc -shared -fPIC -O2 -Wl,--build-id a.c -o other.so && mkfifo fifo && "
			  "head -c 1000 a.so >cut.so"));
	assert_name(use("other.so"), offset_of("last"), "[unknown: build-id mismatch]");
	assert_story(use("other.so"), "now has", false);
	assert_name(use("missing.so"), 0, "[unknown: file not found]");
	assert_name(use("fifo"), 0, "[unknown: file not found]");
	assert_name(use("cut.so"), offset_of("last"), "[unknown: no symbols]");
}

static void check_debug_file(const char *options)
{
	build(options);
	start(false);
	assert_true(shell("mkdir .debug && objcopy --only-keep-debug a.so .debug/a.debug && "
			  "objcopy -S --add-gnu-debuglink=.debug/a.debug a.so"));
	assert_finds(use("a.so"), "hidden");
	assert_story(use("a.so"), ".debug/a.debug", built_id().size);
	restart(false);
	assert_true(shell("gcc -shared -fPIC -O2 a.c -o .debug/a.debug"));
	assert_int_equal(
		symbols_function(&fixture, use("a.so"), offset_of("hidden"), 0, false)->kind,
		FUNCTION_UNNAMED);
}

static void debuglink_by_build_id(void **state)
{
	(void)state;
	check_debug_file("");
}

static void debuglink_by_checksum(void **state)
{
	(void)state;
	check_debug_file("-Wl,--build-id=none");
}

/* As the unwinder searches. */
static bool has_urgent_debug_file(const struct binary *binary)
{
	struct binary_request request;

	binary_make_request(binary, &request);
	request.is_urgent = true;

	AUTO_CLOSE int fd = request_open(&request), debug = request_open_debug(&request, fd);

	return debug >= 0;
}

static void large_checksum_is_left_to_a_worker(void **state)
{
	(void)state;
	build("-Wl,--build-id=none");
	start(true);
	assert_true(shell("objcopy --only-keep-debug a.so a.debug && truncate -s 2M a.debug && "
			  "objcopy -S --add-gnu-debuglink=a.debug a.so"));

	struct binary *binary = use("a.so");

	assert_false(has_urgent_debug_file(binary));
	assert_finds(binary, "hidden");
	assert_true(has_urgent_debug_file(binary));
	assert_true(shell("echo >>a.debug"));
	assert_false(has_urgent_debug_file(binary));
}

static void debug_file_alone(void **state)
{
	static const char *const linkers[] = { "", "-Wl,-z,noseparate-code", "-fuse-ld=lld" };

	(void)state;
	setenv("DEBUGINFOD_CACHE_PATH", here("").text, true);
	start(false);
	for (size_t i = 0; i < ARRAY_SIZE(linkers); i++) {
		build(linkers[i]);

		struct build_id id = built_id();

		assert_true(shell("mkdir %1$s && objcopy --only-keep-debug a.so %1$s/debuginfo",
				  build_id_format(&id).text));
		assert_name(use("gone.so"), offset_of("hidden"), "hidden");
		assert_name(use("gone.so"), offset_of("last") - 1, "after_sizeless");
	}
	unsetenv("DEBUGINFOD_CACHE_PATH");
}

static void mini_debug_info(void **state)
{
	(void)state;
#ifndef HAVE_LZMA
	need(false, "liblzma");
#endif
	build("");
	start(false);
	need(shell("objcopy --only-keep-debug a.so mini && xz mini && "
		   "objcopy -S --add-section .gnu_debugdata=mini.xz a.so"),
	     "xz");
	assert_finds(use("a.so"), "hidden");
	assert_story(use("a.so"), "MiniDebugInfo", true);
}

static struct binary_identity by_inode(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	return (struct binary_identity){ .path = path,
					 .major = major(status.st_dev),
					 .minor = minor(status.st_dev),
					 .inode = status.st_ino };
}

static void without_build_id(void **state)
{
	struct path path = here("a.so");
	struct mapped_by nowhere = {};

	(void)state;
	build("-Wl,--build-id=none");
	start(true);

	struct binary_identity identity = by_inode(path.text);

	binaries_identify(fixture.binaries, &identity, &nowhere);
	assert_true(identity.modified && !identity.build_id.size);
	assert_finds(symbols_use(&fixture, identity, nowhere), "hidden");
	assert_story(fixture.used[0], "unverified", false);
	restart(true);
	assert_true(shell("touch -d 2001-01-01 a.so"));
	assert_name(symbols_use(&fixture, identity, nowhere), 0, "[unknown: file changed]");
	restart(false);
	strcpy(fixture.recording.hostname, "another host");
	assert_name(use("a.so"), 0, "[unknown: recorded on another host]");
	symbols_fixture_deinit(&fixture);
	symbols_fixture_init(&fixture, (struct binaries_config){ .recorded_before = SECOND });
	assert_name(use("a.so"), 0, "[unknown: file changed]");
}

static void deleted_file_through_its_process(void **state)
{
	(void)state;
	build("");
	start(true);

	AUTO_CLOSE int fd = open("a.so", O_RDONLY);
	struct path path = here("a.so (deleted)");

	assert_true(fd >= 0 && !unlink("a.so"));

	struct binary *binary = use("a.so (deleted)");

	assert_string_equal(binary->name->text, "a.so");
	assert_name(binary, 0, "[unknown: file not found]");

	uint32_t epoch = binary_epoch(binary);

	assert_ptr_equal(use_at(path.text, (struct mapped_by){ .pid = getpid() }), binary);
	assert_finds(binary, "hidden");
	assert_int_not_equal(binary_epoch(binary), epoch);
}

static void file_in_another_root(void **state)
{
	(void)state;
	build("");
	assert_true(shell("mkdir -p proc/7/root/bin proc/7/root/lib && mv a.so proc/7/root/lib && "
			  "ln -s /lib/a.so proc/7/root/bin/sh"));
	symbols_fixture_init(
		&fixture,
		(struct binaries_config){ .live = true, .host = { .proc = "proc", .sys = "sys" } });
	assert_name(use_at("/bin/sh", (struct mapped_by){ .pid = 9 }), 0,
		    "[unknown: build-id mismatch]");
	assert_finds(use_at("/lib/a.so", (struct mapped_by){ .pid = 8, .ancestors = { 7 } }),
		     "hidden");
}

static void one_table_for_one_build(void **state)
{
	(void)state;
	build("");
	start(false);
	assert_finds(use("a.so"), "hidden");
	assert_finds(use("elsewhere.so"), "hidden");
	assert_ptr_not_equal(fixture.used[0], fixture.used[1]);
	assert_int_equal(binaries_mapped_bytes(fixture.binaries), 0);
	binary_count_mapped(fixture.used[0], 1);
	assert_in_range(binaries_mapped_bytes(fixture.binaries), 1,
			binaries_bytes(fixture.binaries) - 1);
	binary_count_mapped(fixture.used[0], -1);
}

static void stored_in_the_cache(void **state)
{
	(void)state;
	build("");
	start(true);
	use("a.so");
	binaries_store(fixture.binaries, fixture.used, 1);
	restart(false);
	unlink("a.so");
	assert_finds(use("a.so"), "hidden");
	assert_story(use("a.so"), "a copy in", true);
}

static void table_of_build_ids(void **state)
{
	struct path path = here("a.so");
	struct build_id other = build_id_from("another id", 10);

	(void)state;
	build("");
	start(false);

	struct binary *binary = symbols_use(&fixture, (struct binary_identity){ .path = path.text },
					    (struct mapped_by){});
	struct build_id id = built_id();

	assert_finds(binary, "hidden");
	assert_ok(binaries_expect(fixture.binaries, path.text, &other, false));
	assert_name(binary, offset_of("hidden"), "[unknown: build-id mismatch]");
	assert_ok(binaries_expect(fixture.binaries, path.text, &id, false));
	assert_int_equal(binary->identity.build_id.size, 0);
	assert_finds(binary, "hidden");
}

static void saved_names(void **state)
{
	(void)state;
	build("");
	start(false);

	struct saved_name names[] = {
		{ .start = offset_of("hidden"), .size = 4, .name = "saved" },
		{ .start = offset_of("last"),
		  .size = 4,
		  .kind = FUNCTION_UNNAMED,
		  .name = "a+0x1" },
		{ .kind = FUNCTION_UNKNOWN, .name = "[unknown: then]" },
	};
	struct binary *gone = use("gone.so"), *present = use("a.so");
	const struct function *function;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_ok(binary_add_saved_name(gone, &names[i]));
		assert_ok(binary_add_saved_name(present, &names[i]));
	}
	assert_ok(binary_function_at(present, names[0].start, 0, false, &function));
	assert_string_equal(function->name->text, "saved");
	assert_false(binaries_loading(fixture.binaries));
	assert_name(gone, names[1].start, "a+0x1");
	assert_name(gone, 1, "[unknown: then]");
	assert_name(present, names[1].start, "last");
}

static int listen_on_loopback(uint16_t *port)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	need(!bind(fd, (void *)&address, size) && !getsockname(fd, (void *)&address, &size) &&
		     !listen(fd, 1),
	     "a loopback interface");
	*port = ntohs(address.sin_port);
	return fd;
}

/* Stands in for debuginfod, which cannot be told to listen on loopback alone. */
static _Noreturn void serve_debug_file(int listener, const struct build_id *id, const char *path)
{
	struct path wanted = path_format("GET /buildid/%s/debuginfo ", build_id_format(id).text);
	struct buffer file = {};

	alarm(60);
	if (failed(read_file(path, GIB, &file)))
		_exit(1);
	for (;;) {
		AUTO_CLOSE int client = accept(listener, NULL, NULL);
		char request[4096] = "";
		bool is_known = read(client, request, sizeof(request) - 1) > 0 &&
				!strncmp(request, wanted.text, strlen(wanted.text));
		size_t size = is_known ? file.size : 0;

		dprintf(client, "HTTP/1.0 %s\r\nContent-Length: %zu\r\n\r\n",
			is_known ? "200 OK" : "404 Not Found", size);
		error_free(write_all(client, "the client", file.data, size));
	}
}

static void fetched_from_debuginfod(void **state)
{
	(void)state;
#ifndef HAVE_DEBUGINFOD
	need(false, "libdebuginfod");
#endif
	build("-g");
	assert_true(shell("mkdir served && cp a.so served && strip a.so"));

	struct build_id id = built_id();
	uint16_t port;
	AUTO_CLOSE int listener = listen_on_loopback(&port);
	pid_t server = start_child();

	if (!server)
		serve_debug_file(listener, &id, "served/a.so");
	setenv("DEBUGINFOD_URLS", format_label("http://127.0.0.1:%u", port).text, true);
	setenv("no_proxy", "127.0.0.1", true);
	unsetenv("XDG_CACHE_HOME");
	start(true);

	const char *name = symbols_name(&fixture, use("a.so"), offset_of("hidden"));

	end_child(server);
	assert_string_equal(name, "hidden");
}

static void names_are_demangled(void **state)
{
	static const char *const names[][2] = {
		{ "_ZN2ns1fEi", "ns::f(int)" },
		{ "_Z3maxIiET_S0_S0_", "max<int>(int, int)" },
		{ "_Znwm@plt", "operator new(unsigned long)@plt" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar" },
		{ "_D4shop5tallyFiZi", "shop.tally(int)" },
		{ "camlShop__$2b$2b_271", "Shop.++_271" },
		{ "Ljava/lang/String;indexOf([[ILjava/util/List;)I",
		  "java.lang.String.indexOf(int[][], java.util.List)" },
	};
	AUTO_BUFFER struct buffer bomb = {};

	(void)state;
	assert_null(demangle("main"));
	assert_null(demangle("_Z"));
	assert_null(demangle("LZ4_compress"));
	assert_null(demangle("Lx;y("));
	assert_null(demangle("caml_alloc"));
	buffer_puts(&bomb, "_Z1f1AIiiE");
	for (const char *at = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *at; at++)
		buffer_printf(&bomb, "S_IS%c_S%c_E", *at, *at);
#ifndef HAVE_LIBIBERTY
	need(false, "libiberty");
#endif

	AUTO_FREE char *cut = demangle(buffer_text(&bomb));

	assert_in_range(strlen(cut), 16 * KIB, 17 * KIB);
	assert_non_null(strstr(cut, "...["));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO_FREE char *name = demangle(names[i][0]);

		assert_string_equal(name, names[i][1]);
	}
}

#define symbols_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, finish)

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbols_test(symbols_aliases_and_stubs),
		symbols_test(linked_by_lld),
		symbols_test(with_branch_tracking),
		symbols_test(built_for_aarch64),
		symbols_test(stripped_code_is_grouped),
		symbols_test(static_twins_differ),
		symbols_test(each_absence_has_its_name),
		symbols_test(debuglink_by_build_id),
		symbols_test(debuglink_by_checksum),
		symbols_test(large_checksum_is_left_to_a_worker),
		symbols_test(debug_file_alone),
		symbols_test(mini_debug_info),
		symbols_test(without_build_id),
		symbols_test(deleted_file_through_its_process),
		symbols_test(file_in_another_root),
		symbols_test(one_table_for_one_build),
		symbols_test(stored_in_the_cache),
		symbols_test(table_of_build_ids),
		symbols_test(saved_names),
		symbols_test(fetched_from_debuginfod),
		cmocka_unit_test(names_are_demangled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
