/* Finds the perf map and the jitdump of one process, and reads what is new in them. Any thread. */
#pragma once

#include "symbols/code_map.h"
#include "symbols/jit/jit_formats.h"
#include "symbols/request.h"

#define MAX_READ_PER_LOOK (8 * MIB)

/* The descriptors are O_PATH ones, since closing any other kind waits for its file system. */
struct jit_files {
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

	int dump_fd;
	struct jitdump_parser dump_parser;
	uint64_t dump_inode; /* of the file that was opened */

	uint64_t read_at; /* whatever is still unread was written after this */
	/* The files hold more than one look reads, and the rest may supersede any name. */
	bool is_behind;
	uint64_t backlog_size, backlog_seen_at; /* of the map, when that was first found */
};

struct announced_code {
	struct code_entry entry;
	uint64_t moved_from;
	uint32_t name, name_length; /* in the names of the look */
	bool has_moved;		    /* it has the name of the code that was at @moved_from */
	bool may_be_known;	    /* it is from a map that was written anew */
};

struct jit_look {
	struct jit_files files;

	/* What the look goes by. */
	struct host host;
	struct path dump_path;	   /* or "" */
	uint64_t mapped_inode;	   /* of that file, or 0 if that is not known */
	int32_t parent;		   /* stands in for a process that is gone; or 0 */
	uint64_t now, executed_at; /* on the samples' clock; the latter is 0 if unknown */
	bool live, maybe_this_host;
	bool clocks_agree; /* the samples are on the clock that jitdump uses */

	/* What it has found, for the caller to free. */
	VECTOR(struct announced_code) announced;
	struct buffer names;
	struct error *error;
};

/* Should the process turn out to be gone, files before @not_before are not its. */
struct jit_files jit_files_new(int32_t pid, uint64_t not_before);
/* Nothing more is read after this. It never waits. */
void jit_files_finish(struct jit_files *files);
/* @data is a struct jit_look. */
void jit_files_look(void *data);
