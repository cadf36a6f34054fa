#include "runtime/hotspot/jvm.h"

#define FIRST_JDK_WITHOUT_ZERO_BYTES 20

static void add_heap(struct jvm *jvm, uint64_t heap)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;
	uint64_t space = heap + layout->heap_memory;

	jvm->heaps[jvm->heap_count++] = (struct code_heap){
		.start = remote_word(memory, space + layout->space_low),
		.end = remote_word(memory, space + layout->space_high_boundary),
		.segment_map =
			remote_word(memory, heap + layout->heap_segment_map + layout->space_low),
		.segment_shift = remote_u32(memory, heap + layout->heap_segment_shift) % 32,
	};
}

static void read_heaps(struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;

	jvm->heap_count = 0;
	if (layout->only_heap) {
		add_heap(jvm, remote_word(memory, layout->only_heap));
		return;
	}

	uint64_t array = remote_word(memory, layout->heaps);
	uint64_t heaps = remote_word(memory, array + layout->array_data);
	uint32_t count = remote_u32(memory, array + layout->array_length);

	for (uint32_t i = 0; i < MIN(count, MAX_CODE_HEAPS); i++)
		add_heap(jvm, remote_word(memory, heaps + i * WORD));
}

/* The interpreter gives back the room that it has not needed, before a second thread is started. */
static void read_interpreter(struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;
	uint32_t failures = memory->failures, threads = remote_u32(memory, layout->thread_count);
	uint64_t queue = remote_word(memory, layout->interpreter);
	uint64_t start = remote_word(memory, queue + layout->queue_buffer);
	uint32_t size = remote_u32(memory, queue + layout->queue_limit);

	if (memory->failures != failures)
		return;
	jvm->has_started = threads > 1;
	jvm->interpreter_start = start;
	jvm->interpreter_end = start + size;
}

/* The interpreter is generated after the version is set and the heaps and stubs are made. */
static enum jvm_state read_state(struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;
	uint32_t failures = memory->failures;

	if (!remote_word(memory, jvm->exports[STRUCT_STRIDE]))
		return JVM_IS_STARTING;

	bool is_complete = jvm_read_layout(memory, jvm->exports, &jvm->layout);
	uint64_t queue = layout->interpreter ? remote_word(memory, layout->interpreter) : 0;

	if (memory->is_gone || memory->is_over_budget || (layout->interpreter && !queue))
		return JVM_IS_STARTING;
	jvm->version = jvm_read_version(memory, layout);
	if (!is_complete || jvm->version < OLDEST_JDK || jvm->version > NEWEST_JDK)
		return JVM_IS_UNKNOWN;
	jvm->call_stub_return = remote_word(memory, layout->call_stub_return);
	read_heaps(jvm);
	if (memory->failures != failures)
		return JVM_IS_STARTING;
	jvm->has_all_positions = jvm_read_flag(memory, layout, "DebugNonSafepoints");
	jvm->polls_in_all_loops = jvm_read_flag(memory, layout, "UseCountedLoopSafepoints");
	jvm->keeps_frame_pointers = jvm_read_flag(memory, layout, "PreserveFramePointer");
	jvm->unloaded_classes = jvm_find_counter(memory, layout, "java.cls.unloadedClasses");
	return JVM_IS_READY;
}

bool jvm_examine(struct jvm *jvm)
{
	if (!jvm->has_started && jvm->examined_at != jvm->process.cache.now) {
		if (jvm->state == JVM_IS_STARTING)
			jvm->state = read_state(jvm);
		if (jvm->state == JVM_IS_READY)
			read_interpreter(jvm);
		if (!jvm->process.memory.is_over_budget)
			jvm->examined_at = jvm->process.cache.now;
	}
	return jvm->state == JVM_IS_READY;
}

/* Each byte but the last is 192 or more, and each weighs 64 times as much as the one before. */
uint32_t jvm_unsigned5(const struct jvm *jvm, struct cursor *stream)
{
	uint32_t bias = jvm->version >= FIRST_JDK_WITHOUT_ZERO_BYTES, sum = 0;

	for (unsigned i = 0; i < 5; i++) {
		uint32_t byte = cursor_u8(stream);

		sum += (byte - bias) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

static void deinit(struct jit_process *process)
{
	map_deinit(&jvm_of(process)->threads);
}

const struct jit_ops jvm_ops = { .size = sizeof(struct jvm), .walk = jvm_walk, .deinit = deinit };
