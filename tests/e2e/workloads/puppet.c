/*
 * Does what its arguments say, one step after the other. Times are CPU seconds. -DHOT=NAME names
 * the function that burns, so that two builds differ in little else. It also builds as a library.
 *
 *   burn SECONDS       in HOT
 *   hidden SECONDS     in a static function
 *   library PATH       load it, burn in its HOT, unload it
 *   load PATH          load it and keep it
 *   call SECONDS       burn in the HOT of the library that was loaded
 *   plt SECONDS        call libc through the PLT
 *   vdso SECONDS       read the clock
 *   jit SLOT           burn in generated code, at one of a few addresses
 *   map SLOT=NAME      name that code in the perf map
 *   dump SLOT=NAME     name it in a jitdump
 *   bpf NAME           load a BPF program, attached to nothing
 *   filter SECONDS     have the kernel test-run that program
 *   storm COUNT        fork children that exit at once
 *   fork -             go on in a child, while the parent waits
 *   exec PATH          go on in another program
 *   memfd PATH         go on in a copy of it in memory
 *   chroot PATH, rename NAME, shell COMMAND, sleep SECONDS
 *   signal -           ask the parent, a ptop, for a snapshot
 *   say FILE           create it, with the pid in it
 *   await FILE         wait until it exists
 *   busy FILE          the same, but with some work in libc, so that each poll has samples
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef HOT
#define HOT original
#endif
#define DISTINCT __attribute__((noinline, used))
#define STEP_SECONDS 0.06
#define SLOT_SIZE 256
#define UNSUPPORTED 77
#define FOR(seconds) for (double end = used() + (seconds); used() < end;)

static volatile unsigned long total;
static void (*loaded)(double);
static int program = -1;

static uint64_t nanoseconds(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static double used(void)
{
	return nanoseconds(CLOCK_THREAD_CPUTIME_ID) / 1e9;
}

static void must(int holds, const char *what)
{
	if (!holds) {
		perror(what);
		exit(1);
	}
}

DISTINCT void HOT(double seconds)
{
	FOR(seconds)
	for (unsigned long i = 0; i < 200000; i++)
		total += i ^ 1; /* the hot line */
}

void (*const entry)(double) = HOT;

DISTINCT static void hidden(double seconds)
{
	FOR(seconds)
	for (unsigned long i = 0; i < 200000; i++)
		total += i ^ 2;
}

static void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);

	must(library != NULL, path);
	loaded = *(void (**)(double))dlsym(library, "entry");
	return library;
}

/* It refers to nothing outside itself, so a copy runs anywhere. */
DISTINCT __attribute__((section("pattern"), no_stack_protector)) static void count_down(void)
{
	for (volatile int i = 200000; i; i--)
		;
}

extern const char __start_pattern[], __stop_pattern[];

static char *slot(const char *number)
{
	static char *slots;

	if (!slots) {
		/* At the same address after an exec, where a stale map would name it. */
		slots = mmap((void *)(uintptr_t)0x1000000000, 4096,
			     PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			     0);
		must(slots != MAP_FAILED, "mmap");
		for (int at = 0; at < 4096; at += SLOT_SIZE)
			memcpy(slots + at, __start_pattern, __stop_pattern - __start_pattern);
		__builtin___clear_cache(slots, slots + 4096);
	}
	return slots + SLOT_SIZE * atoi(number);
}

/* Each slot is spelled as another runtime does it. */
static void name_in_map(const char *what)
{
	static const char *const formats[] = { "%lx %x %s\n", "0x%016lx 0x%016x %s\n",
					       "%016lX %X %s\r\n" };
	char path[64];

	sprintf(path, "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "a");

	must(map != NULL, path);
	fprintf(map, formats[atoi(what) % 3], (unsigned long)slot(what), SLOT_SIZE,
		strchr(what, '=') + 1);
	fclose(map);
}

static int open_dump(void)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 0, 0, getpid() };
	char path[64];

	sprintf(path, "jit-%d.dump", getpid());

	int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);

	must(write(fd, header, sizeof(header)) > 0, path);
	must(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED, path);
	return fd;
}

