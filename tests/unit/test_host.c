/* Reading /proc and /sys, from made-up trees. */
#include <inttypes.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "host/bpf.h"
#include "host/cgroups.h"
#include "host/file_locks.h"
#include "host/kernel.h"
#include "host/sockets.h"
#include "host/tasks.h"
#include "testing.h"

static const struct host host = { .proc = "proc", .sys = "sys" };

static struct error *print_record(void *context, const struct record *record)
{
	const struct mmap_record *mmap = &record->mmap;

	if (record->type == PERF_RECORD_CGROUP)
		buffer_printf(context, "%s;", record->cgroup.path);
	else
		buffer_printf(context, "%" PRIx64 "+%" PRIx64 " %s %s;", mmap->start, mmap->length,
			      mmap->path, build_id_format(&mmap->build_id).text);
	return NULL;
}

static void cpus_and_settings_are_read(void **state)
{
	AUTO(recording_deinit) struct recording recording = {};
	uint64_t busy[3] = {}, tick = SECOND / sysconf(_SC_CLK_TCK);

	(void)state;
	assert_fails(host_describe(&host, &recording), "cpu/online");
	put_file("sys/devices/system/cpu/online", "0,2\n");
	put_file("sys/devices/system/cpu/present", "0-3\n");
	put_file("proc/cpuinfo", "processor\t: 0\nmodel name\t: Imaginary 9000\nflags\t: x\n");
	put_file("proc/sys/kernel/perf_event_paranoid", "-1\n");
	put_file("proc/stat", "cpu  9 9 9 9 9 9 9\ncpu0 1 2 3 400 500 6 7 8\n"
			      "cpu2 1 0 0 0 0 0 0\ncpu9 5 0 0 0 0 0 0\nintr 1\n");
	assert_ok(host_describe(&host, &recording));
	assert_true(recording.cpus_online == 2 && recording.cpus_available == 4);
	assert_string_equal(recording.cpu_model, "Imaginary 9000");
	assert_true(host_setting(&host, "perf_event_paranoid", 2) == -1);
	assert_int_equal(host_setting(&host, "missing", 2), 2);
	assert_ok(host_busy_times(&host, busy, ARRAY_SIZE(busy)));
	assert_true(busy[0] == 19 * tick && !busy[1] && busy[2] == tick);
}

static void tasks_are_listed_and_described(void **state)
{
	AUTO_VECTOR i32_vector pids = {}, tids = {};
	struct task_status status;
	char name[TASK_NAME_SIZE];

	(void)state;
	put_file("proc/100/status",
		 "Name:\tx\\nTgid:\t1\nState:\tZ (zombie)\nTgid:\t100\nPPid:\t9\n"
		 "Uid:\t1\t2\t3\t4\nNStgid:\t100\t7\nThreads:\t2\n");
	put_file("proc/100/task/101/comm", "two\nlines\n");
	put_file("proc/9/status", "");
	put_file("proc/uptime", "");
	assert_ok(host_list_processes(&host, &pids));
	assert_true(pids.count == 2 && pids.items[0] == 9 && pids.items[1] == 100);
	assert_ok(host_list_threads(&host, 100, &tids));
	assert_ok(host_list_threads(&host, 555, &tids));
	assert_true(tids.count == 1 && tids.items[0] == 101);
	assert_true(host_task_name(&host, 100, 101, name));
	assert_string_equal(name, "two\nlines");
	assert_true(host_task_status(&host, 100, &status));
	assert_true(status.pid == 100 && status.parent == 9 && status.inner_pid == 7);
	assert_true(status.uid == 2 && status.threads == 2 && status.is_zombie);
	assert_false(host_task_status(&host, 9, &status));
	assert_false(host_task_exists(&host, 555));
}

static void status_is_read_past_many_groups(void **state)
{
	AUTO_BUFFER struct buffer text = {};
	struct task_status status;

	(void)state;
	buffer_puts(&text, "Name:\tx\nTgid:\t100\nGroups:\t");
	for (int group = 0; group < 65536; group++)
		buffer_printf(&text, "%d ", group);
	buffer_puts(&text, "\nNStgid:\t100\t7\nThreads:\t2\n");
	put_file("proc/100/status", buffer_text(&text));
	assert_true(host_task_status(&host, 100, &status));
	assert_int_equal(status.inner_pid, 7);
	assert_int_equal(status.threads, 2);
}

static void only_executable_maps_are_sent(void **state)
{
	AUTO_BUFFER struct buffer sent = {};

	(void)state;
	put_file("proc/5/task/5/maps", "1000-2000 r--p 00000000 08:01 12   /data\n"
				       "2000-5000 r-xp 00001000 08:01 12   /a b\\012c (deleted)\n"
				       "9000-8000 r-xp 00000000 08:01 12   /backwards\n"
				       "nonsense\n"
				       "a000-b000 rwxp 00000000 00:00 0 \n");
	assert_ok(host_scan_maps(&host, 5, 5, print_record, &sent));
	assert_ok(host_scan_maps(&host, 6, 6, print_record, &sent));
	assert_string_equal(buffer_text(&sent), "2000+3000 /a b\nc (deleted) ;a000+1000 //anon ;");
}

