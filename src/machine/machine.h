/*
 * The processes and threads of one machine, kept up to date by its records.
 *
 * Samples hold comms, a comm holds its thread and a thread its process, so a task lives on for as
 * long as a sample refers to it. The fields marked "fixed" may be read from any thread.
 */
#pragma once

#include "machine/space.h"

#define STILL_RUNNING UINT64_MAX
/* A longer line of ancestors begins anew, so that a chain of forks cannot keep all its dead. */
#define MAX_GENERATIONS 32

/* The outermost callers of a thread, in a C library that keeps no frame pointers. */
struct stack_root {
	uint64_t binary_serial; /* of the innermost, since its address may be mapped anew */
	uint64_t addresses[3];	/* innermost first, then 0 */
};

#define RUNTIME_KINDS 5

/* A runtime in one process; see runtime/runtime.h. A fork passes on its image and base. */
struct runtime_instance {
	const struct runtime_image
		*image;	     /* It is NULL if the process does not run that runtime. */
	uint64_t base;	     /* where offset 0 of the image's binary would be */
	uint64_t numbers[4]; /* They are the runtime's own, and begin as 0. */
	bool is_unreadable;  /* Its version is not known, or its memory may not be read. */
};

/* What has been learnt of a thread that runs a runtime. It is all zeroes at first and after exec.
 */
struct runtime_thread {
	uint64_t descriptor; /* its C library's, by which an interpreter knows it */
	uint64_t state;	     /* the interpreter's own structure for it */
	uint64_t name_due;   /* when its name is to be read from outside again */
	uint64_t named_comm; /* a hash of the kernel's name for it when that was last done */
};

/* What has been learnt of the program that a process runs. An exec resets it. */
struct program {
	uint64_t text_start, text_end; /* of its executable */
	uint64_t stacks, broken_stacks;
	uint64_t examined_at; /* as the process's @verified was when its runtimes were looked for */
	bool is_examined, has_runtime;
	uint8_t last_cut;	   /* enum stack_cut */
	uint8_t samples_until_try; /* of doing without all but the top of the stack */
	struct stack_root roots[3];
	struct runtime_instance runtimes[RUNTIME_KINDS];
};

struct process {
	int32_t pid;	     /* fixed */
	uint64_t serial;     /* fixed */
	struct comm *parent; /* fixed and held: what its parent was called at its birth; or NULL */
	uint32_t generation; /* fixed: how many parents are known above it */
	struct string *user, *cmdline; /* Each is NULL until it is known; see cmdline.h. */
	struct string *last_name;      /* It is held, and NULL until its first thread has gone. */
	struct open_span *rss;	       /* The history owns it; see session/process_items.h. */
	uint64_t rss_lapsed; /* when an earlier recorder's last size of it ceased to count; or 0 */
	/* Its resident memory has been rising since this time, from these bytes, in so many steps.
	 */
	uint64_t grows_since, grew_from;
	uint32_t rises;
	bool is_newborn; /* its birth was seen */
	bool is_oom_victim;
	int32_t ancestors[3];
	uint32_t references;
	struct space space;
	struct sampled_maps *sampled; /* It is held, and NULL before the first sample. */
	struct binary *jit;	      /* made at its first anonymous code */
	struct thread *threads;	      /* those that can still be looked up */
	uint64_t executed;	      /* when it last called exec, or 0 */
	uint64_t verified;	      /* when its state was last known to be complete */
	uint64_t maps_due; /* If its maps could not be read, this is when to try again; else 0. */
	struct program program;
	struct machine *machine;
};

struct thread {
	int32_t tid;		 /* fixed */
	uint64_t serial;	 /* fixed */
	struct process *process; /* fixed */
	struct comm *leader; /* fixed and held: what the process was called at the thread's birth,
				or NULL */
	uint32_t references;
	bool listed;	   /* it can be looked up, and holds its newest comm */
	uint32_t sampler;  /* whose samples of it count; see collect/stack_copies.h */
	int32_t inner_tid; /* This is its id in its own pid namespace, or 0 until that is needed. */
	struct runtime_thread runtime;
	struct string *kernels_name; /* held, while its comm is a name that a runtime gave it */
	uint64_t cgroup;	     /* of its last sample */
	uint64_t exited;
	struct comm *newest;
	struct thread *previous, *next; /* in the process */
};

