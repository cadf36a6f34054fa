/*
 * Stalls whose causes are known, each beside work that is not to blame. usage: causes MODE SECONDS
 *
 *   mutex     Four threads queue in lookup() while a fifth sleeps in fetch_config() with the lock.
 *             That one spends more time in nap(), without it, and eight more wait for work.
 *   tcp, unix, pipe, epoll, select
 *             ask_app() waits for the process "app", which waits in ask_db() for the process "db",
 *             which is busy in scan_table(). The mode tells how they talk and wait.
 *   brief     The same over pipes, but each request takes only a tenth of a millisecond.
 *   file      write_journal() syncs ./journal.log.
 *   crowd     serve() shares one CPU with the process "bystander".
 *   flock     Three processes wait in claim_row() for a lock that hold_row() never gives up.
 *   held      lookup() and read_table() wait for a mutex and a read-write lock that hold_locks()
 *             never gives up.
 *   deadlock  take_ab() and take_ba() wait for each other, and lookup() for one of them.
 *   listen, connect
 *             These are the two ends of ask_db() and scan_table(), at the address in $PEER.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline, used))
#define INLINE static inline __attribute__((always_inline))
#define PORT 15000

static volatile long sink;
static const char *mode;
static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;

/* One side's descriptors. */
struct end {
	int in, out;
};

static struct end to_app[2], to_db[2];

static bool is_mode(const char *name)
{
	return !strcmp(mode, name);
}

INLINE void spin(long microseconds)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do {
		for (int i = 0; i < 10000; i++)
			sink = i;
		clock_gettime(CLOCK_MONOTONIC, &now);
	} while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 <
		 microseconds);
}

static void start_thread(void *(*body)(void *), int count)
{
	pthread_t id;

	while (count--)
		if (pthread_create(&id, NULL, body, NULL))
			exit(1);
}

static void start_process(const char *name, void *(*body)(void *))
{
	if (fork())
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, name);
	body(NULL);
	_exit(0);
}

NAMED void nap(void)
{
	sink = usleep(150000);
}

NAMED void fetch_config(void)
{
	sink = usleep(80000);
}

NAMED void lookup(void)
{
	pthread_mutex_lock(&cache);
	sink = pthread_mutex_unlock(&cache);
}

NAMED void *worker(void *unused)
{
	while (!usleep(10000))
		lookup();
	return unused;
}

NAMED void *maintain(void *unused)
{
	do {
		nap();
		pthread_mutex_lock(&cache);
		fetch_config();
	} while (!pthread_mutex_unlock(&cache));
	return unused;
}

NAMED void *wait_for_work(void *unused)
{
	pthread_mutex_lock(&other);
	while (!pthread_cond_wait(&has_work, &other))
		;
	return unused;
}

NAMED void *poll_for_work(void *unused)
{
	while (!poll(NULL, 0, 50))
		;
	return unused;
}

INLINE void put(struct end end)
{
	if (write(end.out, "x", 1) != 1)
		_exit(0);
}

INLINE void get(struct end end)
{
	if (read(end.in, &(char){ 0 }, 1) != 1)
		_exit(0);
}

static struct sockaddr_in address_of(const char *host, int port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = inet_addr(host) };
}

/* It prints the port, if there is one. */
static void connect_pair(struct end ends[2], const char *path)
{
	union {
		struct sockaddr any;
		struct sockaddr_in inet;
		struct sockaddr_un local;
	} address = { .inet = address_of("127.0.0.1", 0) };
	socklen_t size = sizeof(address.inet);
	int there[2], back[2];

	if (is_mode("pipe") || is_mode("brief")) {
		if (pipe(there) || pipe(back))
			exit(1);
		ends[0] = (struct end){ .in = back[0], .out = there[1] };
		ends[1] = (struct end){ .in = there[0], .out = back[1] };
		return;
	}
	if (is_mode("unix")) {
		address.local = (struct sockaddr_un){ .sun_family = AF_UNIX };
		snprintf(address.local.sun_path, sizeof(address.local.sun_path), "%s", path);
		size = sizeof(address.local);
	}

	int listener = socket(address.any.sa_family, SOCK_STREAM, 0);

	ends[0].in = ends[0].out = socket(address.any.sa_family, SOCK_STREAM, 0);
	if (bind(listener, &address.any, size) || listen(listener, 1) ||
	    getsockname(listener, &address.any, &size) || connect(ends[0].in, &address.any, size))
		exit(1);
	ends[1].in = ends[1].out = accept(listener, NULL, NULL);
	if (!is_mode("unix"))
		dprintf(STDOUT_FILENO, "%d\n", ntohs(address.inet.sin_port));
}

NAMED void scan_table(void)
{
	spin(is_mode("brief") ? 100 : 40000);
}

