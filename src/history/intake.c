#include "history/intake.h"

#include "history/history.h"

/* So many frames still fit into the processor's nearest caches. */
#define BATCH_FRAMES 2048

void intake_deinit(struct intake *intake)
{
	vector_free(&intake->frames);
	vector_free(&intake->hashes);
}

struct error *intake_flush(struct intake *intake, struct stacks *stacks)
{
	stacks_prefetch(stacks, intake->chains, intake->count);
	for (size_t i = 0; i < intake->count; i++) {
		struct sample *sample =
			&intake->samples[i].slice->samples.items[intake->samples[i].index];

		if (!sample->stack)
			TRY(stacks_intern(stacks, &intake->chains[i], &sample->stack));
		if (intake->samples[i].copy)
			*intake->samples[i].copy = sample->stack;
	}
	intake->count = intake->frames.count = 0;
	return NULL;
}

struct error *intake_add(struct intake *intake, struct stacks *stacks, struct slice *slice,
			 struct chain chain, const struct thread *thread)
{
	if (intake->count == MAX_PREFETCHED_CHAINS ||
	    intake->frames.count + chain.count >
		    MIN(intake->frames.capacity, intake->hashes.capacity)) {
		/* Only an empty batch may move. */
		TRY(intake_flush(intake, stacks));
		TRY(vector_reserve(&intake->frames, MAX(chain.count, BATCH_FRAMES)));
		TRY(vector_reserve(&intake->hashes, intake->frames.capacity));
	}

	struct frame_key *frames = intake->frames.items + intake->frames.count;
	uint64_t *hashes = intake->hashes.items + intake->frames.count;

	stacks_hash(stacks, chain, frames, hashes);
	intake->frames.count += chain.count;
	intake->chains[intake->count] = (struct hashed_chain){
		.frames = frames, .hashes = hashes, .count = chain.count, .thread = thread
	};
	intake->samples[intake->count].slice = slice;
	intake->samples[intake->count].index = slice->samples.count;
	intake->samples[intake->count].copy = NULL;
	intake->count++;
	return NULL;
}
