#include "host/jvm.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/linux_abi.h"
#include "base/text.h"
#include "base/units.h"
#include "host/tasks.h"

#define PATIENCE_SECONDS 3
#define PAUSE_MICROSECONDS 5000
/* A launcher has about twenty. */
#define MAX_LAUNCHER_SYMBOLS 4096

struct jvm {
	const struct host *host;
	int32_t pid;
	struct task_status status;
	int process; /* a pidfd, so that no signal can go to a later process of that pid */
	int tmp;
};

static void jvm_close(struct jvm *jvm)
{
	close_fd(&jvm->process);
	close_fd(&jvm->tmp);
}

static struct error *find_jvm(struct jvm *jvm, uint64_t start_time)
{
	struct path root_path = path_format("%s/%d/root", jvm->host->proc, jvm->pid);
	AUTO_CLOSE int root = open(root_path.text, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root < 0)
		return error_system(errno, "cannot reach its files");
	jvm->tmp = openat(root, "tmp", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (jvm->tmp < 0)
		return error_system(errno, "cannot open its /tmp");
	jvm->process = (int)syscall(SYS_pidfd_open, jvm->pid, 0);
	if (jvm->process < 0)
		return error_system(errno, "cannot open the process");
	if (!host_task_status(jvm->host, jvm->pid, &jvm->status) ||
	    host_task_start_time(jvm->host, jvm->pid) != start_time)
		return error_new("it has exited");
	return NULL;
}

/* The name is in a folder that anyone can write to, so nothing but the JVM's own socket will do. */
static int connect_to(const struct jvm *jvm)
{
	AUTO_CLOSE int node =
		openat(jvm->tmp, format_label(".java_pid%d", jvm->status.inner_pid).text,
		       O_PATH | O_NOFOLLOW | O_CLOEXEC);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	socklen_t size = sizeof(struct ucred);
	struct ucred peer;
	struct stat status;

	if (node < 0 || fd < 0 || fstat(node, &status) || !S_ISSOCK(status.st_mode) ||
	    status.st_uid != jvm->status.uid || status.st_nlink != 1)
		return -1;
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", node);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.pid != jvm->pid)
		return -1;
	return TAKE_FD(fd);
}

static bool imports(Elf *elf, const char *name)
{
	GElf_Shdr header;
	GElf_Sym symbol;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM ||
		    header.sh_size > MAX_LAUNCHER_SYMBOLS * sizeof(symbol))
			continue;

		Elf_Data *symbols = elf_getdata(section, NULL);

		for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++)
			if (symbol.st_shndx == SHN_UNDEF &&
			    !strcmp(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", name))
				return true;
	}
	return false;
}

/* The JDK's java, and its other tools, are a main() that does nothing but call JLI_Launch(). */
static bool is_launcher(const struct jvm *jvm)
{
	AUTO_CLOSE int fd = open_regular(path_format("%s/%d/exe", jvm->host->proc, jvm->pid).text);
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
	bool calls_launch = elf && imports(elf, "JLI_Launch");

	elf_end(elf);
	return calls_launch;
}

static struct error *refuse_openj9(UNUSED void *context, const struct record *mapping)
{
	if (starts_with(base_name(mapping->mmap.path), "libj9vm"))
		return error_new("it is OpenJ9, which would answer the request with a dump");
	return NULL;
}

/*
 * Nothing shows whose handler of SIGQUIT a process has. A program that has a JVM inside it may have
 * put its own over the JVM's, and may take the signal as the order to quit.
 */
static struct error *check_for_launcher(const struct jvm *jvm)
{
	if (!is_launcher(jvm))
		return error_new(
			"it embeds its JVM, so the signal that asks for names could end it; "
			"start that JVM with -XX:+StartAttachListener");
	return host_scan_maps(jvm->host, jvm->pid, jvm->pid, refuse_openj9, NULL);
}

/* With -Xrs, and early in its start, even a launcher has no handler. */
static struct error *check_for_dispatcher(const struct jvm *jvm)
{
	AUTO_VECTOR i32_vector tids = {};
	char name[TASK_NAME_SIZE];

	TRY(host_list_threads(jvm->host, jvm->pid, &tids));
	vector_for_each(tid, &tids)
		if (jvm->status.caught_signals & UINT64_C(1) << (SIGQUIT - 1) &&
		    host_task_name(jvm->host, jvm->pid, *tid, name) &&
		    starts_with(name, "Signal Dispatch"))
			return NULL;
	return error_code(EAGAIN,
			  "it does not listen, and the signal that asks it to could end it");
}

static int wait_for_listener(const struct jvm *jvm)
{
	uint64_t end = clock_now() + PATIENCE_SECONDS * SECOND;
	int fd;

	while ((fd = connect_to(jvm)) < 0 && clock_now() < end)
		usleep(PAUSE_MICROSECONDS);
	return fd;
}

/* With this file in place, the JVM takes SIGQUIT as the request to listen. */
static struct error *start_listener(const struct jvm *jvm, int *fd)
{
	struct label name = format_label(".attach_pid%d", jvm->status.inner_pid);

	TRY(check_for_launcher(jvm));
	TRY(check_for_dispatcher(jvm));

	AUTO_CLOSE int request =
		openat(jvm->tmp, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (request < 0)
		return error_system(errno, "cannot create %s in its /tmp", name.text);
	if (!fchown(request, jvm->status.uid, (gid_t)-1) &&
	    !syscall(SYS_pidfd_send_signal, jvm->process, SIGQUIT, NULL, 0))
		*fd = wait_for_listener(jvm);
	unlinkat(jvm->tmp, name.text, 0);
	return *fd < 0 ? error_new("it does not answer; -XX:+DisableAttachMechanism may be set")
		       : NULL;
}

static struct error *ask_for_map(int fd)
{
	static const char request[] = "1\0jcmd\0Compiler.perfmap\0\0";
	char answer[256] = {};

	if (send(fd, request, sizeof(request), MSG_NOSIGNAL) != sizeof(request) ||
	    recv(fd, answer, sizeof(answer) - 1, MSG_WAITALL) < 0)
		return error_system(errno, "it does not answer");
	if (!starts_with(answer, "0\n") || strstr(answer, "Unknown diagnostic command"))
		return error_new("it cannot write a perf map, which needs JDK 17 or later");
	return NULL;
}

struct error *jvm_write_perf_map(const struct host *host, int32_t pid, uint64_t start_time)
{
	AUTO(jvm_close) struct jvm jvm = { host, pid, .process = -1, .tmp = -1 };
	AUTO_CLOSE int fd = -1;

	TRY(find_jvm(&jvm, start_time));
	fd = connect_to(&jvm);
	if (fd < 0)
		TRY(start_listener(&jvm, &fd));
	return ask_for_map(fd);
}
