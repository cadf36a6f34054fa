#include "monitor/monitor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

struct error *monitor_init(struct monitor *monitor)
{
	struct sigaction action;

	*monitor = (struct monitor){ .signals = -1 };
	sigemptyset(&monitor->ignored);
	for (int number = 1; number < NSIG; number++)
		if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN)
			sigaddset(&monitor->ignored, number);
	return workspace_init(&monitor->workspace);
}

void monitor_deinit(struct monitor *monitor)
{
	command_end(&monitor->command, SIGTERM);
	saver_deinit(&monitor->saver);
	vector_for_each(sink, &monitor->sinks)
		sink_free(*sink);
	vector_free(&monitor->sinks);
	workspace_deinit(&monitor->workspace);
	vector_free(&monitor->snapshots_due);
	close_fd(&monitor->signals);
}

static void catch_unless_ignored(const struct monitor *monitor, sigset_t *caught, int number)
{
	if (!sigismember(&monitor->ignored, number))
		sigaddset(caught, number);
}

struct error *monitor_catch_signals(struct monitor *monitor, bool has_screen)
{
	static const int always[] = { SIGINT,  SIGTERM, SIGQUIT, SIGUSR1,
				      SIGUSR2, SIGALRM, SIGXCPU, SIGCHLD };
	sigset_t caught;

	sigemptyset(&caught);
	for (size_t i = 0; i < ARRAY_SIZE(always); i++)
		sigaddset(&caught, always[i]);
	catch_unless_ignored(monitor, &caught, SIGHUP); /* nohup */
	if (has_screen) {
		catch_unless_ignored(monitor, &caught, SIGTSTP);
		sigaddset(&caught, SIGWINCH);
	}
	signal(SIGCHLD, SIG_DFL);
	/* A write that fails must be an error that can be explained. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	pthread_sigmask(SIG_BLOCK, &caught, NULL);
	monitor->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
	return monitor->signals < 0 ? error_system(errno, "cannot create a signalfd") : NULL;
}

struct error *monitor_start(struct monitor *monitor, struct capture_config capture,
			    const struct live_options *options,
			    const struct command_config *command, bool command_is_target)
{
	struct path program = command->argv ? find_program(command->argv[0]) : (struct path){};

	if (command->argv) {
		AUTO(text_vector_free) text_vector words = {};
		struct command_config inheriting = *command;

		TRY(runtimes_prepare_command(command->argv, reads_interpreters(&capture), &words));
		if (words.count)
			inheriting.argv = words.items;
		inheriting.ignored = &monitor->ignored;
		TRY(command_prepare(&monitor->command, &inheriting));
		monitor->command.name = command->argv[0];
		monitor->command_is_target = command_is_target;
		capture.command_pid = command_is_target ? monitor->command.pid : 0;
		capture.command_path = program.text;
	}
	TRY(session_open_live(&monitor->workspace, &capture, options, &monitor->live));
	monitor->saver.session = monitor->live;
	monitor->trigger.is_of_one_cpu =
		capture.pids.count || capture.tids.count ||
		(capture.command_pid && monitor->live->recording.counts_tasks);
	return command->argv ? command_release(&monitor->command) : NULL;
}

static struct error *request_due_snapshots(struct monitor *monitor)
{
	struct session *session = monitor->saver.session;

	for (size_t i = 0; i < monitor->snapshots_due.count;) {
		if (monitor->live && session_is_growing(session) &&
		    monitor->snapshots_due.items[i] > session->history.sealed_until) {
			i++;
			continue;
		}
		vector_splice(&monitor->snapshots_due, i, 1, 0);
		TRY(saver_request(&monitor->saver, ALL_TIME, NULL));
	}
	return NULL;
}

static struct error *read_signal(struct monitor *monitor, struct monitor_news *news)
{
	struct signalfd_siginfo info;

	if (read(monitor->signals, &info, sizeof(info)) != sizeof(info))
		return NULL;
	if (info.ssi_signo == SIGUSR2)
		return monitor->takes_snapshots ? vector_push(&monitor->snapshots_due, clock_now())
						: NULL;
	if (info.ssi_signo == SIGCHLD)
		return monitor->live && monitor->command.pid &&
				       command_has_exited(&monitor->command)
			       ? source_stop(monitor->live)
			       : NULL;
	if (info.ssi_signo == SIGUSR1)
		return NULL;
	news->signal = (int)info.ssi_signo;
	monitor->terminal_signalled = info.ssi_code == SI_KERNEL;
	/* SIGTERM is blocked, so this only makes it pending, which every thread can see. */
	if (news->signal != SIGTSTP && news->signal != SIGWINCH)
		sigqueue(getpid(), SIGTERM, (union sigval){});
	return NULL;
}

struct error *monitor_begin_sinks(struct monitor *monitor, text_vector *notes)
{
	vector_for_each(sink, &monitor->sinks)
		TRY(sink_begin(*sink, monitor->live, notes));
	return NULL;
}

static struct error *advance_sinks(struct monitor *monitor)
{
	uint64_t done_until = UINT64_MAX;

