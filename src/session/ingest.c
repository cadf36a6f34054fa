#include "session/ingest.h"

#include <errno.h>
#include <sys/utsname.h>

#define MAX_FRAMES (RECORD_MAX_SIZE / sizeof(uint64_t) + MAX_UNWOUND_FRAMES + 2)

struct ingest {
	struct unwinder *unwinder;
	bool cannot_unwind;
	VECTOR(struct binary *) borrowed; /* in use until the history has the sample */
	struct unwound unwound;
	uint32_t steps[MAX_FRAMES];
	/* innermost first */
};

/* The stack of one sample, while it is put together. */
struct walk {
	struct session *session;
	struct thread *thread;
	uint64_t time;
	uint32_t *steps;
	struct frame_key *last; /* its step is right only if its caller is in the same mapping */
	uint32_t count, user_count;
	bool is_broken;
	uint16_t cpumode;
	struct span span; /* of the last frame; the next is likely in it too */
};

struct error *ingest_new(struct ingest **ingest)
{
	TRY_ALLOC(*ingest = calloc(1, sizeof(**ingest)));
	return NULL;
}

void ingest_free(struct ingest *ingest)
{
	if (!ingest)
		return;
	if (ingest->unwinder)
		unwinder_free(ingest->unwinder);
	vector_free(&ingest->borrowed);
	free(ingest);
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
		span = machine_find_kernel_code(&walk->session->machine, address);
	if (span.mapping)
		walk->span = span;
	return span.mapping;
}

static struct error *borrow_binary(struct walk *walk, const struct mapping *mapping)
{
	struct mapped_by where = process_mapped_by(walk->thread->process, walk->thread->tid,
						   mapping->start, mapping->end);

	TRY(vector_push(&walk->session->ingest->borrowed, mapping->binary));
	binary_use(mapping->binary, &where);
	return NULL;
}

static bool is_jit(const struct mapping *mapping)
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

static struct error *make_last_step_far(struct walk *walk)
{
	uint32_t frame;

	TRY(stacks_intern_frame(&walk->session->history.stacks, walk->last, walk->thread, &frame));
	walk->steps[walk->count - 1] = far_step(frame);
	return NULL;
}

static ALWAYS_INLINE struct error *add_frame(struct walk *walk, struct mapping *mapping,
					     uint64_t address, enum frame_kind kind)
{
	if (walk->count && (mapping != walk->last->mapping || !walk->steps[walk->count - 1]))
		TRY(make_last_step_far(walk));
	*walk->last = (struct frame_key){
		.mapping = mapping, .address = address, .cpumode = walk->cpumode, .kind = kind
	};
	if (UNLIKELY(is_jit(mapping)))
		TRY(find_version(walk, walk->last));
	walk->steps[walk->count++] = near_step_to(walk->last);
	walk->user_count += walk->cpumode == PERF_RECORD_MISC_USER;
	return NULL;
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
	const struct mapping *mapping = walk->span.mapping;

	if (!mapping || mapping != walk->last->mapping || !walk->steps[walk->count - 1] ||
	    is_jit(mapping))
		return;

	uint64_t base = mapping->start, start = MAX(walk->span.start, 1), last = 0;
	uint64_t end =
		MIN(MIN(walk->span.end, PERF_CONTEXT_MAX), saturating_add(base, NEAR_OFFSET_LIMIT));
	uint32_t *steps = walk->steps + walk->count;
	struct cursor ahead = *chain;
	size_t count = 0;

	for (uint64_t address; (address = cursor_u64(&ahead)) >= start && address < end;
	     last = address)
		steps[count++] = near_step(address - base, FRAME_RETURN);
	if (!count)
		return;
	cursor_take(chain, count * sizeof(uint64_t));
	walk->last->address = last;
	walk->last->kind = FRAME_RETURN;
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
			/* Amid user frames it is junk; twice at the end, it is how ptop saves a
			 * cut. */
			walk->is_broken = address == PERF_CONTEXT_USER
						  ? previous == address
						  : walk->user_count && kind == FRAME_RETURN;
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

static struct error *prepare_unwinder(struct session *session)
{
	struct ingest *ingest = session->ingest;
	struct utsname host = {};

	uname(&host);

	const char *architecture =
		*session->recording.architecture ? session->recording.architecture : host.machine;
	struct error *error =
		unwinder_new(session->options.unwinder, architecture, &ingest->unwinder);

	if (!error || error->code != ENOTSUP)
		return error;
	ingest->cannot_unwind = true;

	struct error *noted =
		text_vector_note(&session->notes, "stacks are left out: %s", error->message);

	error_free(error);
	return noted;
}

static struct error *add_unwound(struct walk *walk, const struct record *record)
{
	struct ingest *ingest = walk->session->ingest;
	struct unwound *unwound = &ingest->unwound;

	if (!ingest->unwinder && !ingest->cannot_unwind)
		TRY(prepare_unwinder(walk->session));
	if (ingest->cannot_unwind)
		return NULL;
	enter_mode(walk, PERF_RECORD_MISC_USER);
	TRY(unwind_sample(ingest->unwinder, record, find_code, walk, unwound));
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
		walk->session->stacks++;
		walk->session->broken_stacks += is_broken;
	}
	walk->cpumode = PERF_RECORD_MISC_USER;
	return walk->is_broken ? add_frame(walk, NULL, 0, FRAME_BROKEN) : NULL;
}

/* Below the start of its mapping, a leaf is a near step, and is found with the rest of its batch.
 */
static struct error *add_stand_in_caller(struct walk *walk)
{
	struct mapping *mapping = walk->last->mapping;

	return mapping && !is_jit(mapping) ? add_frame(walk, mapping, mapping->start, FRAME_EXACT)
					   : NULL;
}

static struct error *add_sample(struct walk *walk, const struct record *record)
{
	struct session *session = walk->session;
	const struct sample_record *sample = &record->sample;
	struct context_key context = {
		.comm = thread_comm_at(walk->thread, record->time),
		.event = session->recording.events.items[record->layout->event].counts_as,
		.cgroup_id = sample->cgroup
	};

	TRY(add_frame(walk, find_mapping(walk, sample->ip), sample->ip, FRAME_EXACT));
	TRY(session->options.leaves_only ? add_stand_in_caller(walk) : add_callers(walk, record));
	TRY(make_last_step_far(walk));
	if (sample->cgroup)
		context.cgroup = machine_find_cgroup(&session->machine, sample->cgroup);
	if (sample->raw.left &&
	    session->recording.events.items[context.event].attr.type == PERF_TYPE_TRACEPOINT)
		TRY(string_intern_bytes(&session->workspace->strings, sample->raw.at,
					sample->raw.left, &context.payload));

	struct error *error =
		history_add_sample(&session->history, record->time, record->cpu, &context,
				   walk->steps, walk->count, sample->period);

	string_release(context.payload);
	session->samples++;
	return error;
}

struct error *ingest_sample(struct session *session, const struct record *record)
{
	struct ingest *ingest = session->ingest;
	struct frame_key last;
	struct walk walk = { .session = session,
			     .last = &last,
			     .time = record->time,
			     .steps = ingest->steps,
			     .cpumode = record_cpumode(record) };

	TRY(machine_get_thread(&session->machine, record->pid, record->tid, &walk.thread));

	struct error *error = add_sample(&walk, record);

	while (ingest->borrowed.count)
		binary_unuse(ingest->borrowed.items[--ingest->borrowed.count]);
	return error;
}
