/*
 * Language runtimes, whose frames a native stack does not show, or shows wrongly. Each is a folder
 * with a table of operations, and nothing outside this folder knows more of it than that table.
 *
 * A runtime either steps the unwinder through frames on the native stack, with the help of the
 * folder jit, or has a stack of its own walked, with the help of the folder interpreter.
 *
 * A runtime has state at three levels: for the session, for each binary that holds it, which is an
 * image, and for each process that runs such an image. All of it is for the session's thread.
 */
#pragma once

#include "history/stacks.h"
#include "record/record.h"
#include "runtime/bpf_walker.h"
#include "runtime/language.h"
#include "unwind/unwind.h"

/* No runtime adds more frames than these to a chain. */
#define MAX_RUNTIME_FRAMES 2048

struct runtimes;

/* A runtime's own state for the session begins with this. */
struct runtime {
	const struct runtime_ops *ops;
	struct runtimes *all;
	bool is_read; /* Its processes' memory may be read, which takes a live session. */
	struct bpf_walker *walker; /* It is NULL unless BPF takes its frames. */
	VECTOR(struct runtime_image *) images;
	struct map other_binaries; /* The serials of those that are known to be no image of it. */
};

/* A runtime's own facts about a binary begin with this. */
struct runtime_image {
	struct runtime *runtime;
	struct binary *binary; /* It is held. */
};

enum frame_showing { SHOW_FUNCTIONS, SHOW_AS_NATIVE, SHOW_AS_UNVERIFIED };

/* The unwound frames that a runtime has stepped through, and the functions that each stands for. */
struct stepped_frames {
	struct stepped_frame {
		uint32_t position;  /* It counts the unwound frames. */
		uint32_t shown_end; /* Its functions begin where those of the one before end. */
		enum frame_showing showing;
	} frames[MAX_UNWOUND_FRAMES];
	struct frame_key shown[MAX_RUNTIME_FRAMES];
	uint32_t count, shown_count;
	struct script_function *unverified; /* It is set if a frame is to be shown so. */
};

/* The unwinder has come to code without rules; see runtime_stepper. */
struct runtime_step {
	const struct record *record;
	struct process *process;
	struct unwind_frame *frame;
	struct unwound *unwound;
	struct stepped_frames *stepped;
};

/* A sample's native frames, which a runtime may cut, or show in another form. */
struct runtime_chain {
	const struct record *record;
	struct process *process;
	/* The user frames come last, and one of all zeroes follows them. */
	const struct frame_key *frames;
	uint32_t count, user_count;
	enum stack_cut cut;
	/*
	 * For the first user frames, if they were unwound: how far up the stack each one's begins.
	 */
	const uint32_t *depths;
	size_t depth_count;
	/* A frame pointer in JIT code looked like that of a frame further out. */
	bool may_skip_callers;
	const struct stepped_frames *stepped; /* It may be NULL. */

	/*
	 * It has room for the native frames, MAX_RUNTIME_FRAMES and two cuts. Left empty, it is
	 * unused.
	 */
	struct frame_key *shown;
	uint32_t shown_count;
};

static inline void runtime_chain_show(struct runtime_chain *chain, struct frame_key frame)
{
	chain->shown[chain->shown_count++] = frame;
}

/* What /proc tells of a thread in a system call. It is all zeroes for one that runs. */
struct blocked_at {
	uint64_t sp, argument;
};

struct runtime_lock {
	uint64_t address;
	int32_t holder; /* This is its id in its own pid namespace, or 0 if it is not known. */
};

enum detection { NOT_AN_IMAGE, IS_AN_IMAGE, CANNOT_TELL, ASK_AGAIN };

/* The language, the sizes, is_likely() and amend() are required, and the rest may be left out. */
struct runtime_ops {
	const struct language *language;
	const struct interpreter_ops *interpreter; /* It is NULL unless its own stack is walked. */
	size_t size, image_size;		   /* Both are allocated as all zeroes. */
	bool needs_memory;			   /* Without is_read, it does nothing at all. */
	/* Whether a file of this name is worth a look as soon as it is mapped. */
	bool (*is_likely)(const char *name);
	/* Unless it is 0, so is any file with this much code, once its process has been sampled. */
	uint64_t least_code;
	/* Fills in @image from its binary, which it must read through binary_inspect(). */
	struct error *(*detect)(struct runtime_image *image, const struct mapped_by *where,
				enum detection *verdict);
	/* Whether this mapping of the image's binary tells where the runtime lies. */
	bool (*is_placed_by)(const struct runtime_image *image, const struct mapping *mapping);
	/*
	 * The process has come to run an image. If @instance has none, it has been born or has
	 * called exec.
	 */
	void (*attach)(struct runtime *runtime, const struct process *process,
		       const struct runtime_instance *instance);
	/* Reads the frames that a thread has now, and adds them to @items. */
	struct error *(*walk)(struct runtime_instance *instance, struct thread *thread,
			      struct blocked_at blocked, struct buffer *items);
	/* Steps through the frames of its code; see runtime_stepper. */
	struct error *(*step)(struct runtime_instance *instance, const struct runtime_step *step,
			      enum step_result *result);
	/* Adds the thread's name at a live sample and a NUL, if there is one worth showing. */
	struct error *(*name_thread)(struct runtime_instance *instance, struct thread *thread,
				     const struct record *record, struct buffer *name);
	/* Sets @lock if @thread waits for one of the runtime's own locks now. */
	struct error *(*find_lock)(struct runtime_instance *instance, struct thread *thread,
				   struct runtime_lock *lock);
	/*
	 * If @argv runs the runtime, and its code would then have no names, gives other words to
	 * run and NULL after them. @is_read tells whether runtimes will be read.
	 */
	struct error *(*prepare_command)(char *const *argv, bool is_read, text_vector *words);
	/* Sees each live sample, so that it can tell the user if it finds no frames. */
	struct error *(*check_sample)(struct runtime_instance *instance,
				      const struct record *record);
	/*
	 * Corrects the native frames of a sample, or puts those of its ITEM_RUNTIME_FRAMES among
	 * them.
	 */
	void (*amend)(struct runtime_instance *instance, struct runtime_chain *chain);
	/* The rings have been copied, and no sample is waiting for its stack. */
	struct error *(*poll)(struct runtime *runtime, uint64_t now);
	void (*deinit)(struct runtime *runtime);
};

