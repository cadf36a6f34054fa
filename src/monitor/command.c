#include "monitor/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"

#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128
#define GRACE_TIME (2 * SECOND)
#define GRACE_STEP_MICROSECONDS 2000

static void restore_signals(const sigset_t *ignored)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		signal(number, ignored && sigismember(ignored, number) == 1 ? SIG_IGN : SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static void leave_terminal(int substitute)
{
	setsid();
	if (isatty(STDIN_FILENO))
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (isatty(fd))
			dup2(substitute, fd);
}

static int status_of_failed_exec(int code)
{
	return code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

/* The child is forked before capture raises the limit on open files, so it keeps the user's. */
static _Noreturn void run_child(const struct command_config *config, int gate, int report)
{
	char go;

	if (config->stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (config->terminal_substitute >= 0)
		leave_terminal(config->terminal_substitute);
	restore_signals(config->ignored);
	if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
		_exit(STATUS_CANNOT_RUN);
	execvp(config->argv[0], config->argv);

	int code = errno;

	_exit(write(report, &code, sizeof(code)) < 0 ? STATUS_CANNOT_RUN
						     : status_of_failed_exec(code));
}

struct ends {
	int parent, child;
};

static void ends_close(struct ends *ends)
{
	close_fd(&ends->parent);
	close_fd(&ends->child);
}

/* Sockets, because writing to a pipe whose reader was killed would raise SIGPIPE. */
static bool ends_open(struct ends *ends)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		return false;
	*ends = (struct ends){ fds[0], fds[1] };
	return true;
}

struct error *command_prepare(struct command *command, const struct command_config *config)
{
	AUTO(ends_close) struct ends gate = { -1, -1 }, report = { -1, -1 };
	const char *name = config->argv[0];

	*command = (struct command){};
	if (!name)
		return error_usage("no command after --");
	if (!ends_open(&gate) || !ends_open(&report))
		return error_system(errno, "cannot start %s", name);
	/* If this was inherited as ignored, the kernel would discard the exit status. */
	struct sigaction action;

	if (!sigaction(SIGCHLD, NULL, &action) && action.sa_handler == SIG_IGN)
		signal(SIGCHLD, SIG_DFL);

	pid_t pid = fork();

	if (pid < 0)
		return error_system(errno, "cannot start %s", name);
	if (!pid) {
		close(gate.parent);
		close(report.parent);
		run_child(config, gate.child, report.child);
	}
	*command = (struct command){
		.pid = pid,
		.gate = TAKE_FD(gate.parent),
		.report = TAKE_FD(report.parent),
		.name = name,
		.detached = config->terminal_substitute >= 0,
	};
	return NULL;
}

static bool reap(struct command *command, int options)
{
	int status = 0;

	if (!command->pid || command->exited)
		return command->exited;
	if (!TEMP_FAILURE_RETRY(waitpid(command->pid, &status, options)))
		return false;
	command->exited = true;
	command->status =
		WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	return true;
}

struct error *command_release(struct command *command)
{
	AUTO_CLOSE int gate = TAKE_FD(command->gate), report = TAKE_FD(command->report);
	int code;

	if (send(gate, "", 1, MSG_NOSIGNAL) != 1) {
		reap(command, WNOHANG);
		return error_new("%s was ended before it could start", command->name);
	}
	if (TEMP_FAILURE_RETRY(read(report, &code, sizeof(code))) != sizeof(code))
		return NULL;
	reap(command, 0);
	if (code == ENOENT && !strchr(command->name, '/'))
		return error_code(code, "cannot run %s: command not found; check the name and PATH",
				  command->name);
	return error_system(code, "cannot run %s", command->name);
}

bool command_has_exited(struct command *command)
{
	return reap(command, WNOHANG);
}

/* A detached command is out of the terminal's reach, so its whole group is signalled from here. */
static void send_signal(const struct command *command, int number)
{
	if (!command->detached || kill(-command->pid, number))
		kill(command->pid, number);
}

void command_end(struct command *command, int signal)
{
	if (!command->pid)
		return;
	close_fd(&command->gate);
	close_fd(&command->report);
	if (command_has_exited(command))
		return;
	send_signal(command, signal);
	send_signal(command, SIGCONT);
	for (uint64_t end = clock_now() + GRACE_TIME; clock_now() < end;) {
		if (command_has_exited(command))
			return;
		usleep(GRACE_STEP_MICROSECONDS);
	}
	send_signal(command, SIGKILL);
	reap(command, 0);
}
