/* Tells the waits that hold a thread up from those in which it has nothing to do. */
#pragma once

#include "why/analysis.h"

enum stall { NO_STALL, ON_LOCK, ON_GIL, ON_PEER, ON_DISK, ON_CPU, ON_QUOTA, STALLS };

struct stall_site {
	struct stall_site_key {
		const struct session *session;
		uint32_t context, stack;
		uint64_t native_stack;
	} key;
	enum stall stall;
	/* It is interned. It is NULL unless it tells a reader which lock, file or peer that is. */
	const char *resource;
};

#define NO_STALL_SITES TABLE_OF(struct stall_site, struct stall_site_key)

/* @sites keeps the answers, and starts as NO_STALL_SITES. @scan holds their texts and their sites.
 */
MUST_CHECK struct error *stall_of(struct table *sites, struct scan *scan,
				  const struct scanned *wait, struct stall_site *answer);
