/*
 * Programs whose profile is known by construction. Times are CPU seconds, so the shares hold on a
 * busy machine too.
 *
 *   burn mix SECONDS            70% in heavy, 20% in medium, 10% in light, all under work
 *   burn names SECONDS A B      under_first_name while called A, then under_second_name as B
 *   burn threads SECONDS        heavy in a thread "left", light in a thread "right"
 *   burn spike SECONDS          a quarter of a CPU in trickle, but a whole one in surge
 *                               during the second second
 *   burn children COUNT         COUNT children, each exec'd and 20 ms in brief
 *   burn sort SECONDS           main > sorter > qsort > by_value > heavy
 *   burn recurse SECONDS        main > descend, five deep > heavy
 *   burn junk SECONDS           heavy, below a frame whose return address is no code
 *   burn obey SECONDS           idle, but for each letter on standard input SECONDS in
 *                               h heavy, m medium, t light in a new thread "late",
 *                               c brief in a new child; echoes the letter when done
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define DISTINCT __attribute__((noinline, used))

static volatile unsigned long total;

static double seconds_on(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double used(void)
{
	return seconds_on(CLOCK_THREAD_CPUTIME_ID);
}

/* The line number keeps the compiler from folding the functions into one. */
#define BURNER(name)                                                                               \
	DISTINCT void name(double seconds)                                                         \
	{                                                                                          \
		double end = used() + seconds;                                                     \
		do {                                                                               \
			for (unsigned long i = 0; i < 200000; i++)                                 \
				total += i ^ __LINE__;                                             \
		} while (used() < end);                                                            \
	}

BURNER(heavy)
BURNER(medium)
BURNER(light)
BURNER(under_first_name)
BURNER(under_second_name)
BURNER(trickle)
BURNER(surge)
BURNER(brief)

DISTINCT void work(double seconds)
{
	while (used() < seconds) {
		heavy(0.0427);
		medium(0.0122);
		light(0.0061);
	}
}

DISTINCT int by_value(const void *a, const void *b)
{
	heavy(0.003);
	return *(const int *)a - *(const int *)b;
}

DISTINCT void sorter(void)
{
	int values[] = { 4, 9, 1, 6, 2, 8 };

	qsort(values, sizeof(values) / sizeof(*values), sizeof(*values), by_value);
	total += values[0];
}

DISTINCT void descend(int levels, double seconds)
{
	if (levels > 1)
		descend(levels - 1, seconds);
	else
		heavy(seconds);
	total++;
}

static void *run_right(void *seconds)
{
	prctl(PR_SET_NAME, "right");
	light(*(double *)seconds);
	return NULL;
}

static void threads(double seconds)
{
	pthread_t right;

	pthread_create(&right, NULL, run_right, &seconds);
	prctl(PR_SET_NAME, "left");
	heavy(seconds);
	pthread_join(right, NULL);
}

static void spike(double seconds)
{
	double start = seconds_on(CLOCK_MONOTONIC), elapsed;

	while ((elapsed = seconds_on(CLOCK_MONOTONIC) - start) < seconds) {
		if (elapsed >= 1 && elapsed < 2) {
			surge(0.01);
		} else {
			trickle(0.004);
			usleep(12000);
		}
	}
}

static void children(const char *program, int count)
{
	while (count--) {
		if (!fork()) {
			execl(program, program, "brief", "0.02", NULL);
			_exit(127);
		}
		wait(NULL);
	}
}

DISTINCT void under_junk(double seconds)
{
	void *volatile *return_address = (void **)__builtin_frame_address(0) + 1;
	void *saved = *return_address;

	*return_address = (void *)0x1234;
	heavy(seconds);
	*return_address = saved;
}

static void *run_late(void *seconds)
{
	prctl(PR_SET_NAME, "late");
	light(*(double *)seconds);
	return NULL;
}

static void obey(double seconds)
{
	pthread_t late;
	char letter;

	while (read(STDIN_FILENO, &letter, 1) == 1) {
		if (letter == 'h') {
			heavy(seconds);
		} else if (letter == 'm') {
			medium(seconds);
		} else if (letter == 't') {
			pthread_create(&late, NULL, run_late, &seconds);
			pthread_join(late, NULL);
		} else if (letter == 'c' && !fork()) {
			brief(seconds);
			_exit(0);
		}
		wait(NULL);
		if (write(STDOUT_FILENO, &letter, 1) != 1)
			return;
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[1] : "";
	double amount = argc > 2 ? strtod(argv[2], NULL) : 0;

	if (!strcmp(mode, "mix")) {
		work(amount);
	} else if (!strcmp(mode, "names") && argc == 5) {
		prctl(PR_SET_NAME, argv[3]);
		under_first_name(amount / 2);
		prctl(PR_SET_NAME, argv[4]);
		under_second_name(amount / 2);
	} else if (!strcmp(mode, "threads")) {
		threads(amount);
	} else if (!strcmp(mode, "spike")) {
		spike(amount);
	} else if (!strcmp(mode, "children")) {
		children(argv[0], (int)amount);
	} else if (!strcmp(mode, "brief")) {
		brief(amount);
	} else if (!strcmp(mode, "sort")) {
		while (used() < amount)
			sorter();
	} else if (!strcmp(mode, "recurse")) {
		descend(5, amount);
	} else if (!strcmp(mode, "junk")) {
		under_junk(amount);
	} else if (!strcmp(mode, "obey")) {
		obey(amount);
	} else {
		return 2;
	}
	return 0;
}
