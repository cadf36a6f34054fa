/* Names of the kernel, its modules and the vdso, on a /proc and /sys that the test makes up. */
#include <elf.h>
#include <fcntl.h>

#include "host/kernel.h"
#include "symbols_fixture.h"
#include "testing.h"

#define RECORDED_TEXT 0xffffffffa0000000

static const char kallsyms[] = "0000000000000000 A fixed_percpu_data\n"
			       "ffffffff81000000 T _text\n"
			       "ffffffff81000000 T _stext\n"
			       "ffffffff81000100 T __x64_sys_getpid\n"
			       "ffffffff81000100 t __do_sys_getpid\n"
			       "ffffffff810001f0 T __pfx_schedule\n"
			       "ffffffff81000200 T schedule\n"
			       "ffffffff81000300 T _etext\n"
			       "ffffffff81000400 D some_data\n"
			       "ffffffffc0001040 t in_module\t[a_b]\n"
			       "ffffffffc0002000 t in_other\t[other]\n";

static struct symbols_fixture fixture;

static struct build_id id_of(const char *text)
{
	return build_id_from(text, strlen(text));
}

static void put_note(const char *path, const char id[8])
{
	struct {
		Elf32_Nhdr header;
		char owner[4], id[8];
	} note = { { 4, 8, NT_GNU_BUILD_ID }, "GNU", "" };

	memcpy(note.id, id, sizeof(note.id));
	put_bytes(path, &note, sizeof(note));
}

static void start(void)
{
	symbols_fixture_init(&fixture,
			     (struct binaries_config){ .host = { .proc = "proc", .sys = "sys" } });
}

static int set_up(void **state)
{
	if (enter_scratch(state))
		return -1;
	put_file("proc/kallsyms", kallsyms);
	put_file("proc/modules", "other 4096 0 - Live 0xffffffffc0002000\n"
				 "a_b 4096 0 - Live 0xffffffffc0001000 (O)\n");
	put_note("sys/kernel/notes", "kernel-1");
	put_note("sys/module/a_b/notes/.note.gnu.build-id", "module-1");
	start();
	return 0;
}

static int tear_down(void **state)
{
	symbols_fixture_deinit(&fixture);
	return leave_scratch(state);
}

static struct binary *use(enum binary_kind kind, const char *path, struct build_id id,
			  uint64_t extent)
{
	return symbols_use(&fixture,
			   (struct binary_identity){
				   .kind = kind, .path = path, .build_id = id, .extent = extent },
			   (struct mapped_by){});
}

static struct binary *use_kernel(const char *id)
{
	return use(BINARY_KERNEL, KERNEL_PATH "_text", id_of(id), RECORDED_TEXT);
}

#define assert_name(binary, offset, name)                                                          \
	assert_string_equal(symbols_name(&fixture, binary, offset), name)

static void running_kernel_at_another_address(void **state)
{
	struct binary *kernel = use_kernel("kernel-1");

	(void)state;
	assert_string_equal(kernel->name->text, KERNEL_PATH);
	assert_name(kernel, 0x110, "__do_sys_getpid");
	assert_name(kernel, 0x2ff, "schedule");
	assert_name(kernel, 0x410, "[kernel.kallsyms]+0x410");
	assert_string_equal(symbols_function(&fixture, kernel, 0x200, 0, true)->name->text,
			    "__do_sys_getpid");
}

static void other_kernels_get_no_names(void **state)
{
	(void)state;
	assert_name(use_kernel("kernel-2"), 0x200, "[unknown: another kernel]");
	assert_name(use_kernel(""), 0x200, "[unknown: another kernel]");
}

static void hidden_addresses(void **state)
{
	(void)state;
	assert_name(use(BINARY_KERNEL, KERNEL_PATH "_text", id_of("kernel-1"), 0), 0x200,
		    "[unknown: kernel addresses hidden]");
	put_file("proc/kallsyms", "0000000000000000 T _text\n0000000000000000 T schedule\n");
	assert_name(use_kernel("kernel-1"), 0x200, "[unknown: kernel addresses hidden]");
}

