/* One running JVM, as the files of this folder share it. All of this may run on a worker. */
#pragma once

#include "base/cursor.h"
#include "runtime/hotspot/layout.h"
#include "runtime/jit/process.h"

#define MAX_CODE_HEAPS 8
#define MAX_THREAD_NAME 128
/* No compiler inlines nearly so deep. */
#define MAX_SCOPES 256

enum jvm_state { JVM_IS_STARTING, JVM_IS_READY, JVM_IS_UNKNOWN };

struct code_heap {
	uint64_t start, end, segment_map;
	uint8_t segment_shift;
};

/* What is asked about one thread, and the answers. Its ids are those of its own pid namespace. */
struct thread_inquiry {
	int32_t tid;
	char name[3 * MAX_THREAD_NAME + 1]; /* It is empty if it cannot be read. */
	struct jit_frame last_frame;	    /* It is all zeroes unless the thread has left Java. */
	struct runtime_lock monitor;	    /* The thread waits to enter this. */
};

/* These are offsets in Java's objects, which are read when a name is first wanted. */
struct name_fields {
	uint32_t thread_name, string_value, string_coder, array_length;
	bool has_narrow_references;
};

struct jvm {
	struct jit_process process;
	uint64_t exports[JVM_EXPORTS];
	enum jvm_state state;
	uint64_t examined_at;
	bool has_started; /* Until then, its interpreter may still shrink. */
	struct jvm_layout layout;
	uint32_t version;
	bool has_all_positions;	 /* Its compilers record them between safepoints too. */
	bool polls_in_all_loops; /* If not, a counted loop has no position at all. */
	bool keeps_frame_pointers, has_told_of_loops;
	uint64_t unloaded_classes; /* This is the address of their count, or 0. */
	uint64_t unloaded_at;	   /* That count was last seen to change in this poll. */
	struct code_heap heaps[MAX_CODE_HEAPS];
	uint32_t heap_count;
	uint64_t interpreter_start, interpreter_end, call_stub_return;

	struct jit_frame last_frame; /* The walk of a blocked thread falls back on this. */

	struct thread_inquiry inquiry;
	struct map threads; /* It leads from a thread's id to its JavaThread. */
	uint64_t threads_listed_at;
	struct name_fields name_fields;
	struct runtime_lock last_monitor;
	uint64_t monitor_read_at;
};

extern const struct jit_ops jvm_ops;

static inline struct jvm *jvm_of(struct jit_process *process)
{
	return CONTAINER_OF(process, struct jvm, process);
}

/* jvm.c. Reads what all else needs, once the JVM has got that far. Returns whether it is ready. */
bool jvm_examine(struct jvm *jvm);
/* Reads a number of HotSpot's compressed streams. */
uint32_t jvm_unsigned5(const struct jvm *jvm, struct cursor *stream);

/* methods.c */

/* This stands for a place in a method that is not known. */
#define NO_BCI INT32_MIN

struct line_start {
	uint16_t bci, line;
};

struct java_method {
	struct cache_entry entry;
	struct source_function function;
	bool is_hidden; /* Java's own stack traces leave it out, as it only passes a call on. */
	uint64_t bytecode;
	uint32_t bytecode_size, line_count;
	struct line_start lines[];
};

/* Gives NULL if no Method is at @address. */
const struct java_method *jvm_method_at(struct jvm *jvm, uint64_t address);
/*
 * Tells whether classes have just been unloaded, and the entry may be of one that took the place of
 * the sample's. Classes can be alike in all but their names, so that frames would fit either. With
 * @can_recur, equal witnesses do not show that nothing else was there in between.
 */
bool jvm_doubts(struct jvm *jvm, const struct cache_entry *entry, bool can_recur);
/* Gives 0 for NO_BCI, and if the class was compiled without lines. */
uint32_t java_line_at(const struct java_method *method, int32_t bci);
/* Copies as much as fits of the Symbol at @index of a constant pool. */
void jvm_pool_symbol(struct jvm *jvm, uint64_t pool, uint32_t index, char *to, size_t size);

/* blobs.c */

enum blob_kind {
	BLOB_OF_STUBS,
	BLOB_OF_ADAPTERS,
	BLOB_OF_CACHE_FLUSH,
	BLOB_OF_CONTINUATIONS,
	BLOB_OF_UPCALL,
	BLOB_OF_METHOD
};

/* A place in compiled code that has a scope: a call, a poll for a safepoint, or a branch to a trap.
 */
struct pc_desc {
	uint32_t offset;
	uint32_t scope : 30, is_poll : 1, is_branch : 1;
};

struct code_blob {
	struct cache_entry entry;
	enum blob_kind kind;
	uint64_t code;
	uint32_t code_size;
	uint32_t frame_size;	 /* It is in bytes, and includes the return address. */
	uint32_t frame_complete; /* The prologue ends at this offset. */

	/* The rest is for a method. A native one has no places. */
	const struct java_method *method;
	uint64_t stubs; /* Its calls of interpreted methods go through the code from here on. */
	uint64_t deopt_handlers[2];
	uint32_t original_pc_offset;
	const uint8_t *frame_edges; /* See blob_is_at_frame_edge(). */
	struct pc_desc *places;
	uint32_t place_count, metadata_count;
	struct cursor scopes;
	const uint64_t *metadata;
	const struct java_method *
		*methods; /* Each of the metadata is looked up on its first use. */
};

bool jvm_has_code_at(const struct jvm *jvm, uint64_t pc);
/* Gives NULL where the code cache is free. */
struct code_blob *jvm_blob_at(struct jvm *jvm, uint64_t pc);
/* Whether the instruction there may be one that runs while only rbp has been pushed. */
bool blob_is_at_frame_edge(const struct code_blob *blob, uint64_t pc);

/* scopes.c */

struct scope {
	const struct java_method *method;
	int32_t bci;
};

/* Gives the place of the call that returns to @pc, or NULL. */
const struct pc_desc *blob_call_at(const struct code_blob *blob, uint64_t pc);
/* These give the count of the methods, innermost first, or 0 if one of them cannot be read. */
size_t blob_scopes_of(struct jvm *jvm, struct code_blob *blob, const struct pc_desc *place,
		      struct scope scopes[MAX_SCOPES]);
size_t blob_scopes_near(struct jvm *jvm, struct code_blob *blob, uint64_t pc, bool is_in_call,
			struct scope scopes[MAX_SCOPES]);

/* frames.c */
void jvm_walk(struct jit_process *process);

/* threads.c. Each answers a part of the inquiry. */
void jvm_read_thread_name(struct jit_process *process);
void jvm_read_last_frame(struct jit_process *process);
void jvm_read_monitor(struct jit_process *process);

/* objects.c. @object is the address of a java.lang.Thread. */
void jvm_read_name_of(struct jvm *jvm, uint64_t object, char *name, size_t size);
