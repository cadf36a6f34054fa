/* From MMAP and KSYMBOL records to mappings of binaries. */
#include "machine/private.h"

#include "base/text.h"
#include "host/kernel.h"
#include "host/tasks.h"

static bool is_anonymous(const char *path)
{
	static const char *const prefixes[] = {
		"//anon",      "/dev/zero", "/anon_hugepage", "/SYSV",
		"[heap]",      "[stack",    "[anon",	      "/memfd:doublemapper", /* .NET */
		"/memfd:jit-",							     /* Android */
		NULL,
	};

	return !*path || starts_with_any(path, prefixes);
}

/* A runtime maps its jitdump file for no other reason than to tell profilers where it is. */
static bool is_jitdump(const char *path)
{
	return starts_with(base_name(path), "jit-") && ends_with(path, ".dump");
}

static uint64_t end_of(const struct mmap_record *mmap)
{
	return saturating_add(mmap->start, mmap->length);
}

static struct error *map_binary(struct machine *machine, struct space *space, struct vma vma,
				uint64_t offset, struct binary *binary)
{
	const struct vma *old = space_find(space, vma.start);

	/*
	 * JITs announce the same memory again with each mprotect; a new mapping would split their
	 * stacks.
	 */
	if (old && old->end >= vma.end && old->mapping->binary == binary &&
	    mapping_offset_of(old->mapping, vma.start) == offset)
		return NULL;
	return space_map_new(space, (struct mapping){ .start = vma.start,
						      .end = vma.end,
						      .offset = offset,
						      .serial = ++machine->last_serial,
						      .binary = binary,
						      .account = &machine->bytes });
}

static struct error *map_identity(struct machine *machine, struct space *space,
				  const struct mmap_record *mmap, uint64_t offset,
				  const struct binary_identity *identity)
{
	struct binary *binary;

	TRY(binaries_get(machine->binaries, identity, &binary));
	struct error *error = map_binary(machine, space,
					 (struct vma){ .start = mmap->start, .end = end_of(mmap) },
					 offset, binary);

	binary_release(binary);
	return error;
}

static struct error *ensure_jit(struct process *process)
{
	/*
	 * A file does not tell which incarnation of a pid its saved names are for; their times do.
	 */
	struct binary_identity identity = { .kind = BINARY_JIT,
					    .path = "//anon",
					    .pid = process->pid,
					    .serial = process->machine->host
							      ? ++process->machine->last_serial
							      : 0 };

	return process->jit ? NULL
			    : binaries_get(process->machine->binaries, &identity, &process->jit);
}

static struct error *map_jit(struct process *process, uint64_t start, uint64_t end)
{
	TRY(ensure_jit(process));
	return map_binary(process->machine, &process->space,
			  (struct vma){ .start = start, .end = end }, start, process->jit);
}

struct mapped_by process_mapped_by(const struct process *process, int32_t tid, uint64_t start,
				   uint64_t end)
{
	struct mapped_by where = { .pid = process->pid,
				   .tid = tid,
				   .start = start,
				   .end = end,
				   .executed_at = process->executed };

	memcpy(where.ancestors, process->ancestors, sizeof(where.ancestors));
	return process->machine->host ? where : (struct mapped_by){};
}

static struct binary_identity identify(const struct process *process, const struct record *record,
				       bool *is_elf)
{
	const struct mmap_record *mmap = &record->mmap;
	const struct machine *machine = process->machine;
	struct binary_identity identity = { .kind = BINARY_FILE,
					    .path = mmap->path,
					    .build_id = mmap->build_id };

	if (!strcmp(mmap->path, "[vdso]")) {
		identity.kind = BINARY_VDSO;
		/* A 32-bit process has another vdso than ours, and has it below 4 GB. */
		if (machine->host && (mmap->start > UINT32_MAX) == (UINTPTR_MAX > UINT32_MAX))
			identity.build_id = machine->vdso;
	} else if (*mmap->path == '[') {
		identity.kind = BINARY_OTHER;
	} else if (!identity.build_id.size) {
		struct mapped_by where =
			process_mapped_by(process, record->tid, mmap->start, end_of(mmap));

		where.mapped_at = record->time;
		identity.major = mmap->major;
		identity.minor = mmap->minor;
		identity.inode = mmap->inode;
		identity.generation = mmap->generation;
		*is_elf = binaries_identify(machine->binaries, &identity, &where);
	}
	return identity;
}

/*
 * To run from huge pages, a program copies its code and maps the copy in its place. It cannot
 * unload its own executable, so that is the only way for other memory to come there.
 */
