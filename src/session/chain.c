#include "session/chain.h"

#include <errno.h>
#include <sys/utsname.h>

#define MAX_FRAMES (RECORD_MAX_SIZE / sizeof(uint64_t) + MAX_UNWOUND_FRAMES + 2)

struct chain_builder {
	struct session *session;
	struct unwinder *unwinder;
	bool cannot_unwind;
	VECTOR(struct binary *) borrowed; /* in use until the history has the sample */
	struct unwound unwound;
	struct frame_key frames[MAX_FRAMES];
};

/* The chain of one sample, while it is put together. */
struct walk {
	struct chain_builder *builder;
	struct thread *thread;
	uint64_t time;
	uint32_t count, user_count;
	bool is_broken;
	uint16_t cpumode;
	struct span span; /* of the last frame; the next is likely in it too */
};

struct error *chain_builder_new(struct session *session, struct chain_builder **builder)
{
	TRY_ALLOC(*builder = calloc(1, sizeof(**builder)));
	(*builder)->session = session;
	return NULL;
}

void chain_builder_free(struct chain_builder *builder)
{
	if (!builder)
		return;
	if (builder->unwinder)
		unwinder_free(builder->unwinder);
	vector_free(&builder->borrowed);
	free(builder);
}

static void enter_mode(struct walk *walk, uint16_t cpumode)
{
	if (walk->cpumode != cpumode)
		walk->span = (struct span){};
	walk->cpumode = cpumode;
}

static ALWAYS_INLINE struct mapping *find_mapping(struct walk *walk, uint64_t address)
{
	if (address - walk->span.start < walk->span.end - walk->span.start)
		return walk->span.mapping;

	struct span span = {};

	if (walk->cpumode == PERF_RECORD_MISC_USER)
		span = space_span_or_hole(&walk->thread->process->space, address);
	else if (walk->cpumode == PERF_RECORD_MISC_KERNEL)
		span = machine_find_kernel_code(&walk->builder->session->machine, address);
	if (span.mapping)
		walk->span = span;
	return span.mapping;
}

static struct error *borrow_binary(struct walk *walk, const struct mapping *mapping)
{
	struct mapped_by where = process_mapped_by(walk->thread->process, walk->thread->tid,
						   mapping->start, mapping->end);

	TRY(vector_push(&walk->builder->borrowed, mapping->binary));
	binary_use(mapping->binary, &where);
	return NULL;
}

static bool names_vary_in(const struct mapping *mapping)
{
	return mapping && mapping->binary->traits.names_vary;
}

/* The use makes a live JIT's map known before it is asked which code was at the address. */
static struct error *find_version(struct walk *walk, struct frame_key *key)
{
	TRY(borrow_binary(walk, key->mapping));
	return binary_version_at(key->mapping->binary, frame_code_offset(key), walk->time,
				 &key->version);
}

static ALWAYS_INLINE struct error *add_frame(struct walk *walk, struct mapping *mapping,
					     uint64_t address, enum frame_kind kind)
{
	struct frame_key *frame = &walk->builder->frames[walk->count++];

	*frame = (struct frame_key){ mapping, address, .cpumode = walk->cpumode, .kind = kind };
	walk->user_count += walk->cpumode == PERF_RECORD_MISC_USER;
	return UNLIKELY(names_vary_in(mapping)) ? find_version(walk, frame) : NULL;
}

/* A user address outside all code comes from following something that was no frame pointer. */
static ALWAYS_INLINE struct error *add_caller(struct walk *walk, uint64_t address,
					      enum frame_kind kind)
{
	struct mapping *mapping = find_mapping(walk, address);

	if (UNLIKELY(!mapping && walk->cpumode == PERF_RECORD_MISC_USER)) {
		walk->is_broken = true;
		return NULL;
	}
	return add_frame(walk, mapping, address, kind);
}

static uint16_t cpumode_of_marker(uint64_t marker)
{
	switch (marker) {
	case PERF_CONTEXT_KERNEL:
		return PERF_RECORD_MISC_KERNEL;
	case PERF_CONTEXT_USER:
		return PERF_RECORD_MISC_USER;
	case PERF_CONTEXT_HV:
		return PERF_RECORD_MISC_HYPERVISOR;
	case PERF_CONTEXT_GUEST_KERNEL:
		return PERF_RECORD_MISC_GUEST_KERNEL;
	case PERF_CONTEXT_GUEST_USER:
		return PERF_RECORD_MISC_GUEST_USER;
	default:
		return PERF_RECORD_MISC_CPUMODE_UNKNOWN;
	}
}

/* Most callers are in the mapping of their callee, and need none of add_chain()'s decisions. */
static ALWAYS_INLINE void add_near_callers(struct walk *walk, struct cursor *chain)
{
	struct frame_key frame = { walk->span.mapping, .cpumode = walk->cpumode,
				   .kind = FRAME_RETURN };
	struct frame_key *frames = walk->builder->frames + walk->count;
	uint64_t start = MAX(walk->span.start, 1), end = MIN(walk->span.end, PERF_CONTEXT_MAX);
	struct cursor ahead = *chain;
	size_t count = 0;

	if (names_vary_in(frame.mapping))
		return;
	while ((frame.address = cursor_u64(&ahead)) >= start && frame.address < end)
		frames[count++] = frame;
	cursor_take(chain, count * sizeof(uint64_t));
	walk->count += count;
	walk->user_count += walk->cpumode == PERF_RECORD_MISC_USER ? count : 0;
}

/*
 * The chain of a precise event begins where the interrupt arrived, a little after the sample's ip,
 * which stands in for that first entry. By then the task may even have entered the kernel.
 */
static struct cursor chain_after_precise_ip(struct walk *walk, struct cursor chain)
{
	struct cursor whole = chain;
	uint16_t cpumode = walk->cpumode;
	bool is_in_mode = false;