extern const struct runtime_ops hotspot_runtime, v8_runtime, python_runtime, ruby_runtime,
	php_runtime;
/* These are in the order of a program's instances. */
extern const struct runtime_ops *const all_runtimes[RUNTIME_KINDS];

/* All the runtimes of a session. */
struct runtimes {
	struct machine *machine;
	text_vector *notes;
	struct runtime *each[RUNTIME_KINDS];
	bool may_read_cmdlines;
	uint64_t swept_at; /* The functions that nothing holds were last freed then. */
};

/* After a failure it still needs runtimes_deinit(), for which all zeroes is safe too. */
MUST_CHECK struct error *runtimes_init(struct runtimes *runtimes, struct machine *machine,
				       text_vector *notes);
/* Call it after the history's end, and before the machine's. */
void runtimes_deinit(struct runtimes *runtimes);

/*
 * Lets the runtime read its processes, and looks for it in those that there are. @walker may be
 * NULL.
 */
MUST_CHECK struct error *runtime_begin_reading(struct runtime *runtime, struct bpf_walker *walker);
/* Tells the user that the memory of one of its processes may not be read. */
MUST_CHECK struct error *runtime_note_denial(const struct runtime *runtime);
/* Takes a record about a task or its maps, after the machine has. */
MUST_CHECK struct error *runtimes_note_record(struct runtimes *runtimes,
					      const struct record *record);
MUST_CHECK struct error *runtimes_poll(struct runtimes *runtimes, uint64_t now);

/* Leaves @words empty unless a runtime has a better way to run @argv. */
MUST_CHECK struct error *runtimes_prepare_command(char *const *argv, bool is_read,
						  text_vector *words);

/* The slow half of the next. */
MUST_CHECK struct error *runtimes_search(struct runtimes *runtimes, struct process *process);

/* Finds what a process runs, unless that is known. Call it before each of its chains is built. */
static inline MUST_CHECK struct error *runtimes_examine(struct runtimes *runtimes,
							struct process *process)
{
	const struct program *program = &process->program;

	/* Reading a process anew from /proc may have brought mappings that no record told of. */
	if (program->is_examined && program->examined_at == process->verified)
		return NULL;
	return runtimes_search(runtimes, process);
}

static inline bool process_has_runtime(const struct process *process)
{
	return process->program.has_runtime;
}

/* Tells whether a runtime steps through its frames, which takes a copy of each of its stacks. */
static inline bool process_is_stepped(const struct process *process)
{
	for (size_t i = 0; process_has_runtime(process) && i < RUNTIME_KINDS; i++) {
		const struct runtime_instance *instance = &process->program.runtimes[i];

		if (instance->image && all_runtimes[i]->step && instance->image->runtime->is_read &&
		    !instance->is_unreadable)
			return true;
	}
	return false;
}

/* Returns NULL unless the process runs that runtime. */
static inline const struct runtime_instance *process_runs(const struct process *process,
							  const struct runtime_ops *ops)
{
	const struct runtime_instance *instances = process->program.runtimes;

	for (size_t i = 0; i < RUNTIME_KINDS; i++)
		if (instances[i].image && instances[i].image->runtime->ops == ops)
			return &instances[i];
	return NULL;
}

/*
 * Adds the items of a sample for the frames that @thread has now, if it runs a runtime that has
 * any.
 */
MUST_CHECK struct error *runtimes_walk(struct runtimes *runtimes, struct thread *thread,
				       struct blocked_at blocked, struct buffer *items);
/* The rest are for a process that has been examined, and ask each of its runtimes in turn. */
MUST_CHECK struct error *runtimes_step(const struct runtime_step *step, enum step_result *result);
MUST_CHECK struct error *runtimes_name_thread(struct thread *thread, const struct record *record,
					      struct buffer *name);
MUST_CHECK struct error *runtimes_find_lock(struct thread *thread, struct runtime_lock *lock);
MUST_CHECK struct error *runtimes_check_sample(struct process *process,
					       const struct record *record);
void runtimes_amend(struct runtime_chain *chain);
