/* Follows the perf map and the jitdump of one process as they grow. */
#pragma once

#include "symbols/code_map.h"
#include "symbols/jit/jit_formats.h"
#include "symbols/request.h"

struct jit {
	struct code_map code;
	enum symbol_status status; /* why an address has no name */

	int32_t pid, inner_pid;
	uint32_t owner;
	uint64_t started; /* by the wall clock; the map may not be older */
	uint64_t birth;	  /* on CLOCK_BOOTTIME; tells it from a later process of its pid */
	bool was_seen;	  /* the four above came from the process itself */
	bool is_finished; /* nothing more will be read */
	bool shares_tmp;
	int tmp_fd; /* its /tmp, if that is not ours */
	uint64_t next_look, pause, checked_at, gone_at;

	int map_fd;
	struct perf_map_parser map_parser;
	struct file_mark map_mark; /* when it had last been read to its end */
	uint64_t map_fingerprint;  /* of the part that has been parsed */
	bool is_rereading, has_map;

	char *dump_path;
	int dump_fd;
	struct jitdump_parser dump_parser;
	uint64_t mapped_inode; /* of the file that the process mapped, or 0 if that is not known */
	uint64_t dump_inode;   /* of the file that was opened */

	uint64_t read_at; /* whatever is still unread was written after this */
	bool is_behind;	  /* the files hold more than a poll reads, and the rest may supersede any
			     name */
	uint64_t backlog_size, backlog_seen_at; /* of the map, when that was first found */
};

struct jit_look {
	const struct binaries_config *config;
	int32_t parent;		   /* stands in for a process that is gone; or 0 */
	uint64_t now, executed_at; /* on the samples' clock; the latter is 0 if unknown */
	bool thorough;
	bool maybe_this_host;
};

/* Does no I/O. Should the process turn out to be gone, files before @not_before are not its. */
struct jit *jit_new(int32_t pid, uint64_t not_before);
void jit_free(struct jit *jit);
MUST_CHECK struct error *jit_set_dump(struct jit *jit, const char *path, uint64_t inode);
/* Adds what has been announced since the last call. */
MUST_CHECK struct error *jit_refresh(struct jit *jit, const struct jit_look *look);
/* The jitdump that was read, if it is still there. Or -1. */
int jit_open_dump(const struct jit *jit);
