/*
 * Small services, each with one kind of trouble. usage: plant MODE [PATH]
 *
 * Once it has printed a line, SIGUSR1 starts the trouble and SIGUSR2 ends it. Every mode but
 * "backup" also has a pool of idle threads, a timer and a little work, none of which is to blame.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define SESSION_SIZE (200 << 10)
#define IMAGE_SIZE (2 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The functions that cases name have frames, and their helpers have none. */
#define NAMED __attribute__((noinline))
#define INLINED inline __attribute__((always_inline))

static atomic_bool troubled;
static const char *path;
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
static char *volatile last_block;

static void check(int holds, const char *what)
{
	if (!holds) {
		perror(what);
		exit(1);
	}
}

static INLINED double cpu_milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static INLINED void compute(double milliseconds)
{
	double end = cpu_milliseconds() + milliseconds;
	volatile uint32_t sum = 0;

	while (cpu_milliseconds() < end)
		for (uint32_t i = 0; i < 20000; i++)
			sum = sum + i;
}

/* Work that uses the CPU. */

static NAMED void render_page(void)
{
	compute(1);
}

static NAMED void parse_request(void)
{
	compute(0.5);
}

static NAMED void rebuild_index(void)
{
	compute(20);
}

static NAMED void check_signature(void)
{
	compute(4);
}

static NAMED void compress_logs(void)
{
	compute(20);
}

/* Nearly all of its time is in the C library. */
static NAMED void shift_orders(void)
{
	static char orders[1 << 20];

	for (size_t i = 0; i < 100; i++)
		memmove(orders, orders + 64 + i, sizeof(orders) - 256);
	last_block = orders;
}

static void hot(void)
{
	shift_orders();
}

static void reindex(void)
{
	if (troubled)
		rebuild_index();
	else
		usleep(20000);
}

static void serve(void)
{
	parse_request();
	if (troubled)
		check_signature();
	render_page();
	usleep(7000);
}

static void batch(void)
{
	compress_logs();
}

/* Locks. */

static NAMED void fetch_config(void)
{
	usleep(400000);
}

static NAMED void lookup(void)
{
	pthread_mutex_lock(&cache_lock);
	compute(0.1);
	pthread_mutex_unlock(&cache_lock);
	usleep(20000);
}

static void maintain(void)
{
	usleep(100000);
	pthread_mutex_lock(&cache_lock);
	if (troubled)
		fetch_config();
	pthread_mutex_unlock(&cache_lock);
}

static int lock_file(void)
{
	int fd = open(path, O_RDWR | O_CREAT, 0600);

	check(fd >= 0 && !flock(fd, LOCK_EX), path);
	return fd;
}

static NAMED void append_entry(void)
{
	close(lock_file());
	usleep(20000);
}

static NAMED void upload_backup(void)
{
	for (;;)
		usleep(500000);
}

/* A client and its backend. */

static struct sockaddr_un socket_address(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	return address;
}

static NAMED void ask_stock(void)
{
	struct sockaddr_un address = socket_address();
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	char byte = 0;

	check(!connect(fd, (struct sockaddr *)&address, sizeof(address)), path);
	check(write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1, path);
	close(fd);
	usleep(100000);
}

static NAMED void scan_table(void)
{
	compute(40);
}

static void backend(void)
{
	struct sockaddr_un address = socket_address();
	int listener = socket(AF_UNIX, SOCK_STREAM, 0), fd;
	char byte;

	check(!bind(listener, (struct sockaddr *)&address, sizeof(address)), path);
	check(!listen(listener, 64), path);
	while ((fd = accept(listener, NULL, NULL)) >= 0) {
		check(read(fd, &byte, 1) == 1, path);
		scan_table();
		check(write(fd, &byte, 1) == 1, path);
		close(fd);
	}
}

/* The disk and memory. */

static NAMED void write_journal(void)
{
	static const char entry[1 << 16];
	int fd = open(path, O_WRONLY | O_CREAT, 0600);

	check(fd >= 0, path);
	for (int i = 0; i < 100; i++)
		check(write(fd, entry, sizeof(entry)) > 0 && !fsync(fd), path);
	close(fd);
}

static NAMED void remember_session(void)
{
	last_block = malloc(SESSION_SIZE);
	check(last_block != NULL, "malloc");
	memset(last_block, 1, SESSION_SIZE);
}

/*
 * This touches ten times as much memory as the leak does, but gives it back. It stays out of the
 * heap, where the leak would take over its pages and --memory could not tell the two apart.
 */
static NAMED void scale_image(void)
{
	char *image = mmap(NULL, IMAGE_SIZE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	check(image != MAP_FAILED, "mmap");
	memset(image, 1, IMAGE_SIZE);
	munmap(image, IMAGE_SIZE);
}

static void leak(void)
{
	scale_image();
	if (troubled)
		remember_session();
	usleep(15000);
}

/* What is not to blame. */

static void wait_for_job(void)
{
	pthread_mutex_lock(&queue_lock);
	/* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con36-c) */
	pthread_cond_wait(&queue_filled, &queue_lock);
	pthread_mutex_unlock(&queue_lock);
	render_page();
}

static void post_job(void)
{
	usleep(50000);
	pthread_cond_signal(&queue_filled);
}

/* A group of threads, each of which repeats one step. They are named as the process is. */
struct group {
	const char *mode;
	void (*step)(void);
	int threads;
};

static struct group groups[] = {
	{ NULL, wait_for_job, 8 },	 { NULL, post_job, 1 },	     { "hot", hot, 1 },
	{ "reindex", reindex, 1 },	 { "serve", serve, 1 },	     { "crowd", serve, 4 },
	{ "batch", batch, 1 },		 { "mutex", lookup, 8 },     { "mutex", maintain, 1 },
	{ "append", append_entry, 4 },	 { "client", ask_stock, 8 }, { "backend", backend, 1 },
	{ "journal", write_journal, 1 }, { "leak", leak, 1 },
};

static void *repeat(void *argument)
{
	const struct group *group = argument;

	for (;;)
		group->step();
	return NULL;
}

static void say_ready(void)
{
	check(write(STDOUT_FILENO, "\n", 1) == 1, "stdout");
}

int main(int argc, char **argv)
{
	sigset_t signals;
	pthread_t thread;
	int number;

	check(argc > 1, "usage: plant MODE [PATH]");
	path = argv[2];
	if (!strcmp(argv[1], "backup")) {
		lock_file();
		say_ready();
		upload_backup();
	}
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	for (struct group *group = groups; group < groups + COUNT(groups); group++)
		if (!group->mode || !strcmp(group->mode, argv[1]))
			for (int i = 0; i < group->threads; i++)
				check(!pthread_create(&thread, NULL, repeat, group), "a thread");
	say_ready();
	while (!sigwait(&signals, &number))
		troubled = number == SIGUSR1;
}
