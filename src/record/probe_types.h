/* What a probe is for. This file must compile for BPF too. */
#pragma once

/* One instruction can have several of these. */
enum probe_role {
	/* A call begins. The stack pointer and the link register are as at the call, and so are the
	 * arguments that an allocator_call names.
	 */
	PROBE_ENTRY = 1 << 0,
	/* A loop leads back to that entry, so a call that is under way may pass it again. */
	PROBE_IN_LOOP = 1 << 1,
	/* A call ends. The stack pointer is as at its entry, and the result is in its register. */
	PROBE_RETURN = 1 << 2,
	/* It follows a call instruction, so a call that has left by a jump comes back here. */
	PROBE_RETURN_SITE = 1 << 3,
	/* A calloc ends by a jump to memset, whose first argument is the block. */
	PROBE_JUMP_TO_MEMSET = 1 << 4,
};

/* What a function of an allocator does, named after the best known one with those parameters. */
enum allocator_call {
	NO_ALLOCATOR_CALL,
	LIKE_MALLOC,	     /* (size, ...) */
	LIKE_CALLOC,	     /* (count, size, ...) */
	LIKE_MEMALIGN,	     /* (alignment, size, ...) */
	LIKE_POSIX_MEMALIGN, /* (&block, alignment, size) */
	LIKE_REALLOC,	     /* (block, size, ...) */
	LIKE_REALLOCARRAY,   /* (block, count, size, ...) */
	LIKE_FREE,	     /* (block, ...) */
};
