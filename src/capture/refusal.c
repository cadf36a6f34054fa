#include "capture/refusal.h"

#include <inttypes.h>

#include "base/units.h"

/* The highest values of kernel.perf_event_paranoid that allow each thing. */
enum { PARANOID_CPUS = 0, PARANOID_KERNEL = 1, PARANOID_OWN_TASKS = 2 };

static int64_t paranoia(const struct host *host)
{
	return host_setting(host, "perf_event_paranoid", PARANOID_OWN_TASKS);
}

static struct error *denial(const struct host *host, int code, const char *what, int allowing)
{
	/* Debian and Ubuntu have added higher levels, at which CAP_PERFMON is not enough. */
	const char *capability =
		paranoia(host) > PARANOID_OWN_TASKS ? "CAP_SYS_ADMIN" : "CAP_PERFMON";

	if (paranoia(host) > allowing && geteuid())
		return error_code(code,
				  "no permission to %s, as kernel.perf_event_paranoid is %" PRId64
				  "; run ptop as root or with %s, or run "
				  "'sysctl kernel.perf_event_paranoid=%d'",
				  what, paranoia(host), capability, allowing);
	return error_code(code,
			  "no permission to %s; run ptop as root or with CAP_PERFMON, and in a "
			  "container let its seccomp or security policy allow perf_event_open",
			  what);
}

static struct error *shortage(int code)
{
	switch (code) {
	case EMFILE:
		return error_code(code,
				  "too many open files: each thread takes some on every CPU; raise "
				  "'ulimit -Hn', or watch fewer tasks, events or CPUs (-C)");
	case ENFILE:
		return error_code(code, "the system is out of open files; raise fs.file-max");
	case ENOMEM:
		return error_code(code, "the kernel is out of memory; watch fewer tasks or events");
	default:
		return error_code(code, "perf_event_open failed: %s; dmesg may say why",
				  strerror(code));
	}
}

struct error *refusal_of_everything(const struct host *host, int code)
{
	if (is_denial(code))
		return denial(host, code, "use perf events", PARANOID_OWN_TASKS);
	if (code == ENOSYS || code == ENODEV)
		return error_code(code, "this kernel or sandbox has no perf events; ptop needs "
					"CONFIG_PERF_EVENTS, but can still read files with -i");
	if (code == EINVAL || code == E2BIG || code == ENOENT)
		return error_code(code,
				  "this kernel is too old; sampling needs Linux 4.1 or later");
	return shortage(code);
}

static struct error *denial_of_event(const struct host *host, int code,
				     const struct perf_event_attr *attr, struct event_place place)
{
	if (place.is_cgroup)
		return denial(host, code, "watch a cgroup", PARANOID_CPUS);
	if (place.task == ALL_TASKS)
		return denial(host, code, "watch whole CPUs", PARANOID_CPUS);
	if (!attr->exclude_kernel && paranoia(host) > PARANOID_KERNEL)
		return denial(host, code, "watch the kernel", PARANOID_KERNEL);
	if (attr->type == PERF_TYPE_TRACEPOINT)
		return denial(host, code, "read tracepoint data", -1);
	return error_code(code,
			  "no permission to watch task %d, which is another user's or is "
			  "protected; run ptop as its owner or as root",
			  place.task);
}

static const char *complaint_about(int code, const struct perf_event_attr *attr)
{
	bool is_invalid = code == EINVAL || code == EOPNOTSUPP;

	if (is_invalid && attr->precise_ip)
		return "the CPU cannot sample it that precisely; use fewer 'p' modifiers";
	switch (code) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
		return "this machine does not have it (most virtual machines have no hardware "
		       "events); use cpu-clock, or see 'ptop list'";
	case EOPNOTSUPP:
		return "its PMU cannot sample it this way; count it with --counters, or use "
		       "cpu-clock";
	case EINVAL:
		return "the kernel rejects its settings; check its terms, modifiers and rate; some "
		       "events can only be counted (--counters), or only on whole CPUs (-a)";
	case E2BIG:
		return "this kernel is too old for its settings; leave out terms or modifiers";
	case EBUSY:
		return "another program has the PMU to itself; stop that, or use cpu-clock";
	case ENOSPC:
		return "the hardware has no room for it; use fewer events";
	case EOVERFLOW:
		return "its stacks would be too deep; raise kernel.perf_event_max_stack";
	case ENOSYS:
		return "this kernel cannot copy stacks; use --call-graph fp";
	default:
		return NULL;
	}
}

struct error *refusal_of_event(const struct host *host, int code, const char *name,
			       const struct perf_event_attr *attr, struct event_place place)
{
	const char *complaint = complaint_about(code, attr);

	if (is_denial(code))
		return denial_of_event(host, code, attr, place);
	if (code == ESRCH)
		return error_code(code, "task %d has exited; check the id with ps", place.task);
	if (place.is_cgroup && (code == EBADF || (code == ENOENT && !attr->sample_period &&
						  attr->type == PERF_TYPE_SOFTWARE)))
		return error_code(code, "the cgroup is gone or has no perf_event controller; name "
					"one of the hierarchy that has it");
	if (complaint)
		return error_code(code, "cannot open event '%s': %s", name, complaint);
	return shortage(code);
}

struct error *refusal_of_ring(const struct host *host, int code, uint64_t size)
{
	if (code != EPERM)
		return error_code(code, "cannot map a ring of %s: %s; ask for fewer pages with -m",
				  format_size(size).text, strerror(code));
	return error_code(
		code,
		"not enough locked memory for a ring of %s on each CPU; stop other "
		"profilers, or raise 'ulimit -l' or kernel.perf_event_mlock_kb (now %" PRId64 ")",
		format_size(size).text, host_setting(host, "perf_event_mlock_kb", 0));
}

struct error *note_error(text_vector *notes, struct error *error)
{
	struct error *result = error ? text_vector_note(notes, "%s", error->message) : NULL;

	error_free(error);
	return result;
}
