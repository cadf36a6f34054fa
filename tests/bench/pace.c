/*
 * Does one kind of work for three seconds, and prints how many rounds it did in each.
 * usage: pace pages | pace blocks STEPS | pace calls STEPS
 * A round touches a fresh page; or it computes for so many steps, and then allocates or makes a
 * call.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#if __has_attribute(noipa)
#define KEEP __attribute__((noipa))
#else
#define KEEP __attribute__((noinline))
#endif

#define SECONDS 3
#define ROUNDS 256
#define PAGE 4096

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static KEEP unsigned long handle(unsigned long state, unsigned long steps)
{
	for (; steps; steps--)
		state = state * 6364136223846793005 + (state >> 33);
	return state;
}

static void touch_pages(void)
{
	size_t size = (size_t)ROUNDS * PAGE;
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		exit(1);
	for (size_t at = 0; at < size; at += PAGE)
		pages[at] = 1;
	munmap(pages, size);
}

static void compute(unsigned long steps, int allocates)
{
	for (int round = 0; round < ROUNDS; round++) {
		void *volatile block = allocates ? malloc(200) : NULL;

		handle(1, steps);
		if (allocates)
			free(block);
	}
}

int main(int argc, char **argv)
{
	double began = now();
	unsigned long rounds = 0;

	while (now() < began + SECONDS) {
		rounds += ROUNDS;
		if (argc > 2)
			compute(strtoul(argv[2], NULL, 10), !strcmp(argv[1], "blocks"));
		else
			touch_pages();
	}
	return printf("%.0f\n", (double)rounds / (now() - began)) < 0;
}
