#include "bpf/kernel_fields.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/vector.h"

#define BTF_MAGIC 0xeb9f
#define MAX_BTF_SIZE (256 * MIB)
#define MAX_NESTING 4

enum { KIND_STRUCT = 4, KIND_UNION = 5, KIND_CONST = 10, KINDS = 20 };

/* A field that differs between architectures or versions has a row for each. */
static const struct field_path {
	/* The members of members follow a dot. Without any, the row gives the structure's size. */
	const char *structure, *members;
	enum kernel_field field;
	uint32_t index; /* This picks a word of an array. */
} paths[] = {
#define ROW(name, type, path, ...)                                                                 \
	{                                                                                          \
		.field = name, .structure = type, .members = path, __VA_ARGS__                     \
	}
	ROW(TASK_FLAGS, "task_struct", "flags"),
	ROW(TASK_STATE, "task_struct", "__state"),
	ROW(TASK_MM, "task_struct", "mm"),
	ROW(TASK_FILES, "task_struct", "files"),
	ROW(TASK_PARENT, "task_struct", "real_parent"),
	ROW(TASK_LEADER, "task_struct", "group_leader"),
	ROW(TASK_PID, "task_struct", "thread_pid"),
	ROW(TASK_START_TIME, "task_struct", "start_time"),
	ROW(TASK_EXEC_ID, "task_struct", "self_exec_id"),
	ROW(TASK_THREAD_POINTER, "task_struct", "thread.fsbase"),
	ROW(TASK_THREAD_POINTER, "task_struct", "thread.uw.tp_value"),
	ROW(TASK_RESTART_FUNCTION, "task_struct", "restart_block.fn"),
	ROW(PID_LEVEL, "pid", "level"),
	ROW(PID_NUMBERS, "pid", "numbers"),
	ROW(PID_NAMESPACE_INODE, "pid_namespace", "ns.inum"),
	ROW(MM_START_STACK, "mm_struct", "start_stack"),
	ROW(MM_ARG_START, "mm_struct", "arg_start"),
	ROW(MM_ARG_END, "mm_struct", "arg_end"),
	ROW(VMA_START, "vm_area_struct", "vm_start"),
	ROW(VMA_END, "vm_area_struct", "vm_end"),
	ROW(VMA_PAGE_OFFSET, "vm_area_struct", "vm_pgoff"),
	ROW(VMA_FILE, "vm_area_struct", "vm_file"),
	ROW(FILES_TABLE, "files_struct", "fdt"),
	ROW(FDTABLE_SIZE, "fdtable", "max_fds"),
	ROW(FDTABLE_FILES, "fdtable", "fd"),
	ROW(FILE_INODE, "file", "f_inode"),
	ROW(INODE_NUMBER, "inode", "i_ino"),
	ROW(INODE_SIZE, "inode", "i_size"),
	ROW(INODE_MODE, "inode", "i_mode"),
	ROW(REGS_SP, "pt_regs", "sp"),
	ROW(REGS_PC, "pt_regs", "ip"),
	ROW(REGS_PC, "pt_regs", "pc"),
	ROW(REGS_CALL, "pt_regs", "orig_ax"),
	ROW(REGS_CALL, "pt_regs", "syscallno"),
	ROW(REGS_ARGUMENT_0, "pt_regs", "di"),
	ROW(REGS_ARGUMENT_0, "pt_regs", "orig_x0"),
	ROW(REGS_ARGUMENT_1, "pt_regs", "si"),
	ROW(REGS_ARGUMENT_1, "pt_regs", "regs", .index = 1),
	ROW(REGS_ARGUMENT_2, "pt_regs", "dx"),
	ROW(REGS_ARGUMENT_2, "pt_regs", "regs", .index = 2),
	ROW(REGS_FIRST_PARAMETER, "pt_regs", "di"),
	ROW(REGS_FIRST_PARAMETER, "pt_regs", "regs"),
	ROW(REGS_RESULT, "pt_regs", "ax"),
	ROW(REGS_RESULT, "pt_regs", "regs"),
	ROW(REGS_GOROUTINE, "pt_regs", "r14"),
	ROW(REGS_GOROUTINE, "pt_regs", "regs", .index = 28),
	ROW(REGS_LINK, "pt_regs", "regs", .index = 30),
	ROW(REGS_ENGINE_FRAME, "pt_regs", "r14"),
	ROW(REGS_ENGINE_FRAME, "pt_regs", "regs", .index = 27),
	ROW(REGS_ENGINE_OPCODE, "pt_regs", "r15"),
	ROW(REGS_ENGINE_OPCODE, "pt_regs", "regs", .index = 28),
	ROW(TASK_COMM, "task_struct", "comm"),
	ROW(TASK_BLOCKED_SIGNALS, "task_struct", "blocked"),
	ROW(TASK_PENDING_SIGNALS, "task_struct", "pending.signal"),
	ROW(TASK_SIGNAL, "task_struct", "signal"),
	ROW(SIGNAL_PENDING_SIGNALS, "signal_struct", "shared_pending.signal"),
	ROW(SIGNAL_OOM_MM, "signal_struct", "oom_mm"),
	ROW(PAGE_STRUCT_SIZE, "page", NULL),
	ROW(FILE_MOUNT, "file", "f_path.mnt"),
	ROW(FILE_DENTRY, "file", "f_path.dentry"),
	ROW(FILE_PRIVATE, "file", "private_data"),
	ROW(DENTRY_PARENT, "dentry", "d_parent"),
	ROW(DENTRY_NAME, "dentry", "d_name.name"),
	ROW(MOUNT_PUBLIC, "mount", "mnt"),
	ROW(MOUNT_ROOT, "mount", "mnt.mnt_root"),
	ROW(MOUNT_PARENT, "mount", "mnt_parent"),
	ROW(MOUNT_POINT, "mount", "mnt_mountpoint"),
	ROW(PIPE_HEAD, "pipe_inode_info", "head"),
	ROW(PIPE_TAIL, "pipe_inode_info", "tail"),
	ROW(SOCKET_TYPE, "socket", "type"),
	ROW(SOCKET_SOCK, "socket", "sk"),
	ROW(SOCK_FAMILY, "sock_common", "skc_family"),
	ROW(SOCK_STATE, "sock_common", "skc_state"),
	ROW(SOCK_PEER, "sock_common", "skc_daddr"),
	ROW(SOCK_PEER_6, "sock_common", "skc_v6_daddr"),
	ROW(SOCK_PEER_PORT, "sock_common", "skc_dport"),
	ROW(SOCK_OWN, "sock_common", "skc_rcv_saddr"),
	ROW(SOCK_OWN_6, "sock_common", "skc_v6_rcv_saddr"),
	ROW(SOCK_OWN_PORT, "sock_common", "skc_num"),
	ROW(SOCK_BACKLOG, "sock", "sk_max_ack_backlog"),
	ROW(SOCK_RECEIVED, "sock", "sk_receive_queue.qlen"),
	ROW(SOCK_FIRST_CONNECTION, "inet_connection_sock", "icsk_accept_queue.rskq_accept_head"),
	ROW(UNIX_ADDRESS, "unix_sock", "addr"),
	ROW(UNIX_PEER, "unix_sock", "peer"),
	ROW(UNIX_ADDRESS_LENGTH, "unix_address", "len"),
	ROW(UNIX_ADDRESS_NAME, "unix_address", "name"),
	ROW(EPOLL_READY, "eventpoll", "rdllist"),
	ROW(EPOLL_ITEM_LINK, "epitem", "rdllink"),
	ROW(EPOLL_ITEM_FILE, "epitem", "ffd.file"),
	ROW(TASK_GROUP_QUEUE, "task_struct", "se.cfs_rq"),
	ROW(GROUP_QUEUE_THROTTLES, "cfs_rq", "throttle_count"),
	ROW(GROUP_QUEUE_THROTTLED_TIME, "cfs_rq", "throttled_clock_pelt_time"),
	ROW(GROUP_QUEUE_THROTTLED_TIME, "cfs_rq", "throttled_clock_task_time"),
	ROW(GROUP_QUEUE_RUN_QUEUE, "cfs_rq", "rq"),
	ROW(RUN_QUEUE_STEAL_TIME, "rq", "prev_steal_time_rq"),
#undef ROW
};

