/* Finds the file that the current thread has been waiting on, and its path or its peer. */
#pragma once

#include <bpf/bpf_endian.h>

#include "bpf/programs/draft.h"

#define MAX_PATH_STEPS 32
#define MAX_NAME 256
#define MAX_POLLED 16
#define MAX_SELECTED_WORDS 16
#define MAX_UNIX_PATH 108

/* The C library's headers do not compile for BPF. */
enum { TYPE_MASK = 0170000, TYPE_PIPE = 0010000, TYPE_SOCKET = 0140000 };
enum { FAMILY_UNIX = 1, FAMILY_INET = 2, FAMILY_INET6 = 10 };
enum { STATE_LISTENING = 10 };

/* Where ptop may not copy stacks, it reads no other memory of a process either. */
static __always_inline bool may_read_arguments(void)
{
	return settings.may_read_users && settings.plain_output != OUTPUT_NO_STACK;
}

static __always_inline const void *file_of_descriptor(const void *table, __u64 descriptor)
{
	void *file = 0;

	if (descriptor < kernel_read(__u32, table, FDTABLE_SIZE))
		bpf_probe_read_kernel(&file, sizeof(file),
				      (void **)kernel_pointer(table, FDTABLE_FILES) + descriptor);
	return file;
}

static __always_inline __u16 mode_of(const void *file)
{
	return kernel_read(__u16, kernel_pointer(file, FILE_INODE), INODE_MODE);
}

static __always_inline const void *sock_of(const void *file)
{
	return kernel_pointer(kernel_pointer(file, FILE_PRIVATE), SOCKET_SOCK);
}

static __always_inline bool has_input(const void *file)
{
	__u16 type = mode_of(file) & TYPE_MASK;
	const void *inner = kernel_pointer(file, FILE_PRIVATE);

	if (type == TYPE_PIPE)
		return kernel_read(__u32, inner, PIPE_HEAD) != kernel_read(__u32, inner, PIPE_TAIL);
	if (type != TYPE_SOCKET)
		return false;

	const void *sock = kernel_pointer(inner, SOCKET_SOCK);

	if (kernel_read(__u8, sock, SOCK_STATE) == STATE_LISTENING &&
	    kernel_read(__u16, sock, SOCK_FAMILY) != FAMILY_UNIX)
		return kernel_word(sock, SOCK_FIRST_CONNECTION);
	return kernel_read(__u32, sock, SOCK_RECEIVED);
}

/* Gives the only file of a poll, or else the first that has input. */
static __always_inline const void *polled_file(const void *table, const __u64 *set, __u64 count)
{
	for (__u32 i = 0; i < MAX_POLLED && i < count; i++) {
		__u32 descriptor = -1;

		bpf_probe_read_user(&descriptor, sizeof(descriptor), &set[i]);

		const void *file = file_of_descriptor(table, descriptor);

		if (count == 1 || has_input(file))
			return file;
	}
	return 0;
}