static void put_build_id_note(const char *path, const char id[4])
{
	AUTO_BUFFER struct buffer note = {};

	buffer_add(&note, (uint32_t[]){ 4, 4, 3 }, 3 * sizeof(uint32_t));
	buffer_string(&note, "GNU");
	buffer_add(&note, id, 4);
	put_bytes(path, note.data, note.size);
}

static void the_kernel_and_its_modules_are_mapped(void **state)
{
	AUTO_BUFFER struct buffer sent = {};

	(void)state;
	put_file("proc/kallsyms", "0000000000000000 A fixed\nffffffff81000000 T _stext\n");
	put_file("proc/iomem",
		 "00100000-bfffffff : System RAM\n  01000000-01ffffff : Kernel code\n");
	put_file("proc/modules", "late 4096 0 - Live 0xffffffffc0002000 (O)\n"
				 "hidden 4096 0 - Live 0x0000000000000000\n"
				 "early 8192 1 late, Live 0xffffffffc0000000\n");
	put_build_id_note("sys/kernel/notes", "kern");
	put_build_id_note("sys/module/late/notes/.note.gnu.build-id", "late");
	assert_ok(host_scan_kernel(&host, print_record, &sent));
	assert_ok(host_scan_modules(&host, print_record, &sent));
	assert_string_equal(
		buffer_text(&sent),
		"ffffffff81000000+1000000 [kernel.kallsyms]_stext 6b65726e;"
		"ffffffffc0000000+2000 [early] ;ffffffffc0002000+1000 [late] 6c617465;");
}

/* A main function and one that it calls, attached to nothing. Gives where they are. */
static int load_two_functions(uint64_t addresses[2])
{
	static const struct bpf_insn code[] = {
		{ .code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = 1 },
		{ .code = BPF_JMP | BPF_EXIT },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	struct bpf_prog_info info = { .nr_jited_ksyms = 2, .jited_ksyms = (uintptr_t)addresses };
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	attr.insn_cnt = ARRAY_SIZE(code);
	attr.insns = (uintptr_t)code;
	attr.license = (uintptr_t) "";
	strcpy(attr.prog_name, "outer");

	int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));

	memset(&attr, 0, sizeof(attr));
	attr.info.bpf_fd = fd;
	attr.info.info_len = sizeof(info);
	attr.info.info = (uintptr_t)&info;
	syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &attr, sizeof(attr));
	return fd;
}

struct wanted_function {
	uint64_t address;
	struct path name;
};

static struct error *keep_name(void *context, const struct record *record)
{
	struct wanted_function *wanted = context;

	if (record->ksymbol.address == wanted->address)
		wanted->name = path_format("%s", record->ksymbol.name);
	return NULL;
}

static struct path bpf_name_at(uint64_t address)
{
	struct wanted_function wanted = { .address = address };

	assert_ok(host_scan_bpf(&host, keep_name, &wanted));
	return wanted.name;
}

static void bpf_subprograms_have_their_own_names(void **state)
{
	uint64_t addresses[2] = {};
	AUTO_CLOSE int fd = load_two_functions(addresses);

	(void)state;
	if (fd < 0 || !addresses[1] || !*bpf_name_at(addresses[0]).text) {
		print_message("this kernel does not compile and list BPF programs for us\n");
		skip();
	}
	assert_non_null(strstr(bpf_name_at(addresses[0]).text, "_outer"));
	assert_int_equal(strlen(bpf_name_at(addresses[1]).text),
			 strlen("bpf_prog_") + 2 * (size_t)BPF_TAG_SIZE);
	put_file("proc/kallsyms",
		 path_format("%" PRIx64 " t bpf_prog_1_inner\t[bpf]\n", addresses[1]).text);
	assert_string_equal(bpf_name_at(addresses[1]).text, "bpf_prog_1_inner");
}

static void kallsyms_lines_are_split(void **state)
{
	struct kallsyms_line symbol;

	(void)state;
	assert_true(parse_kallsyms_line((char[]){ "c0001000 t probe\t[e1000]" }, &symbol));
	assert_true(symbol.address == 0xc0001000 && symbol.type == 't');
	assert_false(parse_kallsyms_line((char[]){ "c0001000 t" }, &symbol));
	assert_false(parse_kallsyms_line((char[]){ "10000000000000000 t big" }, &symbol));

	char line[] = "1 T probe\t[e1000]";

	assert_true(parse_kallsyms_line(line, &symbol));
	assert_string_equal(symbol.name, "probe");
	assert_string_equal(symbol.module, "[e1000]");
}