	while (chain.left) {
		uint64_t address = cursor_u64(&chain);

		if (address >= PERF_CONTEXT_MAX)
			is_in_mode = cpumode_of_marker(address) == cpumode;
		else if (is_in_mode)
			return chain;
	}
	/* A kernel sample whose task has since returned to user mode has only its user callers. */
	return cpumode == PERF_RECORD_MISC_USER ? chain : whole;
}

static struct error *add_chain(struct walk *walk, const struct sample_record *sample,
			       bool is_precise)
{
	struct cursor chain =
		is_precise ? chain_after_precise_ip(walk, sample->chain) : sample->chain;
	enum frame_kind kind = is_precise ? FRAME_RETURN : FRAME_EXACT;
	uint64_t previous = 0;

	while (chain.left && !walk->is_broken) {
		uint64_t address = cursor_u64(&chain);

		if (UNLIKELY(address >= PERF_CONTEXT_MAX)) {
			if (address == CONTEXT_USER_DEFERRED)
				break;
			/*
			 * ptop saves a cut as two user markers. Any other amid user frames is junk.
			 */
			if (address == PERF_CONTEXT_USER)
				walk->is_broken = previous == address;
			else
				walk->is_broken = walk->user_count && kind == FRAME_RETURN;
			enter_mode(walk, cpumode_of_marker(address));
			kind = FRAME_EXACT;
		} else if (UNLIKELY(!address)) {
			if (walk->cpumode == PERF_RECORD_MISC_USER)
				break;
		} else {
			if (kind == FRAME_RETURN || walk->count > 1 || address != sample->ip)
				TRY(add_caller(walk, address, kind));
			kind = FRAME_RETURN;
			if (!walk->is_broken)
				add_near_callers(walk, &chain);
		}
		previous = address;
	}
	return NULL;
}

static struct error *find_code(void *context, uint64_t address, struct code_range *range)
{
	struct walk *walk = context;
	struct mapping *mapping = find_mapping(walk, address);

	*range = (struct code_range){};
	if (!mapping)
		return NULL;
	TRY(borrow_binary(walk, mapping));
	*range = (struct code_range){ walk->span.start, walk->span.end,
				      mapping_offset_of(mapping, walk->span.start),
				      mapping->binary };
	return NULL;
}

static struct error *prepare_unwinder(struct chain_builder *builder)
{
	struct session *session = builder->session;
	struct utsname host = {};

	uname(&host);

	const char *architecture =
		*session->recording.architecture ? session->recording.architecture : host.machine;
	struct error *error =
		unwinder_new(session->options.unwinder, architecture, &builder->unwinder);

	if (!error || error->code != ENOTSUP)
		return error;
	builder->cannot_unwind = true;

	struct error *noted =
		text_vector_note(&session->notes, "stacks are left out: %s", error->message);

	error_free(error);
	return noted;
}

static struct error *add_unwound(struct walk *walk, const struct record *record)
{
	struct chain_builder *builder = walk->builder;
	struct unwound *unwound = &builder->unwound;

	if (!builder->unwinder && !builder->cannot_unwind)
		TRY(prepare_unwinder(builder));
	if (builder->cannot_unwind)
		return NULL;
	enter_mode(walk, PERF_RECORD_MISC_USER);
	TRY(unwind_sample(builder->unwinder, record, find_code, walk, unwound));
	/* A sample in user mode already has the first frame. */
	for (size_t i = walk->user_count; i < unwound->count; i++)
		TRY(add_caller(walk, unwound->addresses[i], i ? FRAME_RETURN : FRAME_EXACT));
	walk->is_broken |= unwound->count && !unwound->complete;
	return NULL;
}

static struct error *add_callers(struct walk *walk, const struct record *record)
{
	struct process *process = walk->thread->process;

	TRY(add_chain(walk, &record->sample,
		      record->layout->is_precise || record->misc & PERF_RECORD_MISC_EXACT_IP));
	if (record->sample.registers.left && walk->user_count <= 1 &&
	    record->layout->sample_type & PERF_SAMPLE_STACK_USER) {
		TRY(add_unwound(walk, record));
	} else if (record->sample.chain.left && walk->user_count) {
		bool is_broken = walk->is_broken || walk->user_count == 1;

		process->stacks++;
		process->broken_stacks += is_broken;
		walk->builder->session->stacks++;
		walk->builder->session->broken_stacks += is_broken;
	}
	walk->cpumode = PERF_RECORD_MISC_USER;
	return walk->is_broken ? add_frame(walk, NULL, 0, FRAME_BROKEN) : NULL;
}

/* The history finds a frame much faster below a caller in the same mapping, so give it one. */
static struct error *add_stand_in_caller(struct walk *walk)
{
	struct mapping *mapping = walk->builder->frames[0].mapping;

	if (!mapping || names_vary_in(mapping))
		return NULL;
	return add_frame(walk, mapping, mapping->start, FRAME_EXACT);
}

struct error *chain_build(struct chain_builder *builder, const struct record *record,
			  struct thread *thread, struct chain *chain)
{
	struct walk walk = { builder, thread, record->time, .cpumode = record_cpumode(record) };
	uint64_t ip = record->sample.ip;

	TRY(add_frame(&walk, find_mapping(&walk, ip), ip, FRAME_EXACT));
	if (builder->session->options.leaves_only)
		TRY(add_stand_in_caller(&walk));
	else
		TRY(add_callers(&walk, record));
	*chain = (struct chain){ builder->frames, walk.count };
	return NULL;
}

void chain_release(struct chain_builder *builder)
{
	while (builder->borrowed.count)
		binary_unuse(builder->borrowed.items[--builder->borrowed.count]);
}