/* This has no branch, for each would multiply the verifier's work. */
static __always_inline __u64 count_ones(__u64 word)
{
	word -= word >> 1 & 0x5555555555555555;
	word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
	return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* The same for select, of whose set only the last word is looked at. */
static __always_inline const void *selected_file(const void *table, const __u64 *set, __u32 bits)
{
	__u64 last = (bits - 1) / 64;
	__u64 word = 0;

	if (!bits || last >= MAX_SELECTED_WORDS)
		return 0;
	bpf_probe_read_user(&word, sizeof(word), &set[last]);

	bool is_alone = !last && count_ones(word) == 1;

	for (__u32 i = 0; i < MAX_POLLED && word; i++, word &= word - 1) {
		const void *file =
			file_of_descriptor(table, last * 64 + count_ones(~word & (word - 1)));

		if (is_alone || has_input(file))
			return file;
	}
	return 0;
}

/* The thread has not yet taken the events that woke it, so they are still on the list. */
static __always_inline const void *first_ready_file(const void *epoll)
{
	const void *list = kernel_pointer(epoll, FILE_PRIVATE) + settings.offsets[EPOLL_READY];
	const void *link = 0;

	bpf_probe_read_kernel(&link, sizeof(link), list);
	if (!has_field(EPOLL_READY) || !has_field(EPOLL_ITEM_FILE) || link == list)
		return 0;
	return kernel_pointer(link - settings.offsets[EPOLL_ITEM_LINK], EPOLL_ITEM_FILE);
}

static __always_inline const void *awaited_file(const void *task, enum call_object object,
						const __u64 *arguments)
{
	const void *table = kernel_pointer(kernel_pointer(task, TASK_FILES), FILES_TABLE);

	if (object == ON_FILE)
		return file_of_descriptor(table, (__u32)arguments[0]);
	if (object == ON_EPOLL)
		return first_ready_file(file_of_descriptor(table, (__u32)arguments[0]));
	if (object == ON_POLL_SET && may_read_arguments())
		return polled_file(table, (const __u64 *)arguments[0], arguments[1]);
	if (object == ON_FD_SET && may_read_arguments())
		return selected_file(table, (const __u64 *)arguments[1], arguments[0]);
	return 0;
}

/* Walks up to the root of the file's mount namespace. */
static __always_inline enum path_form add_path(struct draft *draft, const void *file)
{
	const void *mount = kernel_pointer(file, FILE_MOUNT) - settings.offsets[MOUNT_PUBLIC];
	const void *dentry = kernel_pointer(file, FILE_DENTRY);
	enum path_form form = PATH_OF_INNER_NAMES;
	char *names = next_item(draft);

	/* The size is kept in memory, where the verifier does not follow each value of it. */
	draft->path_size = 0;
	for (int step = 0; step < MAX_PATH_STEPS; step++) {
		__u64 size = draft->path_size;

		if (size >= MAX_BPF_PATH - MAX_NAME)
			break;
		if (dentry == kernel_pointer(mount, MOUNT_ROOT)) {
			const void *outer = kernel_pointer(mount, MOUNT_PARENT);

			if (outer == mount) {
				form = PATH_OF_NAMES;
				break;
			}
			dentry = kernel_pointer(mount, MOUNT_POINT);
			mount = outer;
			continue;
		}

		const void *parent = kernel_pointer(dentry, DENTRY_PARENT);
		long length = bpf_probe_read_kernel_str(names + size, MAX_NAME,
							kernel_pointer(dentry, DENTRY_NAME));

		if (length <= 0)
			break;
		draft->path_size += length;
		/* An eventfd and its like have a name, but are in no folder. */
		if (parent == dentry) {
			form = step ? PATH_OF_INNER_NAMES : PATH_AS_GIVEN;
			break;
		}
		dentry = parent;
	}
	end_item(draft, ITEM_WAIT_PATH, draft->path_size);
	return form;
}

/* A client's socket has no address, but its peer has that of the server. */
static __always_inline void add_unix_address(struct draft *draft, const void *sock,
					     struct reported_file *report)
{
	const void *address = kernel_pointer(sock, UNIX_ADDRESS);

	report->is_of_server = address != 0;
	if (!address)
		address = kernel_pointer(kernel_pointer(sock, UNIX_PEER), UNIX_ADDRESS);

	/* The family comes before the path. */
	__u64 size = kernel_read(__u32, address, UNIX_ADDRESS_LENGTH) - sizeof(__u16);

	if (size <= MAX_UNIX_PATH + 1 &&
	    !bpf_probe_read_kernel(next_item(draft), size,
				   address + settings.offsets[UNIX_ADDRESS_NAME] + sizeof(__u16)))
		end_item(draft, ITEM_WAIT_PATH, size);
}

static __always_inline void read_inet_address(const void *sock, struct reported_file *report)
{
	__u16 peer_port = bpf_ntohs(kernel_read(__u16, sock, SOCK_PEER_PORT));
	const volatile __u32 *offsets = settings.offsets;

	report->is_own_address = !peer_port;
	/* An accepted socket is a copy of the one that listens, and only listen() sets this. */
	report->is_of_server = kernel_read(__u32, sock, SOCK_BACKLOG) != 0;
	report->port = peer_port ? peer_port : kernel_read(__u16, sock, SOCK_OWN_PORT);
	if (report->family == FAMILY_INET)
		bpf_probe_read_kernel(report->address, sizeof(__u32),
				      sock + (peer_port ? offsets[SOCK_PEER] : offsets[SOCK_OWN]));
	else
		bpf_probe_read_kernel(
			report->address, sizeof(report->address),
			sock + (peer_port ? offsets[SOCK_PEER_6] : offsets[SOCK_OWN_6]));
}

/* Fills in the file of @wait, whose call is known, and adds any path to @draft. */
static __always_inline void add_file(struct draft *draft, const void *task,
				     struct wait_report *wait)
{
	struct reported_file *report = &wait->file;
	__u64 call = (__u32)wait->call;

	/* The barrier keeps the bound on the register that the verifier follows. */
	asm volatile("" : "+r"(call));
	if (call >= SYSTEM_CALLS || wait->is_32_bit)
		return;

	enum call_object object = settings.call_objects[call];

	if (object == ON_PATH && may_read_arguments()) {
		long size = bpf_probe_read_user_str(next_item(draft), MAX_BPF_PATH,
						    (const void *)wait->arguments[1]);

		report->path_form = PATH_AS_GIVEN;
		if (size > 0 && size < MAX_BPF_PATH)
			end_item(draft, ITEM_WAIT_PATH, size);
		return;
	}

	const void *file = awaited_file(task, object, wait->arguments);

	if (!file)
		return;
	report->mode = mode_of(file);
	report->inode = kernel_word(kernel_pointer(file, FILE_INODE), INODE_NUMBER);
	if ((report->mode & TYPE_MASK) != TYPE_SOCKET) {
		if (has_field(MOUNT_PUBLIC) && has_field(DENTRY_NAME))
			report->path_form = add_path(draft, file);
		return;
	}
	report->family = kernel_read(__u16, sock_of(file), SOCK_FAMILY);
	report->type = kernel_read(__u16, kernel_pointer(file, FILE_PRIVATE), SOCKET_TYPE);
	if (report->family == FAMILY_UNIX && has_field(UNIX_ADDRESS))
		add_unix_address(draft, sock_of(file), report);
	if (report->family == FAMILY_INET || report->family == FAMILY_INET6)
		read_inet_address(sock_of(file), report);
}