static bool is_copy_of_text(const struct process *process, const struct record *record)
{
	const struct program *program = &process->program;
	uint64_t start = record->mmap.start;

	/* In a file of ptop's, the first mapping need not be the executable. */
	if (record->layout && record->layout->max_stack == CHAINS_ARE_FINAL)
		return false;
	return start < program->text_end && end_of(&record->mmap) > program->text_start &&
	       space_find(&process->space, MAX(start, program->text_start));
}

static void note_file(struct program *program, const struct mmap_record *mmap)
{
	if (!program->text_end || program->text_start == mmap->start) {
		program->text_start = mmap->start;
		program->text_end = MAX(program->text_end, end_of(mmap));
	}
}

struct error *process_map(struct process *process, const struct record *record)
{
	const struct mmap_record *mmap = &record->mmap;
	bool is_elf = !is_anonymous(mmap->path);
	struct binary_identity identity = {};

	if (!mmap->executable)
		return space_map(&process->space, (struct vma){ mmap->start, end_of(mmap), NULL });
	if (is_jitdump(mmap->path)) {
		TRY(ensure_jit(process));
		return binary_set_jitdump(process->jit, mmap->path, mmap->inode);
	}
	if (is_elf)
		identity = identify(process, record, &is_elf);
	if (!is_elf && is_copy_of_text(process, record))
		return NULL;
	/* .NET maps its precompiled assemblies, and names their code in its perf map. */
	if (!is_elf && (is_anonymous(mmap->path) ||
			host_task_has_perf_map(process->machine->host, process->pid)))
		return map_jit(process, mmap->start, end_of(mmap));
	if (identity.kind == BINARY_FILE)
		note_file(&process->program, mmap);
	return map_identity(process->machine, &process->space, mmap,
			    identity.kind == BINARY_VDSO ? 0 : mmap->offset, &identity);
}

struct error *process_inherit_maps(struct process *child, const struct process *parent,
				   uint64_t time)
{
	space_copy(&child->space, &parent->space);
	child->program = (struct program){ .text_start = parent->program.text_start,
					   .text_end = parent->program.text_end,
					   .has_runtime = parent->program.has_runtime };
	for (size_t i = 0; i < RUNTIME_KINDS; i++) {
		child->program.runtimes[i].image = parent->program.runtimes[i].image;
		child->program.runtimes[i].base = parent->program.runtimes[i].base;
	}
	/* From here on the two compile different code to the same addresses. */
	for (const struct vma *vma = space_next(&parent->space, 0); vma && parent->jit;
	     vma = space_next(&parent->space, vma->end))
		if (vma->mapping->binary == parent->jit)
			TRY(map_jit(child, vma->start, vma->end));
	if (child->jit)
		binary_inherit_jit(child->jit, parent->jit, time);
	return NULL;
}

void process_forget_maps(struct process *process)
{
	space_clear(&process->space);
	if (process->jit)
		binary_release(TAKE(process->jit));
}

struct error *machine_map_kernel(struct machine *machine, const struct mmap_record *mmap)
{
	struct binary_identity identity = { .kind = BINARY_MODULE,
					    .path = mmap->path,
					    .build_id = mmap->build_id };
	struct mmap_record image = *mmap;

	if (!starts_with(mmap->path, "[kernel."))
		return strchr("/[", *mmap->path)
			       ? map_identity(machine, &machine->modules, mmap, 0, &identity)
			       : NULL;

	/* The offset field holds the address of the symbol that the path ends in. */
	identity.kind = BINARY_KERNEL;
	identity.extent = mmap->offset;
	if (!image.start && !image.length)
		image.length = UINT64_MAX;
	space_clear(&machine->kernel);
	return map_identity(machine, &machine->kernel, &image, mmap->start - mmap->offset,
			    &identity);
}

struct error *machine_map_ksymbol(struct machine *machine, const struct record *record)
{
	struct binary_identity identity = { .kind = BINARY_KSYMBOL,
					    .path = record->ksymbol.name,
					    .extent = record->ksymbol.length };
	struct mmap_record code = { .start = record->ksymbol.address,
				    .length = record->ksymbol.length };

	if (record->ksymbol.flags & KSYMBOL_UNREGISTER)
		return space_map(&machine->modules,
				 (struct vma){ code.start, end_of(&code), NULL });
	return map_identity(machine, &machine->modules, &code, 0, &identity);
}

struct vma machine_find_kernel_code(const struct machine *machine, uint64_t address)
{
	struct vma module = space_vma_or_hole(&machine->modules, address);
	const struct vma *image = module.mapping ? NULL : space_find(&machine->kernel, address);

	if (!image)
		return module;
	return (struct vma){ MAX(image->start, module.start), MIN(image->end, module.end),
			     image->mapping };
}