/*
 * A structure or a union. Its members are three words each: a name, a type and an offset in bits.
 */
struct composite {
	uint32_t id, name, size, member_count;
	const uint8_t *members;
};

struct btf {
	struct cursor strings; /* They end in a NUL. */
	VECTOR(struct composite) composites;
	u32_vector without_const; /* By id, this is the type that a const one qualifies, or 0. */
	uint32_t searches_left; /* Types that contain each other must not make a search endless. */
};

static const char *string_at(const struct btf *btf, uint32_t offset)
{
	return offset < btf->strings.left ? (const char *)btf->strings.at + offset : "";
}

static struct error *index_types(struct btf *btf, struct cursor types)
{
	/*
	 * After its three words, a type of each kind has so many more, and so many for each member.
	 */
	static const uint8_t fixed[KINDS] = { [1] = 1, [3] = 3, [14] = 1, [17] = 1 };
	static const uint8_t each[KINDS] = {
		[4] = 3, [5] = 3, [6] = 2, [13] = 2, [15] = 3, [19] = 3
	};

	for (uint32_t id = 1; types.left; id++) {
		uint32_t name = cursor_u32(&types), info = cursor_u32(&types);
		uint32_t kind = info >> 24 & 0x7f, count = info & 0xffffff;

		if (kind >= KINDS)
			return error_new("its BTF has a type of the unknown kind %u", kind);

		uint32_t size_or_type = cursor_u32(&types);

		if (kind == KIND_CONST) {
			TRY(vector_fill(&btf->without_const, (size_t)id + 1));
			btf->without_const.items[id] = size_or_type;
		}

		const uint8_t *rest =
			cursor_take_array(&types, fixed[kind] + each[kind] * count, 4);

		if (rest && (kind == KIND_STRUCT || kind == KIND_UNION))
			TRY(vector_push(&btf->composites, (struct composite){ .id = id,
									      .name = name,
									      .size = size_or_type,
									      .member_count = count,
									      .members = rest }));
	}
	return NULL;
}

