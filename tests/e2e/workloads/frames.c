/*
 * Blocks for ever in one thread for each shape of frame. Beforehand, each function has returned at
 * once under decoy(), which leaves records on the stack that look like its own.
 */
#include <alloca.h>
#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

#define DISTINCT __attribute__((noinline, used))

typedef void shape(int blocks);

static volatile int total;
static char *volatile sink;

#define BLOCK_BESIDE(room)                                                                         \
	do {                                                                                       \
		sink = (room);                                                                     \
		total += blocks ? pause() : 0;                                                     \
		sink = NULL;                                                                       \
	} while (0)

DISTINCT static void small(int blocks)
{
	char room[40];

	BLOCK_BESIDE(room);
}

DISTINCT static void large(int blocks)
{
	char room[9000];

	BLOCK_BESIDE(room);
}

DISTINCT static void varying(int blocks)
{
	BLOCK_BESIDE(alloca(2000 + (total & 16)));
}

DISTINCT static void decoy(shape *function)
{
	char room[500];

	sink = room;
	function(0);
	sink = NULL;
}

DISTINCT static void *serve(void *argument)
{
	shape *function = *(shape **)argument;

	decoy(function);
	function(1);
	total++;
	return NULL;
}

int main(void)
{
	static shape *shapes[] = { small, large, varying };
	pthread_t thread;

	for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++)
		if (pthread_create(&thread, NULL, serve, &shapes[i]))
			return 1;
	return pthread_join(thread, NULL);
}
