/* Finds the processes that run Node's V8, and has their frames read. */
#include "base/text.h"
#include "runtime/v8/command.h"
#include "runtime/v8/heap.h"

/* A program of another name may have Node linked in, and that alone has more code than this. */
#define LEAST_CODE (16 * MIB)

struct v8_image {
	struct runtime_image image;
	struct v8_file file;
};

static bool is_likely(const char *name)
{
	return !strcmp(name, "node") || !strcmp(name, "nodejs") || starts_with(name, "libnode.");
}

static struct error *detect(struct runtime_image *image, const struct mapped_by *where,
			    enum detection *verdict)
{
	struct v8_file *file = &CONTAINER_OF(image, struct v8_image, image)->file;

	if (!binary_inspect(image->binary, where, v8_inspect, file, sizeof(*file)))
		*verdict = ASK_AGAIN;
	else if (file->support == V8_UNREAD)
		*verdict = CANNOT_TELL;
	else
		*verdict = file->support == V8_KNOWN ? IS_AN_IMAGE : NOT_AN_IMAGE;
	if (file->support != V8_UNKNOWN)
		return NULL;
	return text_vector_note(
		image->runtime->all->notes,
		"V8 %u.%u is shown by its native frames, as ptop reads only that of Node "
		"18, 20, 22 and 24 on x86-64; node --perf-basic-prof names its code",
		file->major, file->minor);
}

static struct error *add_range(struct v8 *v8, const struct vma *vma, const struct binary *image)
{
	struct code_span builtins = v8->file.builtins;
	uint64_t offset = mapping_offset_of(vma->mapping, vma->start);
	uint64_t from = MAX(offset, builtins.start),
		 to = MIN(offset + vma->end - vma->start, builtins.end);

	if (binary_is_jit(vma->mapping->binary))
		return vector_push(&v8->ranges,
				   (struct v8_range){ .start = vma->start, .end = vma->end });
	if (vma->mapping->binary != image || from >= to)
		return NULL;
	return vector_push(&v8->ranges, (struct v8_range){ vma->start + from - offset,
							   vma->start + to - offset, from });
}

static struct error *list_ranges(struct v8 *v8, const struct space *space,
				 const struct binary *image)
{
	if (v8->ranges.count && v8->space_changes == space->changes)
		return NULL;
	v8->ranges.count = 0;
	for (const struct vma *vma = space_next(space, 0); vma; vma = space_next(space, vma->end))
		TRY(add_range(v8, vma, image));
	v8->space_changes = space->changes;
	return NULL;
}

static struct error *step(struct runtime_instance *instance, const struct runtime_step *step,
			  enum step_result *result)
{
	const struct v8_image *image = CONTAINER_OF(instance->image, struct v8_image, image);
	struct jit_process *process;

	TRY(jit_process_of(image->image.runtime, &v8_ops, step->process, &process));
	if (!process)
		return NULL;
	if (!v8_of(process)->file.support)
		v8_of(process)->file = image->file;
	TRY(list_ranges(v8_of(process), &step->process->space, image->image.binary));
	return jit_step(instance, &process, step, result);
}

static const struct language javascript = {
	.name = "Node",
	.lists[SYSTEM_PATHS] = WORDS("node:", "<builtin>"),
	.lists[LIBRARY_PATHS] = WORDS("/node_modules/"),
};

const struct runtime_ops v8_runtime = { .language = &javascript,
					.size = sizeof(struct jit_runtime),
					.image_size = sizeof(struct v8_image),
					.needs_memory = true,
					.least_code = LEAST_CODE,
					.is_likely = is_likely,
					.detect = detect,
					.step = step,
					.prepare_command = node_command_of,
					.amend = jit_amend,
					.poll = jit_poll,
					.deinit = jit_deinit };
