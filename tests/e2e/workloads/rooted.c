/*
 * A process that depends on the folder that it is given for more than its program. It says when it
 * has begun, and then needs nothing from that folder.
 *
 *   rooted root FOLDER    has it as its root, and spins in in_program and in code that it generates
 *   rooted stack FILE     spins in in_program, while a thread sleeps on a stack mapped from FILE
 *
 * The generated code is at CODE_ADDRESS.
 */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define CODE_ADDRESS ((void *)0x70000000)
#define FILE_SIZE (1 << 20)

static volatile unsigned long total;
static volatile int is_asleep;

__attribute__((noinline)) void in_program(void)
{
	for (int i = 0; i < 1000000; i++)
		total += i;
}

/* It has a section of its own, so that it can be copied. */
__attribute__((section("copied"), noinline, used)) void original(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

static void sleep_for_good(void)
{
	is_asleep = 1;
	for (;;)
		pause();
}

/* The stack begins in the middle, so that the pages above it are never read from the file. */
static void *sleep_in_file(void *path)
{
	int fd = open(path, O_RDONLY);
	ucontext_t context;

	getcontext(&context);
	context.uc_stack.ss_sp = mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	context.uc_stack.ss_size = FILE_SIZE / 2;
	close(fd);
	makecontext(&context, sleep_for_good, 0);
	setcontext(&context);
	return NULL;
}

int main(int count, char **words)
{
	extern char __start_copied[], __stop_copied[];
	char *code = mmap(CODE_ADDRESS, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	int has_root = count == 3 && !strcmp(words[1], "root");
	pthread_t thread;

	memcpy(code, __start_copied, __stop_copied - __start_copied);
	__builtin___clear_cache(code, code + 4096);
	if (has_root ? chroot(words[2]) : pthread_create(&thread, NULL, sleep_in_file, words[2]))
		return 1;
	while (!has_root && !is_asleep)
		;
	if (write(1, ".", 1) != 1)
		return 1;
	for (;;) {
		in_program();
		if (has_root)
			((void (*)(void))code)();
	}
}
