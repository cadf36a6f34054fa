#include "runtime/remote.h"

#include <sys/uio.h>

#include "base/hash.h"
#include "host/tasks.h"

static bool read_process(const struct remote_source *source, uint64_t address, void *to,
			 size_t size)
{
	errno = EFAULT;
	return task_read_memory(source->pid, address, to, size) == size;
}

static bool read_pieces_of_process(const struct remote_source *source,
				   const struct remote_piece *pieces, size_t count)
{
	struct iovec here[MAX_REMOTE_PIECES], there[MAX_REMOTE_PIECES];
	ssize_t size = 0;

	for (size_t i = 0; i < count; i++) {
		here[i] = (struct iovec){ pieces[i].to, pieces[i].size };
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		there[i] = (struct iovec){ (void *)(uintptr_t)pieces[i].address, pieces[i].size };
		size += (ssize_t)pieces[i].size;
	}
	return process_vm_readv(source->pid, here, count, there, count, 0) == size;
}

struct remote_source remote_source_of(int32_t pid)
{
	return (struct remote_source){ read_process, pid, read_pieces_of_process };
}

void remote_begin(struct remote *memory, uint32_t budget)
{
	memory->reads_left = budget;
	memory->is_over_budget = false;
	if (budget)
		remote_forget(memory);
}

static bool read_source(struct remote *memory, uint64_t address, void *to, size_t size)
{
	if (memory->source.read(&memory->source, address, to, size))
		return true;
	memory->is_gone |= errno == ESRCH;
	memory->is_denied |= errno == EPERM;
	return false;
}

static const uint8_t *block_at(struct remote *memory, uint64_t address)
{
	size_t slot = hash_mix(0, address / REMOTE_BLOCK_SIZE) % REMOTE_BLOCKS;

	if (!address)
		return NULL;
	if (memory->addresses[slot] == address)
		return memory->blocks[slot];
	memory->addresses[slot] = 0;
	if (!read_source(memory, address, memory->blocks[slot], REMOTE_BLOCK_SIZE))
		return NULL;
	memory->addresses[slot] = address;
	return memory->blocks[slot];
}

static bool read_by_blocks(struct remote *memory, uint64_t address, uint8_t *to, size_t size)
{
	while (size) {
		size_t skipped = address % REMOTE_BLOCK_SIZE;
		size_t length = MIN(size, REMOTE_BLOCK_SIZE - skipped);
		const uint8_t *block = block_at(memory, address - skipped);

		if (!block)
			return false;
		memcpy(to, block + skipped, length);
		to += length;
		address += length;
		size -= length;
	}
	return true;
}

static bool read_within_budget(struct remote *memory, uint64_t address, void *to, size_t size)
{
	size_t cost = 1 + size / REMOTE_BLOCK_SIZE;

	if (memory->is_gone)
		return false;
	if (cost > memory->reads_left) {
		memory->is_over_budget = true;
		return false;
	}
	memory->reads_left -= cost;
	if (size > REMOTE_BLOCK_SIZE)
		return read_source(memory, address, to, size);
	return read_by_blocks(memory, address, to, size);
}

bool remote_read(struct remote *memory, uint64_t address, void *to, size_t size)
{
	if (!size || read_within_budget(memory, address, to, size))
		return true;
	memset(to, 0, size);
	memory->failures++;
	return false;
}

bool remote_read_pieces(struct remote *memory, const struct remote_piece *pieces, size_t count)
{
	assert(count <= MAX_REMOTE_PIECES);
	return memory->reads_left && !memory->is_gone && memory->source.read_pieces &&
	       memory->source.read_pieces(&memory->source, pieces, count);
}

void remote_string(struct remote *memory, uint64_t address, char *to, size_t size)
{
	/* The string may end just before a page that is not mapped. */
	size_t first = MIN(size - 1, REMOTE_BLOCK_SIZE - address % REMOTE_BLOCK_SIZE);

	if (remote_read(memory, address, to, first) && !memchr(to, 0, first))
		remote_read(memory, address + first, to + first, size - 1 - first);
	to[size - 1] = '\0';
}
