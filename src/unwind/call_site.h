/* What the instructions around a return address say. This tells one from other words on a stack. */
#pragma once

#include "unwind/tables.h"

enum call_kind {
	CALL_UNREADABLE,
	CALL_OF_SIGNAL_HANDLER, /* the code here is the way back from a signal */
	CALL_NONE,		/* no call ends here */
	CALL_INDIRECT,		/* through a pointer or the PLT, so it may lead anywhere */
	CALL_TO_RULES,		/* to code that has unwind rules */
	CALL_TO_BARE_CODE,
};

struct call_site {
	enum call_kind kind;
	uint64_t target;       /* the link-time address, for a direct call */
	bool passes_on_result; /* of an indirect call, straight to another: libc's exit(main()) */
};

/* @offset is that of the return address itself. The file is read once for each. */
MUST_CHECK struct error *call_site_at(struct unwind_tables *tables, uint64_t offset,
				      struct call_site *site);

static inline bool call_site_is_known(const struct unwind_tables *tables, uint64_t offset)
{
	return table_find(&tables->call_sites, &offset) != TABLE_ABSENT;
}

static inline bool call_site_is_call(const struct call_site *site)
{
	return site->kind > CALL_NONE;
}

/* A JIT's code cannot be read, and gets the benefit of the doubt. */
static inline bool may_call_bare_code(const struct binary *binary, const struct call_site *site)
{
	return binary->traits.names_vary || site->kind == CALL_INDIRECT ||
	       site->kind == CALL_TO_BARE_CODE || site->kind == CALL_OF_SIGNAL_HANDLER;
}
