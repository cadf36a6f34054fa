/*
 * Stacks that are hard to take. Each mode spends its time in a leaf without a frame.
 *
 *   stacks leaf SECONDS     main > outer > middle > spin
 *   stacks sort SECONDS     main > sorter > qsort > by_value > middle > spin
 *   stacks turn SECONDS     as leaf, then as sort, for half the time each
 *   stacks large SECONDS    main > large_frame, which holds 40 KB > middle > spin
 *   stacks huge SECONDS     the same with 400 KB
 *   stacks deep SECONDS     main > descend, 300 deep > middle > spin
 *   stacks thread SECONDS   in a thread, in_thread > sorter and so on
 *   stacks fiber SECONDS    on a stack of its own, in_fiber > outer > middle > spin
 *   stacks bare SECONDS     main > call_bare > bare, which has no unwind rules and pushes twice
 *   stacks signal SECONDS   main > signaller > a signal > handler > middle > spin
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef __GLIBC__
#include <ucontext.h>
#endif

#if __has_attribute(noclone)
#define DISTINCT __attribute__((noinline, noclone, used))
#else
#define DISTINCT __attribute__((noinline, used))
#endif
#define ROUNDS 2000000

static volatile unsigned long total;
static double seconds;

DISTINCT void spin(void)
{
	for (unsigned long i = 0; i < ROUNDS; i++)
		total += i;
}

DISTINCT void middle(void)
{
	spin();
	total++;
}

DISTINCT void outer(void)
{
	middle();
	total += 2;
}

DISTINCT int by_value(const void *a, const void *b)
{
	middle();
	return *(const int *)a - *(const int *)b;
}

DISTINCT void sorter(void)
{
	int values[] = { 4, 9, 1, 6 };

	qsort(values, sizeof(values) / sizeof(*values), sizeof(*values), by_value);
	total += values[0];
}

DISTINCT void large_frame(size_t size)
{
	volatile char bytes[size];

	for (size_t i = 0; i < size; i += 512)
		bytes[i] = 1;
	middle();
	total += bytes[0];
}

DISTINCT void descend(int levels)
{
	if (levels > 1)
		descend(levels - 1);
	else
		middle();
	total++;
}

void bare(unsigned long rounds);
#ifdef __x86_64__
__asm__(".globl bare; .type bare, @function\n"
	"bare: push %rbx; push %r12; 1: dec %rdi; jnz 1b; pop %r12; pop %rbx; ret\n"
	".size bare, . - bare");
#else
__asm__(".globl bare; .type bare, @function\n"
	"bare: subs x0, x0, 1; b.ne bare; ret\n"
	".size bare, . - bare");
#endif

DISTINCT void call_bare(void)
{
	bare(ROUNDS);
	total++;
}

DISTINCT void handler(int number)
{
	middle();
	total += number;
}

DISTINCT void signaller(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
	total++;
}

static int is_before(double share)
{
	return (double)clock() / CLOCKS_PER_SEC < share * seconds;
}

DISTINCT void *in_thread(void *unused)
{
	while (is_before(1))
		sorter();
	return unused;
}

DISTINCT void in_fiber(void)
{
	while (is_before(1))
		outer();
}

static void run_fiber(void)
{
#ifdef __GLIBC__
	static ucontext_t here, there;
	static char stack[65536];

	getcontext(&there);
	there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	there.uc_link = &here;
	makecontext(&there, in_fiber, 0);
	swapcontext(&here, &there);
#endif
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[1] : "";
	pthread_t thread;

	seconds = argc > 2 ? strtod(argv[2], NULL) : 0;
	while (is_before(1)) {
		if (!strcmp(mode, "leaf") || (!strcmp(mode, "turn") && is_before(0.5)))
			outer();
		else if (!strcmp(mode, "sort") || !strcmp(mode, "turn"))
			sorter();
		else if (!strcmp(mode, "large") || !strcmp(mode, "huge"))
			large_frame(*mode == 'l' ? 40000 : 400000);
		else if (!strcmp(mode, "deep"))
			descend(300);
		else if (!strcmp(mode, "thread") && !pthread_create(&thread, NULL, in_thread, NULL))
			pthread_join(thread, NULL);
		else if (!strcmp(mode, "fiber"))
			run_fiber();
		else if (!strcmp(mode, "bare"))
			call_bare();
		else if (!strcmp(mode, "signal"))
			signaller();
		else
			return 2;
	}
	return 0;
}
