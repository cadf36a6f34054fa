/*
 * The code that samples land in, and the names of its functions.
 *
 * A binary is known by its identity, which is fixed when it is first seen. It is opened and
 * verified when it is first used, its symbols are copied, and it is closed. Places in a binary are
 * offsets: into the file for ELF, from the reference symbol for the kernel, from the base for a
 * module or BPF program, and plain addresses for JIT code.
 *
 * A binary has holders and users. A holder, such as a mapping, keeps its identity and name alive. A
 * user, such as a frame, is a holder that also keeps its symbols, functions and attachments. Every
 * function here is for the thread that made the registry; a worker gets a struct binary_request.
 * None waits long for a live binary's file, whatever its file system does.
 * A function that fails leaves the registry as it was, and gives the caller no reference.
 */
#pragma once

#include "base/clock.h"
#include "base/intern.h"
#include "base/workers.h"
#include "host/host.h"

enum binary_kind {
	BINARY_FILE,
	BINARY_VDSO,
	BINARY_KERNEL,	/* the path ends in the reference symbol: [kernel.kallsyms]_text */
	BINARY_MODULE,	/* the path is [name], or that of a .ko file */
	BINARY_KSYMBOL, /* one function that the kernel generated; the path is its name */
	BINARY_JIT,	/* the anonymous executable memory of one process */
	BINARY_OTHER,	/* [vsyscall] and the like */
	BINARY_SCRIPT,	/* a source file that an interpreter runs; see machine/scripts.h */
};

/* What the other layers need to know of a kind, so that they never test for one. */
struct binary_traits {
	bool is_of_kernel;     /* it is mapped once for all processes, and perf lists it as such */
	bool has_lines;	       /* it may have DWARF */
	bool has_unwind_rules; /* it may have call frame information */
	bool is_script;
	bool names_vary; /* what an address is called depends on the time, as in JIT code */
};

struct binary_traits binary_traits_of(enum binary_kind kind);

struct binary_identity {
	enum binary_kind kind;
	const char *path;
	struct build_id build_id;
	/* For a file without a build-id. Each is 0 when not known. */
	uint32_t major, minor;
	uint64_t inode;
	uint64_t generation; /* the kernel's, and in the upper half the file's change_stamp() */
	uint64_t modified;   /* the file's mtime when it was mapped */
	/* For JIT code. The serial tells processes of one pid apart. */
	int32_t pid;
	uint64_t serial;
	/* For the kernel: where its reference symbol was. For a KSYMBOL: its length. */
	uint64_t extent;
};

/* Leaves out all that tells the builds at one path apart. */
uint64_t identity_hash(const struct binary_identity *identity);
bool identities_match(const struct binary_identity *a, const struct binary_identity *b);

/*
 * The process that maps a live binary, through which its file may be reached. All zeroes when
 * reading a file.
 */
struct mapped_by {
	int32_t pid, tid;
	int32_t ancestors[3]; /* they may share the mount namespace of a process that is gone */
	uint64_t start, end;  /* of the mapping */
	uint64_t mapped_at;   /* for binaries_identify(), on CLOCK_MONOTONIC; 0 if unknown */
	uint64_t executed_at; /* the process's last exec, likewise */
};

enum function_kind {
	FUNCTION_NAMED,
	FUNCTION_UNNAMED, /* known by its place alone: libfoo.so+0x1a20 */
	FUNCTION_UNKNOWN, /* no symbols at all, and the name says why: [unknown: build-id mismatch]
			   */
	FUNCTION_PENDING, /* [loading symbols] */
};

/* Belongs to its binary, and stays valid and unchanged for as long as the binary has a user. */
struct function {
	struct string *name; /* demangled */
	uint64_t start;	     /* an offset */
	uint32_t size;
	uint16_t ordinal; /* among the static functions of its name in its binary */
	uint8_t binding;  /* STB_LOCAL, STB_GLOBAL or STB_WEAK */
	uint8_t kind;	  /* enum function_kind */
};

