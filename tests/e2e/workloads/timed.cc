/*
 * Functions that end in every way that a probe could get wrong. Build it with -O2.
 * usage: timed MODE
 *
 * Each mode calls the function of its name, and prints a result that depends on all that was
 * computed. Unless a comment says otherwise, there are 100 calls, and every tenth sleeps 20 ms.
 */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define NAMED extern "C" __attribute__((noipa))
#define CALLS 100

static unsigned long result;

NAMED void nap(void)
{
	usleep(20000);
	result++;
}

NAMED void work(int number)
{
	result = result * 31 + number;
	if (number % 10 == 9)
		nap();
	result ^= 5;
}

NAMED void plain(int number)
{
	work(number);
	result++;
}

/* Every fourth call throws, through a destructor. Five of the slow calls do not. */
NAMED void throws(int number)
{
	struct guard {
		~guard() { result += 7; }
	} guard;

	work(number);
	if (number % 4 == 3)
		throw number;
}

static jmp_buf landing;

/* The same by a longjmp. */
NAMED void jumps(int number)
{
	work(number);
	if (number % 4 == 3)
		longjmp(landing, 1);
	result++;
}

NAMED void tail(int number)
{
	result++;
	work(number);
}

static void (*volatile handler)(int) = work;

NAMED void indirect(int number)
{
	result++;
	handler(number);
}

__attribute__((cold, noipa)) static void complain(void)
{
	nap();
	result++;
}

/* Its slow calls return from its cold part. */
NAMED int cold(int number)
{
	if (number % 10 == 9) {
		complain();
		return (int)++result;
	}
	return number * 3;
}

/* Each call from outside makes five in all. */
NAMED void recursive(int number, int depth)
{
	if (depth)
		recursive(number, depth - 1);
	else
		work(number);
	result++;
}

/* Its first instruction is the head of a loop. */
NAMED void loops(volatile int *left)
{
	while (--*left > 0)
		;
}

NAMED void vector(const float *from, float *to)
{
#if defined(__x86_64__)
	/* Linux 6.1 would take this instruction for a jump, and skip it. */
	if (__builtin_cpu_supports("avx"))
		__asm__("vmovups (%0), %%xmm0; vpor (%1), %%xmm0, %%xmm0; vmovups %%xmm0, (%1)" ::"r"(from), "r"(to) : "xmm0", "memory");
#endif
	to[0] += from[1];
}

static ucontext_t scheduler, fibers[2];
static int running;

/* Two fibers make half of the calls each, and each call yields to the other fiber. */
NAMED void yields(int number)
{
	int self = running;

	swapcontext(&fibers[self], &scheduler);
	work(number);
	result++;
}

static void run_fiber(void)
{
	for (int number = 0; number < CALLS / 2; number++)
		yields(number);
}

static void run_fibers(void)
{
	static char stacks[2][1 << 16];

	for (int i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = { stacks[i], 0, sizeof(stacks[i]) };
		fibers[i].uc_link = &scheduler;
		makecontext(&fibers[i], run_fiber, 0);
	}
	for (int turn = 0; turn < CALLS + 2; turn++)
		swapcontext(&scheduler, &fibers[running = turn % 2]);
}

NAMED void forked(int number)
{
	work(number);
	result++;
}

/* Four workers make 100 calls each, once they have started up. */
static void run_workers(void)
{
	/* A file begins with its first sample. */
	while (clock() < CLOCKS_PER_SEC / 20)
		;
	for (int worker = 0; worker < 4; worker++) {
		if (fork())
			continue;
		usleep(300000);
		for (int number = 0; number < CALLS; number++)
			forked(number);
		_exit((int)(result % 251));
	}
	for (int status; wait(&status) > 0;)
		result += status;
}

/* It has one call, which is still running when the program ends a second later. */
NAMED void *stuck(void *unused)
{
	sleep(100);
	result++;
	return unused;
}

/* It has one call, which throws. Then the program sleeps for a second. */
NAMED void escapes(void)
{
	throw 1;
}

/* It is called as fast as can be: from a byte on standard input on, for two seconds. */
NAMED void hot(void)
{
	result++;
}

static void run_hot(void)
{
	char byte;

	if (read(0, &byte, 1) < 0)
		exit(1);
	for (time_t end = time(NULL) + 3; time(NULL) < end;)
		hot();
	result = 0;
}

/* After a byte on standard input it forks 300 workers, which wait for its end, and prints the last. */
static void run_crowd(void)
{
	char byte;
	pid_t last = 0;

	if (read(0, &byte, 1) < 0)
		exit(1);
	for (int worker = 0; worker < 300; worker++)
		if (!(last = fork()))
			_exit(read(0, &byte, 1) < 0);
	printf("%d\n", last);
	fflush(stdout);
	while (wait(NULL) > 0)
		;
}

static inline __attribute__((always_inline)) void inlined(int number)
{
	result += number;
}

NAMED void spin(long microseconds)
{
	for (clock_t end = clock() + microseconds; clock() < end;)
		for (volatile int i = 0; i < 5000; i = i + 1)
			;
}

NAMED void render(void)
{
	spin(1000);
	result++;
}

NAMED void rebuild(void)
{
	spin(60000);
	result++;
}

NAMED void between(void)
{
	spin(3000);
	result++;
}

/* Of each 50 calls, one also computes for 60 ms, and one sleeps as long. */
NAMED void serve(int number)
{
	if (number % 50 == 20)
		rebuild();
	for (int i = 0; i < 3 && number % 50 == 40; i++)
		nap();
	render();
	result++;
}

static void call_once(const char *mode, int number)
{
	static const float from[4] = { 1, 2, 3, 4 };
	float to[4] = { (float)number };
	volatile int left = 5;

	if (!strcmp(mode, "plain"))
		plain(number);
	if (!strcmp(mode, "throws"))
		throws(number);
	if (!strcmp(mode, "jumps") && !setjmp(landing))
		jumps(number);
	if (!strcmp(mode, "tail"))
		tail(number);
	if (!strcmp(mode, "indirect"))
		indirect(number);
	if (!strcmp(mode, "cold"))
		result += cold(number);
	if (!strcmp(mode, "recursive"))
		recursive(number, 4);
	if (!strcmp(mode, "loops"))
		loops(&left);
	if (!strcmp(mode, "vector"))
		vector(from, to);
	if (!strcmp(mode, "escapes") && !number)
		escapes();
	inlined((int)(to[0] + to[2]));
	usleep(!strcmp(mode, "indirect") && !number ? 600000 : 500);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "plain";
	pthread_t thread;

	for (int number = 0; !strcmp(mode, "serve") && number < (argc > 2 ? atoi(argv[2]) : 4 * 50); number++) {
		serve(number);
		between();
	}
	if (!strcmp(mode, "yields"))
		run_fibers();
	if (!strcmp(mode, "forked"))
		run_workers();
	if (!strcmp(mode, "crowd"))
		run_crowd();
	if (!strcmp(mode, "hot"))
		run_hot();
	if (!strcmp(mode, "stuck"))
		pthread_create(&thread, NULL, stuck, NULL);
	for (int number = 0; number < CALLS; number++) {
		try {
			call_once(mode, number);
		} catch (int thrown) {
			result += thrown;
		}
	}
	if (!strcmp(mode, "stuck") || !strcmp(mode, "escapes"))
		sleep(1);
	printf("%lu\n", result);
	return 0;
}
