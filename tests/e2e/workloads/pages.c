/*
 * Ways of making memory resident, each with a known truth.
 * usage: pages MODE
 *
 * In every mode but the last two, keep() makes 32 MB resident within a second, and keeps them.
 * Meanwhile and before that, other functions do what must not be charged:
 *   touch, huge, populate, read, remap   churn() maps, touches and unmaps
 *   fork    rewrite() writes to all that keep() has, while a child shares it
 *   zero    look() reads 64 MB that nothing has touched
 *   file    map_file() reads 16 MB of a mapped file, which is resident but nobody's
 *   trim    keep() has huge pages, and all is given back but the first small page of each
 *   split   the same, after the kernel has split them
 *   release after a pause, all is given back, and after another the program ends
 *   child   a child keeps 32 MB for a while, and exits long before its parent
 *   oom     keep() goes on until the process is killed
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define NAMED __attribute__((noipa))
#else
#define NAMED __attribute__((noinline))
#endif

#define MB ((size_t)1 << 20)
#define STEP (2 * MB)
#define STEPS 16
#define PAGE 4096

static const char *mode;
static char *kept[STEPS];

static int is(const char *name)
{
	return !strcmp(mode, name);
}

static inline __attribute__((always_inline)) char *map(size_t size, int flags, int fd)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0) | flags, fd, 0);

	if (memory == MAP_FAILED)
		exit(1);
	return memory;
}

static NAMED char *keep(size_t step)
{
	static char *grown;
	int is_huge = is("huge") || is("trim") || is("split");
	char *memory = map(is_huge ? 2 * STEP : STEP, is("populate") ? MAP_POPULATE : 0, -1);
	int zeroes = open("/dev/zero", O_RDONLY);

	if (is_huge) {
		size_t unaligned = -(uintptr_t)memory % STEP;

		/* What is left over would join the maps of churn(), and give it huge pages. */
		munmap(memory, unaligned);
		memory += unaligned;
		munmap(memory + STEP, STEP - unaligned);
		madvise(memory, STEP, MADV_HUGEPAGE);
	} else if (is("remap")) {
		if (step)
			munmap(memory, STEP);
		grown = step ? mremap(grown, step * STEP, (step + 1) * STEP, MREMAP_MAYMOVE)
			     : memory;
		memory = grown + step * STEP;
	}
	if (is("read") && read(zeroes, memory, STEP) < 0)
		exit(1);
	memset(memory, 1, STEP);
	close(zeroes);
	return memory;
}

static NAMED void churn(void)
{
	for (int round = 0; round < 8; round++)
		munmap(memset(map(MB, 0, -1), 2, MB), MB);
}

static NAMED void rewrite(void)
{
	for (size_t step = 0; step < STEPS; step++)
		memset(kept[step], 3, STEP);
}

static void rewrite_beside_child(void)
{
	int gate[2];
	char nothing;

	if (pipe(gate))
		exit(1);
	if (!fork()) {
		close(gate[1]);
		_exit(read(gate[0], &nothing, 1) != 0);
	}
	rewrite();
}

/* Advice for a part of a huge page makes the kernel split it. */
static void give_back_most(void)
{
	for (size_t step = 0; step < STEPS; step++) {
		if (is("split"))
			madvise(kept[step], PAGE, MADV_COLD);
		madvise(kept[step] + PAGE, STEP - PAGE, MADV_DONTNEED);
	}
	sleep(1);
}

static NAMED void read_pages(const volatile char *memory, size_t size)
{
	for (size_t at = 0; at < size; at += PAGE)
		(void)memory[at];
}

static NAMED void look(void)
{
	read_pages(map(64 * MB, 0, -1), 64 * MB);
}

static NAMED void map_file(void)
{
	int file = open("mapped", O_RDWR | O_CREAT, 0600);

	for (size_t step = 0; step < STEPS / 2; step++)
		if (write(file, kept[step], STEP) < 0)
			exit(1);
	read_pages(map(16 * MB, 0, file), 16 * MB);
}

int main(int argc, char **argv)
{
	mode = argc > 1 ? argv[1] : "touch";
	if (is("child") && fork()) {
		sleep(5);
		return wait(NULL) < 0;
	}
	for (size_t step = 0; step < STEPS || is("oom"); step++) {
		kept[step % STEPS] = keep(step);
		if (!is("oom"))
			churn();
		usleep(40000);
	}
	if (is("fork"))
		rewrite_beside_child();
	if (is("trim") || is("split"))
		give_back_most();
	if (is("zero"))
		look();
	if (is("file"))
		map_file();
	usleep(is("file") ? 2000000 : 400000);
	for (size_t step = 0; step < STEPS && is("release"); step++)
		munmap(kept[step], STEP);
	usleep(is("release") ? 400000 : 0);
	return 0;
}
