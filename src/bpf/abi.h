/* What the BPF programs and ptop both know. It must compile for either side. */
#pragma once

#include <linux/types.h>

#include "record/wait_types.h"

/*
 * A program can choose neither the fields of a sample nor the size of its stack copy. So each CPU
 * has several output events, and the program passes the sample to the one that copies enough.
 */
enum { OUTPUT_NO_STACK, OUTPUT_TOP_OF_STACK, FIRST_COPYING_OUTPUT, OUTPUTS = 9 };

#define TOP_OUTPUT_BYTES 256
#define SMALLEST_COPY 1024
/* A record has at most 65535 bytes, and the kernel wants a multiple of 8. */
#define LARGEST_COPY 65528

#define MAX_TARGET_PROCESSES 16384
#define MAX_STRIDE 65535
#define MAX_BPF_CMDLINE 4096
#define MAX_BPF_PATH 640
/* A sample has at most an overflow, a wait, a path, a command line and what an interpreter adds. */
#define MAX_ITEMS_SIZE 9472
#define SYSTEM_CALLS 512

/* Which samples of a process get a copy of their whole stack. */
enum copy_policy {
	COPY_WITHIN_BUDGET, /* Beyond the budget, only some are kept, each with a longer period. */
	COPY_REGARDLESS,    /* The same, but only the room in the rings limits them. */
	COPY_TOP_ONLY,	    /* None does, as frame pointers are enough. */
};

struct stack_quota {
	__u32 policy;
	__u32 bytes; /* So many are copied where the size of a stack cannot be told. */
};

/* The fields of the kernel's structures that the programs read; see bpf/kernel_fields.h. */
enum kernel_field {
	TASK_FLAGS,
	TASK_STATE,
	TASK_MM,
	TASK_FILES,
	TASK_PARENT,
	TASK_LEADER,
	TASK_PID,
	TASK_START_TIME,
	TASK_EXEC_ID,
	TASK_THREAD_POINTER,
	TASK_RESTART_FUNCTION,
	PID_LEVEL,
	PID_NUMBERS,
	PID_NAMESPACE_INODE,
	MM_START_STACK,
	MM_ARG_START,
	MM_ARG_END,
	VMA_START,
	VMA_END,
	VMA_PAGE_OFFSET,
	VMA_FILE,
	FILES_TABLE,
	FDTABLE_SIZE,
	FDTABLE_FILES,
	FILE_INODE,
	INODE_NUMBER,
	INODE_SIZE,
	INODE_MODE,
	REGS_SP,
	REGS_PC,
	REGS_CALL,
	REGS_ARGUMENT_0,
	REGS_ARGUMENT_1,
	REGS_ARGUMENT_2,
	REGS_FIRST_PARAMETER,
	REGS_RESULT,
	REGS_GOROUTINE,
	REGS_ENGINE_FRAME,
	REGS_ENGINE_OPCODE,
	TASK_COMM,
	TASK_BLOCKED_SIGNALS,
	TASK_PENDING_SIGNALS,
	TASK_SIGNAL,
	SIGNAL_PENDING_SIGNALS,
	SIGNAL_OOM_MM,
	PAGE_STRUCT_SIZE,

	/* A kernel may lack these, and only some detail of waits is lost then. */
	FIRST_OPTIONAL_FIELD,
	FILE_MOUNT = FIRST_OPTIONAL_FIELD,
	FILE_DENTRY,
	FILE_PRIVATE,
	DENTRY_PARENT,
	DENTRY_NAME,
	MOUNT_PUBLIC,
	MOUNT_ROOT,
	MOUNT_PARENT,
	MOUNT_POINT,
	PIPE_HEAD,
	PIPE_TAIL,
	SOCKET_TYPE,
	SOCKET_SOCK,
	SOCK_FAMILY,
	SOCK_STATE,
	SOCK_PEER,
	SOCK_PEER_6,
	SOCK_PEER_PORT,
	SOCK_OWN,
	SOCK_OWN_6,
	SOCK_OWN_PORT,
	SOCK_BACKLOG,
	SOCK_RECEIVED,
	SOCK_FIRST_CONNECTION,
	UNIX_ADDRESS,
	UNIX_PEER,
	UNIX_ADDRESS_LENGTH,
	UNIX_ADDRESS_NAME,
	EPOLL_READY,
	EPOLL_ITEM_LINK,
	EPOLL_ITEM_FILE,
	TASK_GROUP_QUEUE,
	GROUP_QUEUE_THROTTLES,
	GROUP_QUEUE_THROTTLED_TIME,
	GROUP_QUEUE_RUN_QUEUE,
	RUN_QUEUE_STEAL_TIME,
	/* Only a processor that keeps the return address in a register has this. */
	REGS_LINK,
	KERNEL_FIELDS
};

#define ABSENT_FIELD 0xffffffffu

/* These programs send samples of their own, from the task that each is about. */
enum reporter {
	REPORTER_OF_WAITS,
	REPORTER_OF_PAGES,
	REPORTER_OF_BLOCKS,
	REPORTER_OF_CALLS,
	REPORTERS
};