	vector_for_each(sink, &monitor->sinks) {
		TRY(sink_advance(*sink, clock_now()));
		done_until = MIN(done_until, (*sink)->done_until);
	}
	if (monitor->sinks.count)
		history_evict(&monitor->live->history, done_until, NULL, NULL);
	return NULL;
}

struct error *monitor_finish_sinks(struct monitor *monitor)
{
	struct error *first = NULL;

	vector_for_each(sink, &monitor->sinks) {
		struct error *error = sink_finish(*sink);

		if (first)
			error_free(error);
		else
			first = error;
	}
	return first;
}

static struct error *step_source(struct monitor *monitor, struct session *session,
				 struct monitor_news *news)
{
	TRY(source_step(session));
	if (!monitor->live)
		return NULL;
	TRY(trigger_check(&monitor->trigger, &monitor->live, &news->triggered));
	return news->triggered
		       ? vector_push(&monitor->snapshots_due, clock_now() + TRIGGER_AFTERMATH)
		       : NULL;
}

enum {
	WATCH_INPUT,
	WATCH_OUTPUT,
	WATCH_SIGNALS,
	WATCH_WORKERS,
	WATCH_SOURCE,
	WATCH_SINK,
	WATCH_COUNT
};

static void wait_for(const struct monitor *monitor, struct pollfd *watched, uint64_t deadline)
{
	watched[WATCH_SINK] = (struct pollfd){ .fd = -1, .events = POLLOUT };
	deadline = MIN(deadline, saver_deadline(&monitor->saver));
	/* Only a recorder that writes to a stream has a descriptor, and there is one at most. */
	vector_for_each(sink, &monitor->sinks) {
		deadline = MIN(deadline, (*sink)->deadline);
		watched[WATCH_SINK].fd = MAX(watched[WATCH_SINK].fd, (*sink)->awaited_fd);
	}

	struct timespec timeout = timeout_until(deadline);

	ppoll(watched, WATCH_COUNT, &timeout, NULL);
}

struct error *monitor_turn(struct monitor *monitor, int input, int output, uint64_t deadline,
			   struct monitor_news *news)
{
	/* Where there are several sessions, they have all been loaded and never change. */
	struct session *session = monitor->workspace.sessions.items[0];
	bool is_driven = monitor->workspace.sessions.count == 1;
	bool was_growing = session_is_growing(session);
	uint64_t source_due = is_driven ? source_deadline(session) : UINT64_MAX;
	struct pollfd watched[WATCH_COUNT] = {
		[WATCH_INPUT] = { .fd = input, .events = POLLIN },
		[WATCH_OUTPUT] = { .fd = output, .events = POLLOUT },
		[WATCH_SIGNALS] = { .fd = monitor->signals, .events = POLLIN },
		[WATCH_WORKERS] = { .fd = workers_fd(monitor->workspace.workers),
				    .events = POLLIN },
		[WATCH_SOURCE] = { .fd = source_fd(session), .events = POLLIN },
	};

	memset(news, 0, offsetof(struct monitor_news, save));
	news->has_saved = saver_advance(&monitor->saver, &news->save);
	if (news->has_saved)
		return NULL;
	wait_for(monitor, watched, MIN(deadline, source_due));
	news->has_input = watched[WATCH_INPUT].revents & POLLIN;
	news->input_closed = watched[WATCH_INPUT].revents & (POLLHUP | POLLERR | POLLNVAL);
	if (watched[WATCH_WORKERS].revents)
		workers_collect(monitor->workspace.workers);
	if (watched[WATCH_SOURCE].revents || clock_now() >= source_due)
		TRY(step_source(monitor, session, news));
	if (watched[WATCH_SIGNALS].revents)
		TRY(read_signal(monitor, news));
	news->has_ended = was_growing && !session_is_growing(session);
	TRY(advance_sinks(monitor));
	return request_due_snapshots(monitor);
}

/* Pending signals are read lowest number first, so a SIGINT overtakes an earlier SIGUSR2. */
static bool take_pending_request(void)
{
	sigset_t request;

	sigemptyset(&request);
	sigaddset(&request, SIGUSR2);
	return sigtimedwait(&request, NULL, &(struct timespec){}) == SIGUSR2;
}

struct error *monitor_stop(struct monitor *monitor)
{
	if (monitor->live)
		TRY(source_stop(monitor->live));
	if (monitor->takes_snapshots && take_pending_request())
		TRY(vector_push(&monitor->snapshots_due, clock_now()));
	return request_due_snapshots(monitor);
}

int monitor_end_command(struct monitor *monitor, int signal)
{
	struct command *command = &monitor->command;
	bool is_own_status = signal || command_has_exited(command) ||
			     (monitor->command_is_target && live_target_gone(monitor->live));
	/* Many programs take a second Ctrl-C as the order to skip their clean-up. */
	bool has_heard =
		monitor->terminal_signalled && command->pid && getpgid(command->pid) == getpgrp();

	command_end(command, signal != SIGINT ? SIGTERM : has_heard ? 0 : SIGINT);
	return is_own_status ? command->status : 0;
}
