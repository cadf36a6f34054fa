#include "runtime/interpreter/interpreter.h"

#include "record/items.h"

/* An interpreter that has been sampled at its work for this long should have given a frame. */
#define LONGEST_SILENCE (500 * MILLISECOND)
#define LEAST_SILENT_SAMPLES 50

struct interpreter_variable interpreter_variable_at(Elf *elf, const struct elf_symtab *exports,
						    uint64_t address, uint64_t distance)
{
	Elf_Data *data = elf_reader_data(elf_reader_section(elf, ".rela.dyn"));
	GElf_Rela relocation;
	const char *name;
	GElf_Sym symbol;

	for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
		uint32_t type = GELF_R_TYPE(relocation.r_info);

		if ((type == R_X86_64_GLOB_DAT || type == R_AARCH64_GLOB_DAT) &&
		    elf_symtab_get(exports, GELF_R_SYM(relocation.r_info), &symbol, &name) &&
		    symbol.st_value == address)
			return (struct interpreter_variable){ relocation.r_offset + distance,
							      .is_slot = true };
	}
	return (struct interpreter_variable){ .address = address + distance };
}

void interpreter_add_file(struct runtime *runtime, uint64_t inode, uint64_t size,
			  const void *layout)
{
	codes_of(runtime)->machine = runtime->all->machine;
	codes_of(runtime)->format = &runtime->ops->interpreter->format;
	if (runtime->walker && !runtime->walker->add_file(runtime->walker, inode, size, layout))
		runtime->walker = NULL;
}

struct code_sink interpreter_code_sink(struct runtime *runtime)
{
	return (struct code_sink){ known_codes_have, known_codes_define, codes_of(runtime) };
}

void interpreter_add_stack(struct runtime_instance *instance, const struct walked_stack *stack,
			   struct buffer *items)
{
	instance->is_unreadable = stack->is_unreadable;
	if (!stack->count)
		return;
	instance->numbers[HAS_ANSWERED] |= !instance->image->runtime->walker;
	items_add_bytes(items, ITEM_RUNTIME_FRAMES, stack->frames,
			stack->count * sizeof(*stack->frames));
	if (stack->is_cut)
		items_add_bytes(items, ITEM_RUNTIME_CUT, "", 0);
}

/* Only a process that runs the loop is expected to give frames. Others may merely link it. */
struct error *interpreter_check_sample(struct runtime_instance *instance,
				       const struct record *record, struct code_span loop)
{
	const struct runtime *runtime = instance->image->runtime;
	uint64_t *numbers = instance->numbers;

	if (!numbers[HAS_ANSWERED])
		numbers[HAS_ANSWERED] = items_have(record->sample.items, ITEM_RUNTIME_FRAMES);
	if (numbers[HAS_ANSWERED] || !code_span_has(loop, record->sample.ip - instance->base))
		return NULL;
	/* The samples up to now may be from before its BPF program was loaded. */
	if (!numbers[SILENT_SAMPLES]++)
		numbers[SILENT_SINCE] = clock_now();
	if (record->time < numbers[SILENT_SINCE] + LONGEST_SILENCE ||
	    numbers[SILENT_SAMPLES] < LEAST_SILENT_SAMPLES)
		return NULL;
	numbers[HAS_ANSWERED] = true;
	if (instance->is_unreadable)
		return runtime_note_denial(runtime);
	return text_vector_note(runtime->all->notes,
				"the %s in %s runs, but ptop finds none of its frames; it may be "
				"a modified or debug build",
				runtime->ops->language->name, instance->image->binary->name->text);
}

static struct error *take_definition(void *codes, const void *bytes, size_t size)
{
	const struct code_definition *definition = bytes;
	size_t head = offsetof(struct code_definition, line_table);

	if (size < head || definition->line_table_size > MIN(size - head, LINE_TABLE_PIECE))
		return NULL;
	return known_codes_define(codes, definition);
}

struct error *interpreter_poll(struct runtime *runtime, uint64_t now)
{
	struct bpf_walker *walker = runtime->walker;

	if (!runtime->images.count)
		return NULL;

	bool has_forgotten = known_codes_sweep(codes_of(runtime), now);

	if (!walker)
		return NULL;
	if (has_forgotten)
		walker->forget_definitions(walker);
	return walker->read_definitions(walker, take_definition, codes_of(runtime));
}

void interpreter_deinit(struct runtime *runtime)
{
	known_codes_deinit(codes_of(runtime));
}