/* Any thread may read these while the binary is held. Private state follows in memory. */
struct binary {
	struct binary_identity identity;
	struct string *name; /* the dso column, as perf spells it */
	uint64_t serial;     /* never reused within its registry */
	struct binary_traits traits;
};

struct binaries_config {
	struct string_pool *strings;
	struct workers *workers;
	struct host host;
	const struct recording *recording; /* read when needed, since a pipe fills it in late */
	bool live;
	uint64_t recorded_before; /* by the wall clock, for a file; or 0 */
	/* Of a file whose recorder did not look at what was mapped; else all zeroes. */
	struct time_range sample_times;
};

/* The offset of a line in a script has its number in these lowest bits. */
#define SCRIPT_LINE_MASK 0xfffff

/* The registry of one session's binaries. */
struct binaries;

MUST_CHECK struct error *binaries_new(const struct binaries_config *config,
				      struct binaries **binaries);
/* Every binary must have been released, and the workers must have finished their jobs. */
void binaries_free(struct binaries *binaries);

/* Finds or adds a binary, and gives the caller a reference. Does no I/O. */
MUST_CHECK struct error *binaries_get(struct binaries *binaries,
				      const struct binary_identity *identity,
				      struct binary **binary);
struct binary *binary_hold(struct binary *binary);
void binary_release(struct binary *binary);

/*
 * Completes the identity of a file mapping that came without a build-id. Live, it gets the id if
 * the file can be reached and has one, and else the times of the file's last change. In a
 * recording, it is marked if the file was overwritten before the recording ended. Each file is
 * examined once, so call binaries_forget_examined() before passing mappings that may be newer than
 * the last call. Returns false if the file has been seen to be no ELF file.
 */
bool binaries_identify(struct binaries *binaries, struct binary_identity *identity,
		       const struct mapped_by *where);
void binaries_forget_examined(struct binaries *binaries);

/*
 * An entry of a file's build-id table. It applies to the binaries of that path that have no id,
 * those already known too, unless the table gives the path two different ids. perf reads the ids
 * when it ends, so an entry does not apply to a file that was replaced before then.
 */
MUST_CHECK struct error *binaries_expect(struct binaries *binaries, const char *path,
					 const struct build_id *build_id, bool is_kernel);

/*
 * Each frame that lies in a binary is a user of it. The first use of a live binary starts loading
 * it on a worker, and a later one tries again if it could not be reached. When the last user goes,
 * so do the symbols and functions. A use is also a reference.
 */
void binary_use(struct binary *binary, const struct mapped_by *where);
/* One more use of a binary that has one. */
void binary_use_again(struct binary *binary);
void binary_unuse(struct binary *binary);

/* Counts the mappings of it that running processes have, for binaries_mapped_bytes(). */
void binary_count_mapped(struct binary *binary, int change);
bool binary_is_mapped(const struct binary *binary);
size_t binaries_bytes(const struct binaries *binaries);
/* The part of that which dropping old samples is not likely to free. */
size_t binaries_mapped_bytes(const struct binaries *binaries);

/*
 * Which of the functions that have been at a JIT address was there at @time. It is part of a
 * frame's identity, so that reused addresses never rename older samples. 0 unless its names vary.
 */
MUST_CHECK struct error *binary_version_at(struct binary *binary, uint64_t offset, uint64_t time,
					   uint32_t *version);
/* Tells a JIT binary that its process mapped a jitdump file, or was forked from @parent's. */
MUST_CHECK struct error *binary_set_jitdump(struct binary *binary, const char *path,
					    uint64_t inode);
void binary_inherit_jit(struct binary *binary, struct binary *parent, uint64_t fork_time);
/*
 * Reads what JIT runtimes have announced since the last call. Live, call it on each poll before the
 * samples are added; with @thorough, it also looks at the files that it has been backing off from.
 */
