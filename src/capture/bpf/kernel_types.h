/* The few fields of the kernel that the programs read. libbpf finds their places when it loads. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
	unsigned long sp;
	unsigned long ip, di, orig_ax; /* x86-64 */
	unsigned long pc, orig_x0;     /* aarch64, as is the next */
	int syscallno;
};

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct mm_struct {
	unsigned long start_stack, arg_start, arg_end;
};

struct inode {
	unsigned long i_ino;
	long long i_size;
	unsigned short i_mode;
};

struct file {
	struct inode *f_inode;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct vm_area_struct {
	unsigned long vm_start, vm_pgoff;
	struct file *vm_file;
};

struct thread_struct {
	unsigned long fsbase; /* x86-64 */
	struct {
		unsigned long tp_value;
	} uw; /* aarch64 */
};

struct task_struct {
	unsigned int __state; /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
	unsigned int flags;
	struct files_struct *files;
	struct mm_struct *mm;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	__u64 start_time, self_exec_id;
	struct thread_struct thread;
};

struct bpf_iter__task {
	struct task_struct *task;
};

#pragma clang attribute pop

/* The context of a program on a perf event begins with the registers, whose size varies. */
struct bpf_perf_event_data {
	__u64 sample_period;
} __attribute__((preserve_access_index));

#define PF_KTHREAD 0x00200000