/* These are constant once a program is loaded, so the verifier removes what they turn off. */
struct bpf_settings {
	__u32 offsets[KERNEL_FIELDS];
	__u64 began;	     /* A process from before this time is no child of the target. */
	__u32 pid_namespace; /* This is its inode. All pids here are as it has them. */
	__u32 page_size;
	__u32 event;	       /* The program's samples are of this event of the recording. */
	__u32 reporter;	       /* It means nothing to a sampling program. */
	__u32 plain_output;    /* This output copies as much as the sampled event itself does. */
	__u32 default_bytes;   /* This is the quota of a process that has none of its own. */
	__u32 ring_room;       /* Each CPU may write so many bytes between two polls. */
	__u32 max_ring_stride; /* At least one sample in so many is kept while a ring has room. */
	__u8 adapts_copies;    /* Without this, all samples get the copy of the plain output. */
	__u8 can_find_vma;     /* The helper came with Linux 5.17. */
	__u8 may_read_users, takes_everyone, takes_cmdlines, is_of_cgroup;
	__u8 call_objects[SYSTEM_CALLS]; /* These are of enum call_object. */
};

/* ptop writes this while the programs run. */
struct bpf_control {
	__u32 generation;	/* This counts the times that the rings have been drained. */
	__u32 code_generation;	/* A change makes the programs define each code object again. */
	__u32 budget_stride;	/* One in so many samples with copies fits the budget. */
	__u32 sees_other_tasks; /* Samples from outside the target are wanted, without a stack. */

	__u64 waits_began;    /* This is 0 until all the programs of waits run. */
	__u32 wait_threshold; /* A wait of fewer nanoseconds is kept only by chance. */
	__u32 lost[REPORTERS], kprobe_hits; /* The programs count these, and ptop resets them. */
	/* An allocation is sampled for at least so many bytes. */
	__u64 least_interval[REPORTERS];
	/* While this thread of ptop is named, the kernel's structure of its last page is noted. */
	__u64 noted_thread, noted_page;
};

/* This is ITEM_OVERFLOW, which comes first in each sample of an output. */
struct overflow_item {
	__u64 period;	   /* This is the period of all the samples that it stands for. */
	__u32 stack_bytes; /* So many are in use, or it is 0 if that is not known. */
	__u16 event;
	__u16 stride; /* It stands for so many samples. */
};

/* A part of a wait, in nanoseconds. A short one weighs more than its length, or nothing. */
struct sampled_time {
	__u64 length, weight;
};

/* The ids are 0 outside ptop's pid namespace. */
struct reported_thread {
	__u32 pid, tid;
	char name[TASK_COMM_SIZE];
};

/* Why a runnable thread did not run. */
enum obstacle { OBSTACLE_THREAD, OBSTACLE_NONE, OBSTACLE_QUOTA, OBSTACLE_STEAL };

enum path_form {
	PATH_OF_NAMES,
	PATH_OF_INNER_NAMES, /* The outer ones had no room. */
	PATH_AS_GIVEN,	     /* It is one text: an argument, or the address of a socket. */
};

/* The file that a wait was on. Its path is in ITEM_WAIT_PATH. */
struct reported_file {
	__u64 inode;
	__u16 mode;
	/* The rest is of a socket. The address is its peer's, unless it has none. */
	__u16 family, type, port;
	__u8 address[16];
	__u8 is_own_address;
	__u8 is_of_server; /* It listens, or it has been accepted. */
	__u8 path_form;
};

/* This is ITEM_WAIT_REPORT. The thread was blocked and then queued, until the sample's time. */
struct wait_report {
	struct sampled_time blocked, queued;
	__u64 arguments[3], pc;
	__u64 signals; /* These are about to be handled. Bit N - 1 is for signal N. */
	struct reported_file file;
	struct reported_thread waker;
	struct reported_thread holder; /* It had the CPU while the thread was queued. */
	__u32 lock[LOCK_WORDS]; /* These are read only for a futex on which no thread has woken it.
				 */
	__s32 call;
	__u16 queue_cpu;
	__u8 is_uninterruptible, is_32_bit, ending, obstacle;
	char resumed_function[30]; /* This names the kernel's function behind restart_syscall. */
};

/*
 * The programs that walk interpreters, in the order in which they are tried. Before Linux 6.0, one
 * on aarch64 can make no tail call, and only the last needs none.
 */
enum { RUBY_WALKER, PHP_WALKER, PYTHON_WALKER, WALKERS };

/* An interpreter's file is known by these. */
struct interpreter_file {
	__u64 inode, size;
};

static inline __u32 output_bytes(__u32 output)
{
	if (output < FIRST_COPYING_OUTPUT)
		return output == OUTPUT_TOP_OF_STACK ? TOP_OUTPUT_BYTES : 0;
	return output == OUTPUTS - 1 ? LARGEST_COPY
				     : SMALLEST_COPY << (output - FIRST_COPYING_OUTPUT);
}

/* Gives the smallest copying output that holds @bytes, or else the largest. */
static inline __u32 output_for(__u32 bytes)
{
	__u32 output = FIRST_COPYING_OUTPUT;

	while (output < OUTPUTS - 1 && output_bytes(output) < bytes)
		output++;
	return output;
}
