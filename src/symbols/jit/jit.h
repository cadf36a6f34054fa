/* The names of one process's JIT code, kept up to date as its files grow. */
#pragma once

#include "symbols/jit/jit_files.h"

struct jit {
	struct code_map code;
	/* While a look is late, that has the real ones, and these have no descriptors. */
	struct jit_files files;
	/* Unless the files have answered, any name may have been superseded. */
	enum { JIT_ANSWERED, JIT_LATE, JIT_OVERDUE } answer;
	char *dump_path;
	uint64_t mapped_inode; /* of the file that the process mapped, or 0 if that is not known */
};

/* Does no I/O. Should the process turn out to be gone, files before @not_before are not its. */
struct jit *jit_new(int32_t pid, uint64_t not_before);
void jit_free(struct jit *jit);
MUST_CHECK struct error *jit_set_dump(struct jit *jit, const char *path, uint64_t inode);

/*
 * Adds what has been announced since the last call. @look has what the binary knows, and is used
 * up. If the files are slow to answer, @late gets the look, and must pass it to jit_take_late().
 */
MUST_CHECK struct error *jit_refresh(struct jit *jit, struct jit_look *look, bool thorough,
				     struct workers *workers, struct late_result *late);
/* @look is NULL if it is overdue. */
MUST_CHECK struct error *jit_take_late(struct jit *jit, struct jit_look *look);
/* Reads from the jitdump that the names came from, if that is still there. */
bool jit_read_dump(const struct jit *jit, struct workers *workers, uint64_t offset, void *bytes,
		   size_t size);

static inline bool jit_is_behind(const struct jit *jit)
{
	return jit->files.is_behind || jit->answer != JIT_ANSWERED;
}