static void name_in_dump(const char *what)
{
	static int fd;
	struct {
		uint32_t type, size;
		uint64_t time;
		uint32_t pid, tid;
		uint64_t vma, start, length, index;
		char rest[64 + SLOT_SIZE];
	} record = { .size = sizeof(record), .pid = getpid(), .length = SLOT_SIZE };

	fd = fd ?: open_dump();
	record.vma = record.start = (uintptr_t)slot(what);
	record.time = nanoseconds(CLOCK_MONOTONIC);
	memcpy(stpcpy(record.rest, strchr(what, '=') + 1) + 1, slot(what), SLOT_SIZE);
	must(write(fd, &record, sizeof(record)) > 0, "write");
}

static void load_program(const char *name)
{
	static struct bpf_insn code[2000];
	union bpf_attr attr = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				.insn_cnt = 2000,
				.insns = (uintptr_t)code,
				.license = (uintptr_t) "" };

	for (int i = 0; i < 2000; i++)
		code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3 };
	code[0].code = BPF_ALU64 | BPF_MOV | BPF_K;
	code[1999] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	strncpy(attr.prog_name, name, sizeof(attr.prog_name) - 1);
	program = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
	if (program < 0)
		exit(UNSUPPORTED);
}

static void run_program(void)
{
	static char packet[64];
	static union bpf_attr attr;

	attr.test.prog_fd = program;
	attr.test.data_in = (uintptr_t)packet;
	attr.test.data_size_in = sizeof(packet);
	attr.test.repeat = 1000;
	if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof(attr)))
		exit(UNSUPPORTED);
}

static void exec_from_memory(char **words)
{
	int copy = memfd_create("puppet", MFD_CLOEXEC);

	must(sendfile(copy, open(*words, O_RDONLY), NULL, 1 << 30) > 0, *words);
	must(!fexecve(copy, words, environ), "fexecve");
}

static void go_on_in_child(void)
{
	int status;

	if (fork())
		exit(wait(&status) < 0 || status);
}

static void storm(int count)
{
	while (count--) {
		if (!vfork())
			_exit(0);
		wait(NULL);
	}
}

static void say(const char *path)
{
	char draft[64];

	sprintf(draft, "draft-%d", getpid());

	FILE *file = fopen(draft, "w");

	must(file && fprintf(file, "%d", getpid()) && !fclose(file) && !rename(draft, path), path);
}

static pid_t recorder;

/* Once the recorder has died, the parent is init or a subreaper, which must get no signal. */
static void ask_for_snapshot(void)
{
	char path[64], name[32] = "";

	sprintf(path, "/proc/%d/comm", recorder);

	FILE *comm = fopen(path, "r");

	must(comm && fgets(name, sizeof(name), comm) && !fclose(comm), path);
	if (recorder > 1 && getppid() == recorder && strstr(name, "ptop"))
		kill(recorder, SIGUSR2);
}

static void step(const char *verb, char **rest)
{
	const char *word = *rest;
	double amount = atof(word);

#define ON(name) else if (!strcmp(verb, name))
	/* clang-format off */
	if (!strcmp(verb, "burn")) HOT(amount);
	ON("hidden") hidden(amount);
	ON("library") { void *library = load(word); loaded(STEP_SECONDS); dlclose(library); }
	ON("load") load(word);
	ON("call") loaded(amount);
	ON("plt") FOR(amount) for (int i = 0; i < 100000; i++) total += (labs)(i);
	ON("vdso") FOR(amount) for (int i = 0; i < 10000; i++) nanoseconds(CLOCK_MONOTONIC_COARSE);
	ON("jit") FOR(STEP_SECONDS) ((void (*)(void))slot(word))();
	ON("map") name_in_map(word);
	ON("dump") name_in_dump(word);
	ON("bpf") load_program(word);
	ON("filter") FOR(amount) run_program();
	ON("storm") storm((int)amount);
	ON("fork") go_on_in_child();
	ON("exec") must(!execv(word, rest), word);
	ON("memfd") exec_from_memory(rest);
	ON("chroot") must(!chroot(word) && !chdir("/"), word);
	ON("rename") prctl(PR_SET_NAME, word);
	ON("shell") must(!system(word), word);
	ON("sleep") usleep(amount * 1e6);
	ON("signal") ask_for_snapshot();
	ON("say") say(word);
	ON("await") while (access(word, F_OK)) usleep(2000);
	ON("busy") while (access(word, F_OK)) { FOR(0.002) total += rand(); usleep(5000); }
	else exit(2);
	/* clang-format on */
}

int main(int argc, char **argv)
{
	recorder = getppid();
	for (int i = 1; i + 1 < argc; i += 2)
		step(argv[i], argv + i + 1);
	return 0;
}
