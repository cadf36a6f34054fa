#include "machine/sampled_maps.h"

/* The VMAs of one finder's slot are likely to be the same within so many bytes. */
#define FINDER_GRAIN_BITS 16

struct error *sampled_maps_new(struct machine *machine, struct sampled_maps **maps)
{
	TRY_ALLOC(*maps = malloc(sizeof(**maps)));
	**maps = (struct sampled_maps){ .serial = ++machine->last_serial,
					.references = 1,
					.machine = machine };
	machine->bytes += sizeof(**maps);
	return NULL;
}

struct error *sampled_maps_add(struct sampled_maps *maps, struct mapping mapping)
{
	AUTO_FREE struct sampled_vma *vma = malloc(sizeof(*vma));
	AUTO_FREE struct mapping *copy = malloc(sizeof(*copy));

	TRY_ALLOC(vma);
	TRY_ALLOC(copy);
	*copy = mapping;
	copy->serial = ++maps->machine->last_serial;
	copy->account = &maps->machine->bytes;
	copy->references = 1;
	binary_hold(mapping.binary);
	binary_use(mapping.binary, &(struct mapped_by){});
	*vma = (struct sampled_vma){ .start = mapping.start,
				     .end = mapping.end,
				     .offset = mapping.offset,
				     .binary = mapping.binary,
				     .mapping = TAKE(copy),
				     .next = maps->first };
	maps->machine->bytes += sizeof(*vma) + sizeof(mapping);
	maps->first = TAKE(vma);
	return NULL;
}

void sampled_maps_release(struct sampled_maps *maps)
{
	if (!maps || --maps->references)
		return;
	for (struct sampled_vma *vma = maps->first, *next; vma; vma = next) {
		next = vma->next;
		binary_unuse(vma->binary);
		mapping_release(vma->mapping);
		maps->machine->bytes -= sizeof(*vma);
		free(vma);
	}
	maps->machine->bytes -= sizeof(*maps) + map_bytes(&maps->by_start);
	map_deinit(&maps->by_start);
	free(maps);
}

static struct vma find_code(const struct process *process, uint8_t cpumode, uint64_t address)
{
	if (cpumode == PERF_RECORD_MISC_USER)
		return space_vma_or_hole(&process->space, address);
	if (cpumode == PERF_RECORD_MISC_KERNEL)
		return machine_find_kernel_code(process->machine, address);
	return (struct vma){};
}

static bool are_still_mapped(const struct process *process)
{
	for (const struct sampled_vma *vma = process->sampled->first; vma; vma = vma->next) {
		struct vma now = find_code(process, vma->cpumode, vma->start);

		if (!now.mapping || now.end < vma->end || now.mapping->binary != vma->binary ||
		    mapping_offset_of(now.mapping, vma->start) != vma->offset)
			return false;
	}
	return true;
}

static bool can_keep_maps(const struct process *process)
{
	const struct sampled_maps *maps = process->sampled;

	if (!maps || (maps->processes > 1 && maps->changes != process->space.changes))
		return false;
	if (maps->replacements == process->space.replacements &&
	    maps->kernel_changes == kernel_changes(process->machine))
		return true;
	return are_still_mapped(process);
}

void process_drop_sampled_maps(struct process *process)
{
	if (process->sampled)
		process->sampled->processes--;
	sampled_maps_release(TAKE(process->sampled));
}

struct error *sampled_maps_renew(struct process *process)
{
	struct machine *machine = process->machine;
	struct sampled_maps *maps = process->sampled;

	if (!can_keep_maps(process)) {
		TRY(sampled_maps_new(machine, &maps));
		maps->processes = 1;
		process_drop_sampled_maps(process);
		process->sampled = maps;
	}
	maps->generation = ++machine->last_serial;
	maps->changes = process->space.changes;
	maps->replacements = process->space.replacements;
	maps->kernel_changes = kernel_changes(machine);
	return NULL;
}

