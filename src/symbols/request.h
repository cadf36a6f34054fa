/*
 * Finding the bytes of a binary. Paths come from other processes and from files, so only regular
 * files are opened, and none is returned before it has been verified. Any thread may call these.
 */
#pragma once

#include "symbols/binary.h"

/* Everything that the search needs. It points into no binary, so a job can keep a copy. */
struct binary_request {
	struct binary_identity identity; /* its path is NULL: see @path */
	struct path path;
	struct path cache;
	struct path kernel_image; /* the vmlinux that a file's build-id table names, or "" */
	struct mapped_by where;
	struct host host;
	char release[HOST_TEXT_SIZE]; /* of the recorded kernel, or "" */
	uint64_t recorded_before;
	uint64_t mapped_before;	      /* by the wall clock, for a live binary; or 0 */
	struct file_mark known_debug; /* the debug file that an earlier search verified */
	bool is_urgent; /* samples are waiting, so no large file may be read to verify it */
	bool live;
	bool maybe_this_host;	  /* neither hostname nor architecture says otherwise */
	bool same_kernel_release; /* the recording names this host, and the release that it runs */
};

/* Why a binary has no names. Of two reasons, the later one tells the user more. */
enum symbol_status {
	SYMBOLS_OK,
	SYMBOLS_NOT_FOUND,
	SYMBOLS_NO_ACCESS,
	SYMBOLS_OTHER_HOST,
	SYMBOLS_CHANGED,
	SYMBOLS_MISMATCH,
	SYMBOLS_NO_DESCRIPTORS,
	SYMBOLS_NOT_ELF,
	SYMBOLS_UNREADABLE,
	SYMBOLS_NO_SYMBOLS,
	SYMBOLS_OTHER_KERNEL,
	SYMBOLS_HIDDEN,
	SYMBOLS_NO_PERF_MAP,
	SYMBOLS_UNTRUSTED_MAP,
	SYMBOLS_NOT_IN_MAP,
	SYMBOLS_NO_ANSWER,
	SYMBOL_STATUSES,
};

/* No file has this stamp, so it stands for contents that have been overwritten. */
#define STAMP_OVERWRITTEN 1

/* Tells the contents that one inode has had apart. It goes by the ctime, which cp -p cannot set. */
uint32_t change_stamp(const struct stat *status);

/* By the wall clock. The contents of the file are not newer than this. */
uint64_t time_written(const struct stat *status);

/* 0 if the file was not seen when it was mapped. */
static inline uint32_t identity_stamp(const struct binary_identity *identity)
{
	return identity->generation >> 32;
}

/* Whether the file is the program that the process runs, which cannot be written to meanwhile. */
bool is_running_program(const struct binary_request *request, const struct stat *status);

/* Why a file could not be opened, or @otherwise if @code does not tell. */
enum symbol_status symbol_status_of_errno(int code, enum symbol_status otherwise);

/* What a search came to. */
struct finding {
	struct path path;	   /* of the file that was opened, or that @status is about */
	enum symbol_status status; /* why there is none */
	struct build_id seen;	   /* the id of the file that did not match */
};

/* These return a file descriptor, or -1. */
int request_find(const struct binary_request *request, struct finding *finding);
int request_open(const struct binary_request *request);
/* Whether what was read from the binary @fd, since @before was taken, came from the right file. */
bool request_still_matches(const struct binary_request *request, int fd, const struct stat *before);

/* The separate debug file. @binary_fd may be -1, which leaves only the build-id to go by. */
int request_find_debug(const struct binary_request *request, int binary_fd, struct path *path);
int request_open_debug(const struct binary_request *request, int binary_fd);
/* The dwz file that a debug file names in .gnu_debugaltlink. */
int request_open_alt(const struct binary_request *request, const char *path,
		     const struct build_id *id);

/* The directories that the process may have had as its root, best first, and last the host's. */
struct roots {
	int fds[5];
	size_t count;
	bool first_is_own; /* the process is still there */
};

void roots_open(struct roots *roots, const struct binary_request *request);
void roots_close(struct roots *roots);

/* Without the " (deleted)" that the kernel appends. */
struct path path_undeleted(const char *path);
/* False for the files that the kernel makes up, where even a read can have effects. */
bool is_stored_file(int fd);
bool has_native_vdso(const struct mapped_by *where);
