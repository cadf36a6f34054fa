#include "testing.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

void check_ok(struct error *error, const char *file, int line)
{
	if (error) {
		print_error("%s\n", error->message);
		_fail(file, line);
	}
}

void check_fails(struct error *error, const char *text, const char *file, int line)
{
	if (!error || !strstr(error->message, text)) {
		print_error("expected an error with '%s', got: %s\n", text,
			    error ? error->message : "none");
		_fail(file, line);
	}
	error_free(error);
}

/* SplitMix64 */
uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

int enter_scratch(void **state)
{
	struct path path = path_format("%s/ptop-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");

	if (!mkdtemp(path.text) || chdir(path.text))
		return -1;
	setenv("HOME", path.text, true);
	unsetenv("PERF_BUILDID_DIR");
	unsetenv("DEBUGINFOD_URLS");
	*state = strdup(path.text);
	return 0;
}

int leave_scratch(void **state)
{
	AUTO_FREE char *path = *state;

	return chdir("/") || !shell("rm -rf '%s'", path);
}

void put_bytes(const char *path, const void *bytes, size_t size)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		mkdir(path_format("%.*s", (int)(slash - path), path).text, 0755);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	assert_ok(write_all(fd, path, bytes, size));
}

void put_file(const char *path, const char *text)
{
	put_bytes(path, text, strlen(text));
}

bool shell(const char *format, ...)
{
	char command[8192];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(command, sizeof(command), format, arguments);
	va_end(arguments);
	return !system(command);
}

void need(bool is_there, const char *what)
{
	if (!is_there) {
		print_message("needs %s\n", what);
		skip();
	}
}

pid_t start_child(void)
{
	pid_t child = fork();

	assert_true(child >= 0);
	return child;
}

void end_child(pid_t child)
{
	/* To kill(), 1 is init, and 0 and below are whole groups of processes. */
	assert_true(child > 1);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}
