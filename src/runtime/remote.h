/*
 * The memory of another process. It is untrusted, changes while it is read, and may never answer,
 * so only a worker reads it. Each piece of work has a budget of reads, which ends any cycle of
 * pointers.
 */
#pragma once

#include <string.h>

#include "base/macros.h"

#define REMOTE_BLOCK_SIZE 512
#define REMOTE_BLOCKS 32
#define MAX_REMOTE_PIECES 512

struct remote_piece {
	uint64_t address;
	size_t size;
	void *to;
};

/* A test has a source of its own, which reads from a captured image. */
struct remote_source {
	/* Returns whether it has read all. If not, errno tells why. */
	bool (*read)(const struct remote_source *source, uint64_t address, void *to, size_t size);
	int32_t pid;
	/* It does the same for many pieces at once, and may be NULL. */
	bool (*read_pieces)(const struct remote_source *source, const struct remote_piece *pieces,
			    size_t count);
};

struct remote_source remote_source_of(int32_t pid);

/* Fields that lie side by side cost one system call, as the last few blocks are kept. */
struct remote {
	struct remote_source source;
	uint32_t reads_left;
	uint32_t failures;   /* If it has not changed, all reads in between were good. */
	bool is_over_budget; /* A read has been refused since remote_begin(). */
	bool is_gone, is_denied;
	uint64_t addresses[REMOTE_BLOCKS]; /* Each is 0 for a block that is not in use. */
	uint8_t blocks[REMOTE_BLOCKS][REMOTE_BLOCK_SIZE];
};

/* Forgets the blocks, and allows @budget reads. With 0, the loop itself may use the memory. */
void remote_begin(struct remote *memory, uint32_t budget);
/* Forgets the blocks, so that a word can be read again to see whether it has changed. */
static inline void remote_forget(struct remote *memory)
{
	memset(memory->addresses, 0, sizeof(memory->addresses));
}

/* After a failure, @to holds zeroes. */
bool remote_read(struct remote *memory, uint64_t address, void *to, size_t size);

/* Reads up to MAX_REMOTE_PIECES in one system call. False unless it has read all. */
bool remote_read_pieces(struct remote *memory, const struct remote_piece *pieces, size_t count);

/* These give 0 for what cannot be read. @size is at most 8. */
static inline uint64_t remote_number(struct remote *memory, uint64_t address, size_t size)
{
	uint64_t number = 0;

	remote_read(memory, address, &number, size);
	return number;
}

static inline uint64_t remote_word(struct remote *memory, uint64_t address)
{
	return remote_number(memory, address, sizeof(uint64_t));
}

static inline uint32_t remote_u32(struct remote *memory, uint64_t address)
{
	return remote_number(memory, address, sizeof(uint32_t));
}

static inline uint16_t remote_u16(struct remote *memory, uint64_t address)
{
	return remote_number(memory, address, sizeof(uint16_t));
}

static inline uint8_t remote_u8(struct remote *memory, uint64_t address)
{
	return remote_number(memory, address, sizeof(uint8_t));
}

/* Copies as much of a C string as fits, and always terminates it. */
void remote_string(struct remote *memory, uint64_t address, char *to, size_t size);
