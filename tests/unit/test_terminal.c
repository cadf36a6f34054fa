#include "testing.h"

#include <fcntl.h>
#include <signal.h>

#include "ui/terminal.h"

/* Draws with a SIGTSTP pending, and tells whether that can still be taken afterwards. */
static bool is_suspension_kept(void)
{
	struct terminal terminal;
	sigset_t suspension;

	sigemptyset(&suspension);
	sigaddset(&suspension, SIGTSTP);
	pthread_sigmask(SIG_BLOCK, &suspension, NULL);

	bool is_open = !failed(terminal_open(&terminal, true, false));

	if (is_open) {
		raise(SIGTSTP);
		addstr("text");
		terminal_update(&terminal);
	}
	terminal_close(&terminal);
	return is_open && sigtimedwait(&suspension, NULL, &(struct timespec){}) == SIGTSTP;
}

static void a_ctrl_z_just_before_an_update_is_not_lost(UNUSED void **state)
{
	AUTO_CLOSE int master = posix_openpt(O_RDWR | O_NOCTTY);

	assert_int_equal(unlockpt(master), 0);

	AUTO_CLOSE int slave = open(ptsname(master), O_RDWR | O_NOCTTY);
	AUTO_CLOSE int report = dup(STDOUT_FILENO);

	fflush(stdout);
	assert_int_equal(dup2(slave, STDOUT_FILENO), STDOUT_FILENO);

	bool is_kept = is_suspension_kept();

	assert_int_equal(dup2(report, STDOUT_FILENO), STDOUT_FILENO);
	assert_true(is_kept);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_ctrl_z_just_before_an_update_is_not_lost),
	};

	setenv("TERM", "xterm", true);
	signal(SIGTSTP, SIG_DFL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
