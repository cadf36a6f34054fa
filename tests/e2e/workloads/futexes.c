/* Threads that block in the ways that a profiler can mistake for each other. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static volatile int returns;

static void *in_sleep(void *unused)
{
	returns += (int)sleep(100);
	return unused;
}

static void *in_poll(void *unused)
{
	returns += poll(&(struct pollfd){ .fd = -1 }, 1, 100000);
	return unused;
}

static void *in_semaphore(void *unused)
{
	returns += sem_timedwait(&semaphore, &(struct timespec){ .tv_sec = time(NULL) + 100 });
	return unused;
}

static void *in_mutex(void *unused)
{
	returns += pthread_mutex_lock(&mutex);
	return unused;
}

static void *in_condition(void *unused)
{
	pthread_mutex_lock(&mutex);
	while (!pthread_cond_wait(&condition, &mutex))
		returns++;
	return unused;
}

static void *in_join(void *thread)
{
	returns += pthread_join(*(pthread_t *)thread, NULL);
	return NULL;
}

int main(int count, char **arguments)
{
	const char *mode = count > 1 ? arguments[1] : "";
	pthread_t first, other;

	sem_init(&semaphore, 0, 0);
	/* A wait that begins with the recording fires no trigger. */
	usleep(strcmp(mode, "timed") ? 500000 : 0);
	pthread_create(&first, NULL, in_semaphore, NULL);
	if (!strcmp(mode, "timed")) {
		pthread_create(&other, NULL, in_sleep, NULL);
		pthread_create(&other, NULL, in_poll, NULL);
		returns += pthread_join(first, NULL);
	} else if (!strcmp(mode, "mutex")) {
		pthread_mutex_lock(&mutex);
		pthread_create(&other, NULL, in_mutex, NULL);
	} else {
		pthread_create(&other, NULL, in_condition, NULL);
		pthread_create(&other, NULL, in_join, &first);
	}
	return usleep(1500000);
}
