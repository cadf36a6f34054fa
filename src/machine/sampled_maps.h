/*
 * The parts of a process's address space, the kernel's included, that its samples have been in.
 *
 * A frame is a binary and an offset, so that all processes share their stacks. This is what gives a
 * sample its addresses back, for a save or an export. Its VMAs never contradict each other: when
 * one of them is replaced in the process, the process gets new sampled maps, and older samples keep
 * the old ones.
 *
 * A forked child shares them with its parent until either maps something, so that a chain which one
 * of them has had is known to the cache for the other too.
 *
 * VMAs are only ever added. So any thread may search maps that the owner keeps alive for it, and
 * will find all that the samples which it has been given need.
 */
#pragma once

#include <stdatomic.h>

#include "machine/machine.h"

#define RECENT_VMAS 8
#define VMA_FINDER_SLOTS 512

struct sampled_vma {
	uint64_t start, end;
	uint64_t offset;	 /* in the binary, of @start */
	struct binary *binary;	 /* It is in use, so its symbols and unwind rules stay. */
	struct mapping *mapping; /* It is held. The VMA is all of it, or a part. */
	struct sampled_vma *next;
	uint8_t cpumode;
	uint8_t copy; /* It tells the VMAs apart where a process has mapped the same code again. */
};

struct sampled_maps {
	uint64_t serial;
	_Atomic(struct sampled_vma *) first;

	/* The rest is for the thread that owns the machine. */
	const struct sampled_vma *recent[RECENT_VMAS];
	uint32_t references, next_recent;
	uint32_t processes; /* that have them now */
	/*
	 * It is new after any change to what an address means, and no other maps ever have the
	 * same.
	 */
	uint64_t generation;
	uint64_t changes, replacements, kernel_changes; /* as of that generation */
	struct map by_start;
	struct machine *machine;
};

static inline struct sampled_maps *sampled_maps_hold(struct sampled_maps *maps)
{
	if (maps)
		maps->references++;
	return maps;
}

/* Gives the caller maps that are no process's, for samples that are read without their own. */
MUST_CHECK struct error *sampled_maps_new(struct machine *machine, struct sampled_maps **maps);
/* Adds a copy of @mapping to such maps. Only frames find it, so it may overlap the others. */
MUST_CHECK struct error *sampled_maps_add(struct sampled_maps *maps, struct mapping mapping);
/* Accepts NULL. */
void sampled_maps_release(struct sampled_maps *maps);

/* The process has ended, or is about to get other maps. */
void process_drop_sampled_maps(struct process *process);
/* @child has just got a copy of @parent's address space. */
MUST_CHECK struct error *process_share_sampled_maps(struct process *child, struct process *parent);

static inline uint64_t kernel_changes(const struct machine *machine)
{
	return machine->kernel.changes + machine->modules.changes;
}

/* The slow half of the next. */
MUST_CHECK struct error *sampled_maps_renew(struct process *process);

/* Makes process->sampled true to the present. Call it before looking up a sample's addresses. */
static inline MUST_CHECK struct error *sampled_maps_update(struct process *process)
{
	const struct sampled_maps *maps = process->sampled;

	if (maps && maps->changes == process->space.changes &&
	    maps->kernel_changes == kernel_changes(process->machine))
		return NULL;
	return sampled_maps_renew(process);
}

static inline bool sampled_vma_has(const struct sampled_vma *vma, uint64_t address)
{
	return address - vma->start < vma->end - vma->start;
}

static inline uint64_t sampled_vma_offset(const struct sampled_vma *vma, uint64_t address)
{
	return address - vma->start + vma->offset;
}

static inline bool sampled_vma_has_code(const struct sampled_vma *vma, const struct binary *binary,
					uint8_t copy, uint64_t offset)
{
	return vma->binary == binary && vma->copy == copy &&
	       offset - vma->offset < vma->end - vma->start;
}

/* Gives NULL unless the address is in one of the VMAs that were found last. */
static ALWAYS_INLINE const struct sampled_vma *
sampled_maps_recent(const struct sampled_maps *maps, uint8_t cpumode, uint64_t address)
{
	for (size_t i = 0; i < RECENT_VMAS && maps->recent[i]; i++)
		if (sampled_vma_has(maps->recent[i], address) &&
		    maps->recent[i]->cpumode == cpumode)
			return maps->recent[i];
	return NULL;
}

/* The slow half of the next. */
MUST_CHECK struct error *sampled_maps_search(const struct thread *thread, uint8_t cpumode,
					     uint64_t address, const struct sampled_vma **vma);

/*
 * Finds the code at an address of @thread, and adds it to the sampled maps of its process. Gives
 * NULL if there is no code. @cpumode is PERF_RECORD_MISC_USER or one of its kind.
 */
static ALWAYS_INLINE MUST_CHECK struct error *sampled_maps_find(const struct thread *thread,
								uint8_t cpumode, uint64_t address,
								const struct sampled_vma **result)
{
	*result = sampled_maps_recent(thread->process->sampled, cpumode, address);
	return *result ? NULL : sampled_maps_search(thread, cpumode, address, result);
}

/* It remembers what it has found lately. All zeroes is ready, and any thread may have one. */
struct vma_finder {
	struct {
		uint64_t maps_serial;
		const struct sampled_vma *vma;
	} slots[VMA_FINDER_SLOTS];
};

/* The VMA that a frame of a sample with these @maps was in. */
const struct sampled_vma *vma_finder_find(struct vma_finder *finder,
					  const struct sampled_maps *maps,
					  const struct binary *binary, uint8_t copy,
					  uint64_t offset);