MUST_CHECK struct error *binaries_refresh(struct binaries *binaries, uint64_t now, bool thorough);

/* Fetches what the next will need for this offset, and loads no symbols. */
void binary_prefetch_function(const struct binary *binary, uint64_t offset);
/*
 * Never waits: if the symbols are not there yet, it starts loading them and gives a PENDING
 * function.
 * @is_return says that @offset is a return address, which belongs to the call before it.
 */
MUST_CHECK struct error *binary_function_at(struct binary *binary, uint64_t offset,
					    uint32_t version, bool is_return,
					    const struct function **function);
/* The name of functions that were folded into one is "first [or second or 3 more]". */
#define FOLDED_MARK " [or "
/* Adds all their names, or none if @function stands alone or has only a saved name. */
MUST_CHECK struct error *binary_folded_names(const struct binary *binary,
					     const struct function *function, text_vector *names);
/* These change whenever looking up the same place again may give another answer. Never 0. */
uint32_t binary_epoch(const struct binary *binary);
uint32_t binaries_epoch(const struct binaries *binaries);
/* Whether any load is under way, downloads and overdue ones aside. */
bool binaries_loading(const struct binaries *binaries);
/* The first failure of a load that was no fault of the file, such as lack of memory; or NULL. */
MUST_CHECK struct error *binaries_take_error(struct binaries *binaries);

/*
 * A name from the trailer of a saved file. It wins over the binary's own symbols, which are then
 * not loaded, except that real symbols win over an UNNAMED or UNKNOWN name. For JIT code, the name
 * holds from time @since until another is given for the same place.
 */
struct saved_name {
	uint64_t start, since;
	uint32_t size;
	uint16_t ordinal;
	uint8_t binding, kind;
	const char *name;
};

MUST_CHECK struct error *binary_add_saved_name(struct binary *binary,
					       const struct saved_name *name);

/* For the user: where the names came from, or why there are none; and what to do, or "". */
struct binary_explanation {
	char source[2 * PATH_MAX], advice[512];
	bool verified; /* by build-id */
};

void binary_explain(const struct binary *binary, struct binary_explanation *explanation);
/* A runtime shows its own frames in place of this code, so no remedy is due for its names. */
void binary_spare_advice(struct binary *binary);
/* For output without a screen: adds a note on each easy remedy for the names missed so far. */
MUST_CHECK struct error *binaries_advise(const struct binaries *binaries, text_vector *notes);

/* Runs on a worker. @fd is the verified ELF file, or -1. @data must hold no pointer. */
typedef void binary_inspector(int fd, void *data);

/*
 * Has @inspect read from a binary's file into @data, and waits for that. @where is for a live
 * binary that may have no user yet, or NULL. Returns false, with @data unchanged, if the file does
 * not answer in time; binary_epoch() changes when it is worth asking again.
 */
MUST_CHECK bool binary_inspect(struct binary *binary, const struct mapped_by *where,
			       binary_inspector *inspect, void *data, size_t size);

/*
 * State that a higher layer keeps for each binary, such as unwind rules. It is destroyed with the
 * binary's symbols, and its size counts in binaries_bytes().
 */
struct attachment {
	void (*destroy)(struct attachment *attachment);
	size_t bytes;
};

enum attachment_slot { ATTACHMENT_UNWIND, ATTACHMENT_LINES, ATTACHMENT_SLOTS };

struct attachment *binary_attachment(const struct binary *binary, enum attachment_slot slot);
void binary_attach(struct binary *binary, enum attachment_slot slot, struct attachment *attachment);
void binary_attachment_grew(struct binary *binary, enum attachment_slot slot, size_t bytes);

/* Copies binaries into the cache on disk, on a worker. It is only a cache, so failure is silent. */
void binaries_store(struct binaries *binaries, struct binary *const *hit, size_t count);
