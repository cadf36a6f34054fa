/*
 * Programs whose waits are known by construction.
 *
 * - stall SECONDS: "holder" sleeps in update_cache under a lock. For as long, "client" waits for
 *   that in handle_request, and "reader" for a pipe in read_order.
 * - crowd THREADS: so many threads sleep in idle_worker, while main naps in take_nap.
 * - queue THREADS: on one CPU, they wait long for their first turn, then sleep there for 2 s.
 * - title SECONDS: burns under its own command line, then under "server: busy".
 * - grow SECONDS: takes 64 MB meanwhile.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define DISTINCT __attribute__((noinline, used))
#define SMALL_STACK 131072
#define MAX_QUEUED 100
#define MEGABYTE 1048576

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int orders[2];
static volatile unsigned long total;
static char *volatile hoard;

DISTINCT static void update_cache(double seconds)
{
	usleep((useconds_t)(seconds * 1e6));
	total++;
}

DISTINCT static void *handle_request(void *unused)
{
	prctl(PR_SET_NAME, "client");
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	return unused;
}

DISTINCT static void *read_order(void *unused)
{
	char order;

	prctl(PR_SET_NAME, "reader");
	total += read(orders[0], &order, 1);
	return unused;
}

static int stall(double seconds)
{
	pthread_t client, reader;

	prctl(PR_SET_NAME, "holder");
	if (pipe(orders) || pthread_mutex_lock(&lock) ||
	    pthread_create(&client, NULL, handle_request, NULL) ||
	    pthread_create(&reader, NULL, read_order, NULL))
		return 1;
	update_cache(seconds);
	pthread_mutex_unlock(&lock);
	return write(orders[1], "", 1) != 1 || pthread_join(client, NULL) ||
	       pthread_join(reader, NULL);
}

DISTINCT static void *idle_worker(void *unused)
{
	total += pause();
	return unused;
}

DISTINCT static void take_nap(void)
{
	usleep(20000);
	total++;
}

static int crowd(int threads)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, SMALL_STACK);
	for (int i = 0; i < threads; i++)
		if (pthread_create(&thread, &small, idle_worker, NULL))
			return 1;
	for (;;)
		take_nap();
}

DISTINCT static void burn(double seconds)
{
	for (clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC); clock() < end;)
		for (int i = 0; i < 100000; i++)
			total++;
}

static int queue(int count)
{
	const struct sched_param plain = {};
	pthread_t threads[MAX_QUEUED];

	for (int i = 0; i < count; i++)
		if (i == MAX_QUEUED || pthread_create(&threads[i], NULL, idle_worker, NULL) ||
		    pthread_setschedparam(threads[i], SCHED_IDLE, &plain))
			return 1;
	burn(0.2);
	for (int i = 0; i < count; i++)
		if (pthread_setschedparam(threads[i], SCHED_OTHER, &plain))
			return 1;
	return (int)sleep(2);
}

static void retitle(char **arguments, double seconds)
{
	size_t room = arguments[2] + strlen(arguments[2]) - arguments[0];

	burn(seconds);
	strncpy(arguments[0], "server: busy", room);
	burn(seconds);
}

static void grow(double seconds)
{
	for (int i = 0; i < 64 && (hoard = malloc(MEGABYTE)); i++) {
		memset(hoard, 1, MEGABYTE);
		burn(seconds / 64);
	}
	burn(seconds);
}

int main(int count, char **arguments)
{
	if (count != 3)
		return 2;

	double number = strtod(arguments[2], NULL);

	if (!strcmp(arguments[1], "stall"))
		return stall(number);
	if (!strcmp(arguments[1], "crowd"))
		return crowd((int)number);
	if (!strcmp(arguments[1], "queue"))
		return queue((int)number);
	if (!strcmp(arguments[1], "title"))
		retitle(arguments, number);
	else
		grow(number);
	return 0;
}