/* One name of a thread, and the time during which the thread had it. */
struct comm {
	struct thread *thread; /* fixed */
	struct string *name;   /* fixed, once a file is loaded */
	uint64_t serial;       /* fixed */
	uint64_t start;	       /* fixed; 0 if it predates the recording */
	bool from_exec;	       /* fixed */
	bool is_placeholder;   /* the name is ":TID" */
	uint32_t references;
	uint32_t last_context; /* It spares the history a search at each sample; or 0. */
	uint64_t end;
	struct comm *earlier, *later; /* among those that something still holds */
	struct comm *exec; /* held: the thread's name from exec, or its first; NULL if this is it */
};

struct machine {
	struct string_pool *strings;
	struct binaries *binaries;
	const struct host *host; /* NULL unless the machine is the running one */
	struct map threads, processes, cgroups;
	struct map scripts;		/* see scripts.h */
	struct space kernel, modules;	/* a module or BPF program wins over the kernel's image */
	VECTOR(struct thread *) exited; /* oldest first */
	struct build_id vdso;
	uint64_t last_serial, processes_ended;
	size_t bytes;
};

void machine_init(struct machine *machine, struct string_pool *strings, struct binaries *binaries,
		  const struct host *host);
/* Nothing else may hold a comm or mapping any more. */
void machine_deinit(struct machine *machine);

/* Applies any record but a sample. Sets @begun, unless NULL, to the comm that it starts, if any. */
MUST_CHECK struct error *machine_apply(struct machine *machine, const struct record *record,
				       struct comm **begun);

static inline struct thread *machine_find_thread(const struct machine *machine, int32_t tid)
{
	return map_get_pointer(&machine->threads, (uint32_t)tid);
}

static inline struct process *machine_find_process(const struct machine *machine, int32_t pid)
{
	return map_get_pointer(&machine->processes, (uint32_t)pid);
}

static inline struct string *machine_find_cgroup(const struct machine *machine, uint64_t id)
{
	return map_get_pointer(&machine->cgroups, id);
}

/* As far around @address as the same mapping holds. It has no mapping if there is no code. */
struct vma machine_find_kernel_code(const struct machine *machine, uint64_t address);

/* It has a placeholder for a name, and replaces any thread that has the tid. */
MUST_CHECK struct error *machine_add_thread(struct machine *machine, int32_t pid, int32_t tid,
					    struct thread **thread);

/* Finds a thread, or adds one with a placeholder for a name. */
static inline MUST_CHECK struct error *machine_get_thread(struct machine *machine, int32_t pid,
							  int32_t tid, struct thread **result)
{
	struct thread *thread = machine_find_thread(machine, tid);

	/* A task that is being reaped has lost its pid before its tid. */
	if (!thread || (thread->process->pid != pid && pid != NO_TASK))
		return machine_add_thread(machine, pid, tid, result);
	*result = thread;
	return NULL;
}

/*
 * Gives the caller the comm of a thread that is known only by hearsay, such as a waker outside the
 * target. No look-up finds it.
 */
MUST_CHECK struct error *machine_make_unlisted(struct machine *machine, int32_t pid, int32_t tid,
					       const char *name, struct comm **comm);

/* Gives a thread a comm that the kernel does not know of. Sets @begun as machine_apply() does. */
MUST_CHECK struct error *thread_take_name(struct thread *thread, const char *name, uint64_t time,
					  struct comm **begun);
/* Gives the thread's id in its own pid namespace, or 0 if it has gone. The machine must be live. */
int32_t thread_inner_tid(struct thread *thread);
/* Links a process that has no samples yet. Accepts a NULL parent. */
void process_adopt(struct process *process, const struct process *parent);
/* Accepts NULL, and a thread that has exited already. */
MUST_CHECK struct error *thread_exit(struct thread *thread, uint64_t time);
/* Forgets the threads that exited before @time. Samples can follow an exit, so allow some. */
void machine_retire(struct machine *machine, uint64_t time);
void machine_forget_cgroups(struct machine *machine);
size_t machine_bytes(const struct machine *machine);
/* The part of that which running tasks need. */
size_t machine_running_bytes(const struct machine *machine);

struct mapped_by process_mapped_by(const struct process *process, int32_t tid, uint64_t start,
				   uint64_t end);

static inline struct comm *thread_comm_at(const struct thread *thread, uint64_t time)
{
	struct comm *comm = thread->newest;

	while (time < comm->start && comm->earlier && time < comm->earlier->end)
		comm = comm->earlier;
	return comm;
}

static inline struct comm *comm_hold(struct comm *comm)
{
	comm->references++;
	return comm;
}

void comm_release(struct comm *comm);

/* A process goes by the name of its main thread, as long as that is known. */
struct string *comm_process_name(const struct comm *comm);