static const struct composite *find_composite(const struct btf *btf, uint32_t id)
{
	const struct composite *all = btf->composites.items;

	if (id < btf->without_const.count && btf->without_const.items[id])
		id = btf->without_const.items[id];

	size_t at = PARTITION_POINT(i, btf->composites.count, all[i].id < id);

	return at < btf->composites.count && all[at].id == id ? &all[at] : NULL;
}

/* A member without a name is searched as if its members were the outer type's own. */
static uint32_t offset_in(struct btf *btf, const struct composite *type, const char *path,
			  int depth)
{
	if (!type || depth > MAX_NESTING)
		return ABSENT_FIELD;

	struct cursor members = cursor_over(type->members, (size_t)type->member_count * 12, false);
	size_t length = strcspn(path, ".");

	for (; members.left && btf->searches_left; btf->searches_left--) {
		const char *name = string_at(btf, cursor_u32(&members));
		uint32_t id = cursor_u32(&members), offset = (cursor_u32(&members) & 0xffffff) / 8;
		bool matches = !strncmp(name, path, length) && !name[length];

		if (matches && !path[length])
			return offset;
		if (!matches && *name)
			continue;

		uint32_t inner = offset_in(btf, find_composite(btf, id),
					   matches ? path + length + 1 : path, depth + 1);

		if (inner != ABSENT_FIELD)
			return offset + inner;
		if (!btf->searches_left)
			break;
	}
	return ABSENT_FIELD;
}

static void find_fields_in(struct btf *btf, const struct composite *type, uint32_t *offsets)
{
	const char *name = string_at(btf, type->name);

	for (const struct field_path *path = paths; path < paths + ARRAY_SIZE(paths); path++) {
		if (*name != *path->structure || offsets[path->field] != ABSENT_FIELD ||
		    strcmp(name, path->structure))
			continue;

		uint32_t offset =
			path->members ? offset_in(btf, type, path->members, 0) : type->size;

		if (offset != ABSENT_FIELD)
			offsets[path->field] = offset + path->index * sizeof(uint64_t);
	}
}

static struct cursor next_section(struct cursor *header, struct cursor body)
{
	cursor_take(&body, cursor_u32(header));
	return cursor_split(&body, cursor_u32(header));
}

struct error *kernel_fields_parse(struct cursor bytes, uint32_t offsets[KERNEL_FIELDS])
{
	struct cursor header = bytes;
	bool has_magic = (uint16_t)cursor_u32(&header) == BTF_MAGIC;

	cursor_take(&bytes, cursor_u32(&header));

	struct cursor types = next_section(&header, bytes);
	struct btf btf = { .strings = next_section(&header, bytes), .searches_left = 1 << 20 };

	if (!has_magic || !btf.strings.left || btf.strings.at[btf.strings.left - 1])
		return error_new("its BTF is damaged");

	struct error *error = index_types(&btf, types);

	memset(offsets, 0xff, KERNEL_FIELDS * sizeof(*offsets));
	vector_for_each(type, &btf.composites)
		if (type->name)
			find_fields_in(&btf, type, offsets);
	vector_free(&btf.composites);
	vector_free(&btf.without_const);
	for (size_t i = 0; i < ARRAY_SIZE(paths) && !error; i++)
		if (offsets[paths[i].field] == ABSENT_FIELD &&
		    paths[i].field < FIRST_OPTIONAL_FIELD)
			error = error_new("its BTF lacks %s.%s", paths[i].structure,
					  paths[i].members);
	return error;
}

struct error *kernel_fields_read(const char *path, uint32_t offsets[KERNEL_FIELDS])
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_BUFFER struct buffer copy = {};
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_system(errno, "it has no BTF in %s", path);

	/* Linux lets the file be mapped from 6.16 on, which spares a copy of several megabytes. */
	void *mapped = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (mapped == MAP_FAILED) {
		TRY(read_to_end(fd, path, MAX_BTF_SIZE, &copy));
		return kernel_fields_parse(cursor_over(copy.data, copy.size, false), offsets);
	}

	struct error *error =
		kernel_fields_parse(cursor_over(mapped, status.st_size, false), offsets);

	munmap(mapped, status.st_size);
	return error;
}