/* Each way of polling also watches a file that is never ready. */
NAMED void ask_db(void)
{
	struct pollfd polled[] = { { to_app[1].in, POLLIN, 0 }, { to_db[0].in, POLLIN, 0 } };
	struct epoll_event event = { .events = EPOLLIN };
	fd_set set = {};

	put(to_db[0]);
	if (is_mode("epoll")) {
		int epoll = epoll_create1(0);

		epoll_ctl(epoll, EPOLL_CTL_ADD, polled[0].fd, &event);
		epoll_ctl(epoll, EPOLL_CTL_ADD, polled[1].fd, &event);
		epoll_wait(epoll, &event, 1, -1);
		close(epoll);
	} else if (is_mode("select")) {
		FD_SET(polled[0].fd, &set);
		FD_SET(polled[1].fd, &set);
		select(polled[1].fd + 1, &set, NULL, NULL, NULL);
	} else if (is_mode("tcp")) {
		poll(polled, 2, -1);
	}
	get(to_db[0]);
}

NAMED void ask_app(void)
{
	put(to_app[0]);
	get(to_app[0]);
}

NAMED void *db(void *unused)
{
	for (;; put(to_db[1])) {
		get(to_db[1]);
		scan_table();
	}
	return unused;
}

NAMED void *app(void *unused)
{
	for (;; put(to_app[1])) {
		get(to_app[1]);
		ask_db();
	}
	return unused;
}

NAMED void *client(void *unused)
{
	for (;;)
		ask_app();
	return unused;
}

NAMED void *listen_as_db(void *unused)
{
	struct sockaddr_in address = address_of("0.0.0.0", PORT);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 1))
		exit(1);
	to_db[1].in = to_db[1].out = accept(listener, NULL, NULL);
	return db(unused);
}

NAMED void *connect_to_db(void *unused)
{
	struct sockaddr_in address = address_of(getenv("PEER"), PORT);

	to_db[0].in = to_db[0].out = socket(AF_INET, SOCK_STREAM, 0);
	while (connect(to_db[0].in, (struct sockaddr *)&address, sizeof(address)))
		usleep(10000);
	for (;;)
		ask_db();
	return unused;
}

NAMED void *write_journal(void *unused)
{
	static char block[1 << 18];
	int fd = open("journal.log", O_CREAT | O_WRONLY, 0600);

	while (pwrite(fd, block, sizeof(block), 0) > 0 && !fsync(fd))
		;
	return unused;
}

NAMED void *crunch(void *unused)
{
	for (;;)
		spin(40000);
	return unused;
}

NAMED void *serve(void *unused)
{
	for (;;)
		spin(1000);
	return unused;
}

NAMED void *claim_row(void *unused)
{
	sink = flock(open("row", O_RDONLY), LOCK_EX);
	return unused;
}

NAMED void *hold_row(void *unused)
{
	flock(open("row", O_CREAT | O_RDONLY, 0600), LOCK_EX);
	sink = pause();
	return unused;
}

NAMED void *hold_locks(void *unused)
{
	pthread_mutex_lock(&cache);
	pthread_rwlock_wrlock(&table);
	sink = pause();
	return unused;
}

NAMED void *read_table(void *unused)
{
	sink = pthread_rwlock_rdlock(&table);
	return unused;
}

INLINE void take_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
	static int holders;

	pthread_mutex_lock(first);
	__atomic_fetch_add(&holders, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&holders, __ATOMIC_SEQ_CST) < 2)
		usleep(1000);
	sink = pthread_mutex_lock(second);
}

NAMED void *take_ab(void *unused)
{
	take_both(&cache, &other);
	return unused;
}

NAMED void *take_ba(void *unused)
{
	take_both(&other, &cache);
	return unused;
}

static void start_stuck(void)
{
	if (is_mode("flock"))
		start_process("holder", hold_row);
	start_thread(hold_locks, is_mode("held"));
	start_thread(take_ab, is_mode("deadlock"));
	start_thread(take_ba, is_mode("deadlock"));
	usleep(100000);
	for (int i = 0; i < 3 && is_mode("flock"); i++)
		start_process("claimer", claim_row);
	start_thread(worker, !is_mode("flock"));
	start_thread(read_table, is_mode("held"));
}

int main(int argc, char **argv)
{
	cpu_set_t one = {};

	if (argc != 3)
		return 2;
	mode = argv[1];
	if (is_mode("mutex")) {
		start_thread(worker,
			     getenv("WORKERS") ? (int)strtol(getenv("WORKERS"), NULL, 10) : 4);
		start_thread(wait_for_work, 8);
		start_thread(poll_for_work, 8);
		start_thread(maintain, 1);
	} else if (is_mode("file")) {
		start_thread(write_journal, 1);
	} else if (is_mode("listen") || is_mode("connect")) {
		start_thread(is_mode("listen") ? listen_as_db : connect_to_db, 1);
	} else if (is_mode("crowd")) {
		CPU_SET(sched_getcpu(), &one);
		sched_setaffinity(0, sizeof(one), &one);
		start_process("bystander", crunch);
		start_thread(serve, 1);
	} else if (is_mode("flock") || is_mode("held") || is_mode("deadlock")) {
		start_stuck();
	} else {
		connect_pair(to_app, "app.socket");
		connect_pair(to_db, "db.socket");
		start_process("db", db);
		start_process("app", app);
		start_thread(client, 1);
	}
	usleep((useconds_t)(strtod(argv[2], NULL) * 1e6));
	_exit(0);
}