static void cached_across_an_upgrade(void **state)
{
	(void)state;
	use_kernel("kernel-1");
	binaries_store(fixture.binaries, fixture.used, 1);
	symbols_fixture_deinit(&fixture);
	put_note("sys/kernel/notes", "kernel-2");
	put_file("proc/kallsyms", "ffffffff81000000 T _text\nffffffff81000200 T wrong\n");
	start();
	assert_name(use_kernel("kernel-1"), 0x200, "schedule");
}

static void a_copy_that_is_cut_short_is_ignored(void **state)
{
	(void)state;
	use_kernel("kernel-1");
	binaries_store(fixture.binaries, fixture.used, 1);
	symbols_fixture_deinit(&fixture);
	assert_true(
		shell("sed -i '/schedule/,$d' \"$(find . -name kallsyms ! -path './proc/*')\""));
	start();
	assert_name(use_kernel("kernel-1"), 0x200, "schedule");
}

static void vmlinux_from_the_table(void **state)
{
	(void)state;
	put_file("k.s", ".text\n_text: .skip 64\nin_image: .skip 64\n");
	if (!shell("cc -nostdlib -static -Wl,--build-id,-e0 k.s -o vmlinux 2>/dev/null")) {
		print_message("needs a compiler\n");
		skip();
	}

	AUTO_CLOSE int fd = open("vmlinux", O_RDONLY);
	struct build_id id = build_id_of_file(fd);
	struct binary *kernel = use_kernel("");

	assert_ok(binaries_expect(fixture.binaries, path_format("%s/vmlinux", getenv("HOME")).text,
				  &id, true));
	assert_string_equal(kernel->name->text, "[kernel.vmlinux]");
	assert_name(kernel, 70, "in_image");
}

static void modules(void **state)
{
	struct build_id id = id_of("module-1");

	(void)state;
	assert_ok(binaries_expect(fixture.binaries, "[a_b]", &id, true));

	struct binary *module = use(BINARY_MODULE, "/lib/modules/1/a-b.ko.xz", id_of(""), 0);

	assert_string_equal(module->name->text, "[a_b]");
	assert_name(module, 0x50, "in_module");
	assert_name(use(BINARY_MODULE, "[a_b]", id_of("module-2"), 0), 0x50,
		    "[unknown: another kernel]");
}

static void generated_code(void **state)
{
	struct binary *program = use(BINARY_KSYMBOL, "bpf_prog_12_filter", id_of(""), 64);

	(void)state;
	assert_string_equal(program->name->text, "bpf_prog_12_filter");
	assert_name(program, 8, "bpf_prog_12_filter");
}

static void vdso(void **state)
{
	struct build_id id = host_vdso_build_id();
	bool has_clock = false;

	(void)state;
	assert_name(use(BINARY_VDSO, "[vdso]", id_of("other"), 0), 0, "[unknown: another kernel]");
	if (!id.size) {
		print_message("needs a vdso with a build-id\n");
		skip();
	}

	struct binary *binary = use(BINARY_VDSO, "[vdso]", id, 0);

	for (uint64_t offset = 0; offset < 16 * KIB; offset += 4)
		has_clock |= !!strstr(symbols_name(&fixture, binary, offset), "clock_gettime");
	assert_true(has_clock);
}

#define kernel_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		kernel_test(running_kernel_at_another_address),
		kernel_test(other_kernels_get_no_names),
		kernel_test(hidden_addresses),
		kernel_test(cached_across_an_upgrade),
		kernel_test(a_copy_that_is_cut_short_is_ignored),
		kernel_test(vmlinux_from_the_table),
		kernel_test(modules),
		kernel_test(generated_code),
		kernel_test(vdso),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