struct error *process_share_sampled_maps(struct process *child, struct process *parent)
{
	/* Its JIT code is its own from the start. */
	if (child->space.root != parent->space.root)
		return NULL;
	TRY(sampled_maps_update(parent));
	process_drop_sampled_maps(child);
	child->space.changes = parent->space.changes;
	child->space.replacements = parent->space.replacements;
	child->sampled = sampled_maps_hold(parent->sampled);
	child->sampled->processes++;
	return NULL;
}

static uint64_t start_key(uint8_t cpumode, uint64_t start)
{
	return start << 1 | (cpumode == PERF_RECORD_MISC_KERNEL);
}

/* Beyond 255 copies, a frame may get the address that its code has in another one. */
static uint8_t number_copy(const struct sampled_vma *new)
{
	uint8_t copy = 0;

	/* The offsets of JIT code are its addresses. */
	for (const struct sampled_vma *vma = new->next; vma && !new->binary->traits.names_vary;
	     vma = vma->next)
		if (vma->binary == new->binary &&
		    vma->offset < new->offset + (new->end - new->start) &&
		    new->offset < vma->offset + (vma->end - vma->start))
			copy = MAX(copy, MIN(vma->copy + 1, UINT8_MAX));
	return copy;
}

static struct error *add_vma(const struct thread *thread, uint8_t cpumode, struct vma found,
			     const struct sampled_vma **result)
{
	struct sampled_maps *maps = thread->process->sampled;
	struct mapping *mapping = found.mapping;
	struct mapped_by where =
		process_mapped_by(thread->process, thread->tid, mapping->start, mapping->end);
	size_t index_bytes = map_bytes(&maps->by_start);
	AUTO_FREE struct sampled_vma *vma = malloc(sizeof(*vma));

	TRY_ALLOC(vma);
	TRY(map_set_pointer(&maps->by_start, start_key(cpumode, found.start), vma));
	*vma = (struct sampled_vma){ .start = found.start,
				     .end = found.end,
				     .offset = mapping_offset_of(mapping, found.start),
				     .binary = mapping->binary,
				     .mapping = mapping_hold(mapping),
				     .next = maps->first,
				     .cpumode = cpumode };
	vma->copy = number_copy(vma);
	binary_use(vma->binary, &where);
	maps->machine->bytes += sizeof(*vma) + map_bytes(&maps->by_start) - index_bytes;
	*result = vma;
	maps->first = TAKE(vma);
	return NULL;
}

struct error *sampled_maps_search(const struct thread *thread, uint8_t cpumode, uint64_t address,
				  const struct sampled_vma **vma)
{
	struct sampled_maps *maps = thread->process->sampled;
	struct vma found = find_code(thread->process, cpumode, address);

	*vma = NULL;
	if (!found.mapping)
		return NULL;
	*vma = map_get_pointer(&maps->by_start, start_key(cpumode, found.start));
	if (!*vma || !sampled_vma_has(*vma, address))
		TRY(add_vma(thread, cpumode, found, vma));
	maps->recent[maps->next_recent++ % RECENT_VMAS] = *vma;
	return NULL;
}

const struct sampled_vma *vma_finder_find(struct vma_finder *finder,
					  const struct sampled_maps *maps,
					  const struct binary *binary, uint8_t copy,
					  uint64_t offset)
{
	uint64_t hash =
		hash_mix(hash_mix(maps->serial, (uintptr_t)binary), offset >> FINDER_GRAIN_BITS);
	__auto_type slot = &finder->slots[hash % VMA_FINDER_SLOTS];

	if (slot->maps_serial == maps->serial &&
	    sampled_vma_has_code(slot->vma, binary, copy, offset))
		return slot->vma;
	slot->maps_serial = maps->serial;
	slot->vma = maps->first;
	while (slot->vma && !sampled_vma_has_code(slot->vma, binary, copy, offset))
		slot->vma = slot->vma->next;
	assert(slot->vma);
	return slot->vma;
}