static void the_perf_event_hierarchy_is_preferred(void **state)
{
	AUTO_BUFFER struct buffer sent = {};

	(void)state;
	put_file("proc/self/mounts", "none unified cgroup2 rw 0 0\nnone cpu cgroup rw,cpu 0 0\n"
				     "none events cgroup rw,perf_event 0 0\n");
	put_file("events/a/b/tasks", "");
	assert_string_equal(host_find_mount(&host, "tracefs", NULL).text, "");
	assert_ok(host_scan_cgroups(&host, print_record, &sent));
	assert_string_equal(buffer_text(&sent), "/;/a;/a/b;");
}

static struct error *print_socket(void *text, uint64_t inode, const char *name, UNUSED bool *stop)
{
	buffer_printf(text, "%" PRIu64 " %s;", inode, name);
	return NULL;
}

static void sockets_are_named_by_their_peers(UNUSED void **state)
{
	AUTO_BUFFER struct buffer text = {};

	put_file("proc/7/net/tcp", "  sl  local_address rem_address   st\n"
				   "   0: 0100007F:9C40 0100007F:1538 01 00000000:00000000 "
				   "00:00000000 00000000  1000 0 71 1 0 20 4 30 10 -1\n"
				   "   1: 00000000:0050 00000000:0000 0A 00000000:00000000 "
				   "00:00000000 00000000     0 0 72 1 0 100 0 0 10 0\n");
	put_file(
		"proc/7/net/tcp6",
		"   0: 00000000000000000000000001000000:9C41 00000000000000000000000001000000:01BB "
		"01 00000000:00000000 00:00000000 00000000 0 0 73 1\n"
		"   1: 0000000000000000FFFF00000100007F:9C42 0000000000000000FFFF00000200000A:0016 "
		"01 00000000:00000000 00:00000000 00000000 0 0 74 1\n");
	put_file("proc/7/net/unix",
		 "Num       RefCount Protocol Flags    Type St Inode Path\n"
		 "0000000000000000: 00000003 00000000 00000000 0001 03 75 /run/a b.sock\n"
		 "0000000000000000: 00000003 00000000 00000000 0001 03 76\n");
	assert_ok(host_visit_sockets(&host, 7, print_socket, &text));
	assert_string_equal(buffer_text(&text),
			    "71 tcp 127.0.0.1:5432;72 tcp listen 0.0.0.0:80;73 tcp [::1]:443;74 "
			    "tcp 10.0.0.2:22;75 unix /run/a b.sock;76 unix 76;");
}

static void each_waiter_for_a_file_has_the_holder_above_it(UNUSED void **state)
{
	const struct lock_waiter expected[] = { { 11, 10, 500 }, { 12, 10, 500 }, { 13, -1, 501 } };
	AUTO_VECTOR lock_waiter_vector waiters = {};

	put_file("proc/locks", "1: FLOCK  ADVISORY  WRITE 10 08:01:500 0 EOF\n"
			       "1: -> FLOCK  ADVISORY  WRITE 11 08:01:500 0 EOF\n"
			       "1:  -> FLOCK  ADVISORY  WRITE 12 08:01:500 0 EOF\n"
			       "2: OFDLCK ADVISORY  READ -1 08:01:501 0 9\n"
			       "2: -> POSIX  ADVISORY  WRITE 13 08:01:501 0 9\n");
	assert_ok(host_list_lock_waiters(&host, &waiters));
	assert_int_equal(waiters.count, ARRAY_SIZE(expected));
	assert_memory_equal(waiters.items, expected, sizeof(expected));
}

static void throttling_includes_that_of_the_cgroups_above(UNUSED void **state)
{
	put_file("proc/7/cgroup", "0::/pod/web\n");
	put_file("groups/pod/cpu.stat", "nr_throttled 2\nthrottled_usec 3000\n");
	put_file("groups/pod/web/cpu.stat", "nr_throttled 1\nthrottled_usec 40\n");
	assert_int_equal(host_throttled_time(&host, "groups", 7), 3040000);
	put_file("proc/8/cgroup", "3:cpu,cpuacct:/old\n0::/pod/web\n");
	put_file("groups/old/cpu.stat", "nr_throttled 1\nthrottled_time 55\n");
	assert_int_equal(host_throttled_time(&host, "groups", 8), 55);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(cpus_and_settings_are_read),
		scratch_test(tasks_are_listed_and_described),
		scratch_test(status_is_read_past_many_groups),
		scratch_test(only_executable_maps_are_sent),
		scratch_test(the_kernel_and_its_modules_are_mapped),
		scratch_test(bpf_subprograms_have_their_own_names),
		cmocka_unit_test(kallsyms_lines_are_split),
		scratch_test(the_perf_event_hierarchy_is_preferred),
		scratch_test(sockets_are_named_by_their_peers),
		scratch_test(each_waiter_for_a_file_has_the_holder_above_it),
		scratch_test(throttling_includes_that_of_the_cgroups_above),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
