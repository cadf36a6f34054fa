/*
 * variety stacks SECONDS: a different stack at nearly every sample, and some of 1,010 frames.
 * variety names COUNT: 5 ms under each of so many names.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#define DISTINCT __attribute__((noinline, used))

static volatile unsigned long total;

static void spin(int count)
{
	for (int i = 0; i < count; i++)
		total += i;
}

/* Each bit of @path chooses between two calls. */
DISTINCT void descend(unsigned path, int depth)
{
	if (!depth) {
		spin(20000);
	} else if (path & 1) {
		descend(path >> 1, depth - 1);
		total++;
	} else {
		descend(path >> 1, depth - 1);
		total--;
	}
}

int main(int count, char **words)
{
	char name[16];

	if (count != 3)
		return 2;

	double amount = strtod(words[2], NULL);

	if (!strcmp(words[1], "stacks")) {
		for (unsigned path = 0; (double)clock() < amount * CLOCKS_PER_SEC; path++)
			descend(path, path % 100 ? 20 : 1010);
		return 0;
	}
	for (int i = 0; i < amount; i++) {
		snprintf(name, sizeof(name), "job%d", i);
		prctl(PR_SET_NAME, name);
		for (clock_t end = clock() + CLOCKS_PER_SEC / 200; clock() < end;)
			spin(20000);
	}
	return 0;
}
