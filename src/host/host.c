#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/text.h"

struct error *host_cpus(const struct host *host, const char *which, struct cpu_set *cpus)
{
	struct path path = path_format("%s/devices/system/cpu/%s", host->sys, which);
	char text[4096];

	if (!read_small_file(path.text, text, sizeof(text)))
		return error_system(errno, "cannot read %s", path.text);
	return error_wrap(cpu_set_parse(cpus, text), "%s", path.text);
}

int64_t host_setting(const struct host *host, const char *name, int64_t fallback)
{
	read_number_file(path_format("%s/sys/kernel/%s", host->proc, name).text, &fallback);
	return fallback;
}

struct error *host_read_lines(const struct host *host, const char *name, line_visitor *visit,
			      void *context)
{
	struct path path = path_format("%s/%s", host->proc, name);
	AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : read_lines(fd, path.text, visit, context);
}

static void read_cpu_model(const struct host *host, char *model)
{
	char text[1024], *line;

	read_small_file(path_format("%s/cpuinfo", host->proc).text, text, sizeof(text));
	if ((line = strstr(text, "model name\t: "))) {
		line[strcspn(line, "\n")] = '\0';
		text_copy(model, HOST_TEXT_SIZE, line + strlen("model name\t: "));
	}
}

struct error *host_describe(const struct host *host, struct recording *recording)
{
	struct utsname names = {};
	struct cpu_set cpus;

	uname(&names);
	text_copy(recording->hostname, HOST_TEXT_SIZE, names.nodename);
	text_copy(recording->release, HOST_TEXT_SIZE, names.release);
	text_copy(recording->architecture, HOST_TEXT_SIZE, names.machine);
	read_cpu_model(host, recording->cpu_model);
	recording->memory_kb = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / KIB;
	recording->clock_id = CLOCK_MONOTONIC;
	TRY(host_cpus(host, "online", &cpus));
	recording->cpus_online = cpu_set_count(&cpus);
	TRY(host_cpus(host, "present", &cpus));
	cpu_set_for_each(cpu, &cpus)
		recording->cpus_available = cpu + 1;
	return NULL;
}

int64_t host_clock_offset(const struct host *host)
{
	char text[256], *at;

	read_small_file(path_format("%s/self/timens_offsets", host->proc).text, text, sizeof(text));
	if (!starts_with(text, "monotonic"))
		return 0;

	int64_t seconds = strtoll(text + strlen("monotonic"), &at, 10);

	return seconds * (int64_t)SECOND + strtoll(at, NULL, 10);
}

struct busy_times {
	uint64_t *busy;
	size_t count;
};

static struct error *read_busy_line(void *context, char *line, bool *stop)
{
	enum { USER, NICE, SYSTEM, IDLE, IO_WAIT, IRQ, SOFT_IRQ, FIELDS };
	struct busy_times *times = context;
	uint64_t ticks = 0;

	*stop = !starts_with(line, "cpu");
	if (*stop || line[3] == ' ')
		return NULL;

	unsigned long cpu = strtoul(line + 3, &line, 10);

	for (int field = 0; field < FIELDS; field++) {
		uint64_t value = strtoull(line, &line, 10);

		ticks += field == IDLE || field == IO_WAIT ? 0 : value;
	}
	if (cpu < times->count)
		times->busy[cpu] = ticks * (SECOND / sysconf(_SC_CLK_TCK));
	return NULL;
}

struct error *host_busy_times(const struct host *host, uint64_t *busy, size_t count)
{
	struct path path = path_format("%s/stat", host->proc);
	AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);

	return read_lines(fd, path.text, read_busy_line, &(struct busy_times){ busy, count });
}

struct path host_find_mount(const struct host *host, const char *type, const char *option)
{
	FILE *mounts = setmntent(path_format("%s/self/mounts", host->proc).text, "re");
	struct path found = {};
	struct mntent entry;
	char line[2 * PATH_MAX];

	if (!mounts)
		return found;
	while (!*found.text && getmntent_r(mounts, &entry, line, sizeof(line)))
		if (!strcmp(entry.mnt_type, type) && (!option || hasmntopt(&entry, option)))
			found = path_format("%s", entry.mnt_dir);
	endmntent(mounts);
	return found;
}

struct user_search {
	uint32_t uid;
	struct label *name;
};

static struct error *match_user(void *context, char *line, bool *stop)
{
	const struct user_search *search = context;
	const char *name = strsep(&line, ":"), *password = strsep(&line, ":"),
		   *uid = strsep(&line, ":");

	if ((*stop = password && uid && !strcmp(uid, format_label("%u", search->uid).text)))
		*search->name = format_label("%s", name);
	return NULL;
}

struct error *host_user_name(uint32_t uid, struct label *name)
{
	AUTO_CLOSE int fd = open_regular("/etc/passwd");

	return fd < 0 ? NULL
		      : read_lines(fd, "/etc/passwd", match_user,
				   &(struct user_search){ uid, name });
}
