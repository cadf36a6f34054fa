/*
 * Allocates in every way that C has, and with -xc++ in those of C++ too.
 * usage: blocks forms | blocks busy | blocks paced | blocks resize | blocks exec | blocks leak
 *
 * All but the last wait for a byte on standard input, and answer it when they are done.
 *   forms  Each function keep_X() keeps 1 MB, and each lend_X() frees as much after 0.3 s.
 *   busy   For three seconds, leak_sessions() keeps 8 MB a second in small blocks, beside
 *          churn(), which allocates and frees as fast as it can.
 *   paced  The same, but it keeps 24 MB in all, at the pace of churn() and not of the clock.
 *   resize grow() makes a buffer of 4 MB in small steps. Then a realloc of it fails.
 *   exec   leak_sessions() keeps 1 MB, and the program starts again as "blocks nothing".
 *   leak   leak_sessions() keeps 1 MB a second, for a minute.
 */
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
#include <new>
#define NAMED extern "C" __attribute__((noipa))
#elif __has_attribute(noipa)
#define NAMED __attribute__((noipa))
#else
#define NAMED __attribute__((noinline))
#endif

#define SIZE 32768
#define ROUNDS 32

static void *volatile sink;

static inline __attribute__((always_inline)) void *by_posix_memalign(void)
{
	void *block;

	return posix_memalign(&block, 64, SIZE) ? NULL : block;
}

/* The store after each call keeps it from being a tail call. */
#define FORM(name, allocation, release)                                                            \
	NAMED void keep_##name(void);                                                              \
	NAMED void *lend_##name(void);                                                             \
	NAMED void keep_##name(void)                                                               \
	{                                                                                          \
		sink = allocation;                                                                 \
	}                                                                                          \
	NAMED void *lend_##name(void)                                                              \
	{                                                                                          \
		sink = allocation;                                                                 \
		return sink;                                                                       \
	}                                                                                          \
	static void return_##name(void *block)                                                     \
	{                                                                                          \
		release;                                                                           \
	}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are what this program is for. */
FORM(malloc, malloc(SIZE), free(block))
FORM(calloc, calloc(8, SIZE / 8), free(block))
FORM(realloc, realloc(sink = malloc(8), SIZE), free(realloc(block, 8)))
FORM(reallocarray, reallocarray(NULL, 8, SIZE / 8), free(block))
FORM(aligned_alloc, aligned_alloc(64, SIZE), free(block))
FORM(memalign, memalign(256, SIZE), free(block))
FORM(posix_memalign, by_posix_memalign(), free(block))
#ifdef __cplusplus
FORM(new, operator new(SIZE), operator delete(block, SIZE))
FORM(new_array, new char[SIZE], delete[](char *) block)
FORM(new_nothrow, operator new(SIZE, std::nothrow), operator delete(block))
FORM(new_aligned, operator new(SIZE, std::align_val_t(128)),
		  operator delete(block, std::align_val_t(128)))
#endif

#define ROW(name)                                                                                  \
	{                                                                                          \
		keep_##name, lend_##name, return_##name                                            \
	}

static const struct {
	void (*keep)(void);
	void *(*lend)(void);
	void (*give_back)(void *block);
} forms[] = {
	ROW(malloc),	    ROW(calloc),    ROW(realloc),	 ROW(reallocarray),
	ROW(aligned_alloc), ROW(memalign),  ROW(posix_memalign),
#ifdef __cplusplus
	ROW(new),	    ROW(new_array), ROW(new_nothrow),	 ROW(new_aligned),
#endif
};

#define FORMS (sizeof(forms) / sizeof(*forms))

static void use_all_forms(void)
{
	static void *lent[ROUNDS][FORMS];

	for (int round = 0; round < ROUNDS; round++) {
		/* A calloc of memory that has been used must clear it, and that is another path. */
		sink = malloc((size_t)4 * SIZE);
		free(sink);
		for (size_t form = 0; form < FORMS; form++) {
			forms[form].keep();
			lent[round][form] = forms[form].lend();
		}
		usleep(30000);
	}
	usleep(300000);
	for (int round = 0; round < ROUNDS; round++)
		for (size_t form = 0; form < FORMS; form++)
			forms[form].give_back(lent[round][form]);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

NAMED void leak_sessions(double bytes);
NAMED void churn(void);

NAMED void leak_sessions(double bytes)
{
	static size_t held;

	for (; (double)held < bytes; held += 200)
		sink = memset(malloc(200), 1, 200);
}

NAMED void churn(void)
{
	static void *blocks[64];

	for (size_t i = 0; i < 64; i++) {
		free(blocks[i]);
		blocks[i] = memset(malloc(100 + 50 * i), 2, 100);
	}
}

NAMED void grow(void);

NAMED void grow(void)
{
	static volatile size_t too_much = SIZE_MAX / 4;
	void *buffer = NULL;

	for (size_t step = 1; step <= 1024; step++) {
		sink = realloc(buffer, step * 4096);
		buffer = sink;
		usleep(500);
	}
	usleep(200000);
	sink = realloc(buffer, too_much);
	usleep(200000);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "forms";
	char byte = '.';

	if (strcmp(mode, "leak") != 0 && strcmp(mode, "nothing") != 0 && read(0, &byte, 1) != 1)
		return 1;

	double start = now();

	if (!strcmp(mode, "forms"))
		use_all_forms();
	while (!strcmp(mode, "busy") && now() < start + 3) {
		leak_sessions((now() - start) * (8 << 20));
		churn();
	}
	for (int round = 0; !strcmp(mode, "paced") && round < 120000; round++) {
		leak_sessions(round * 210.0);
		churn();
		if (!(round % 400))
			usleep(10000);
	}
	if (!strcmp(mode, "resize"))
		grow();
	if (!strcmp(mode, "exec")) {
		leak_sessions(1 << 20);
		usleep(300000);
		execl(argv[0], argv[0], "nothing", (char *)NULL);
	}
	while (!strcmp(mode, "leak") && now() < start + 60) {
		leak_sessions((now() - start) * (1 << 20));
		usleep(1000);
	}
	return write(1, &byte, 1) != 1 || read(0, &byte, 1) < 0;
}
