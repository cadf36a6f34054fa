#include "archive/load.h"

#include "archive/summing.h"

#define STEP_TIME (4 * MILLISECOND)
#define MAX_FETCHES 4

/* What a worker does for one piece. */
struct fetch {
	struct job job;
	enum piece_kind kind;
	struct path path;
	struct sums_place place;
	struct summing summing;
	bool is_done;

	struct buffer file;
	struct sums sums;
	uint64_t sound_until;
	struct error *error;
};

static struct error *fetch_piece(struct fetch *fetch)
{
	if (fetch->kind == PIECE_OF_SUMS) {
		AUTO_CLOSE int fd = open_regular(fetch->path.text);

		return sums_read(&fetch->sums, fd, fetch->place);
	}
	TRY(read_segment(fetch->path.text, &fetch->file));
	if (fetch->kind == PIECE_OF_SAMPLES)
		return NULL;

	AUTO_BUFFER struct buffer file = TAKE_OR(fetch->file, (struct buffer){});

	return sum_samples(&fetch->sums, cursor_over(file.data, file.size, false), &fetch->summing,
			   &fetch->sound_until);
}

static void run_fetch(struct job *job)
{
	struct fetch *fetch = CONTAINER_OF(job, struct fetch, job);

	fetch->error = fetch_piece(fetch);
}

static void finish_fetch(struct job *job)
{
	CONTAINER_OF(job, struct fetch, job)->is_done = true;
}

static void fetch_free(struct fetch *fetch)
{
	if (!fetch)
		return;
	assert(fetch->is_done);
	buffer_deinit(&fetch->file);
	sums_deinit(&fetch->sums);
	error_free(fetch->error);
	free(fetch);
}

static const struct segment *segment_of(const struct load *load, const struct piece *piece)
{
	return &load->archive->segments.items[piece->last];
}

static uint64_t size_of(const struct load *load, const struct piece *piece)
{
	uint64_t size = 0;

	for (size_t i = 0; piece->is_wanted && i < piece_segments(piece); i++)
		size += (segment_of(load, piece) - i)->size;
	return size;
}

struct error *load_init(struct load *load, struct session *session, const struct archive *archive,
			struct plan *plan)
{
	struct slice *first;

	*load = (struct load){ .archive = archive, .plan = TAKE_OR(*plan, (struct plan){}) };
	vector_for_each(piece, &load->plan.pieces)
		load->size += size_of(load, piece);
	sums_reader_init(&load->sums, &load->loader, load->plan.limits);
	TRY(loader_init(&load->loader, session, load->plan.options));
	return history_slice_for(&session->history, archive->times.from, &first);
}

void load_let_go(struct load *load)
{
	sample_reader_deinit(&load->samples);
	sums_reader_deinit(&load->sums);
	vector_for_each(piece, &load->plan.pieces)
		fetch_free(piece->fetch);
	plan_deinit(&load->plan);
}

void load_deinit(struct load *load)
{
	loader_deinit(&load->loader);
}

static struct error *begin_fetch(struct load *load, struct piece *piece)
{
	struct session *session = load->loader.session;
	struct fetch *fetch = malloc(sizeof(*fetch));

	TRY_ALLOC(piece->fetch = fetch);
	*fetch = (struct fetch){ .job = { .run = run_fetch, .finish = finish_fetch },
				 .kind = piece->kind,
				 .path = segment_path(load->archive, segment_of(load, piece)),
				 .place = piece->sums,
				 .summing = { .keeps_cpus = load->plan.keeps_cpus,
					      .leaves_only = session->options.leaves_only,
					      .is_cancelled = &load->is_cancelled },
				 .sound_until = segment_of(load, piece)->times.from };
	memcpy(fetch->summing.ranges, load->plan.options.ranges, sizeof(fetch->summing.ranges));
	workers_submit(session->workspace->workers, &fetch->job);
	return NULL;
}

/* Only when its turn comes is it known whether a piece beyond the ranges is needed. */
static struct error *fetch_ahead(struct load *load)
{
	size_t end = MIN(load->next + MAX_FETCHES, load->plan.pieces.count);

	for (size_t i = load->next; i < end; i++) {
		struct piece *piece = &load->plan.pieces.items[i];

		if (!piece->fetch && (piece->is_wanted || i == load->next))
			TRY(begin_fetch(load, piece));
	}
	return NULL;
}

static struct error *note_failure(struct load *load, const struct piece *piece,
				  struct error *damage)
{
	struct session *session = load->loader.session;
	const struct segment *segment = segment_of(load, piece);
	struct time_range missing = { piece->fetch->sound_until, segment->times.to };

	if (piece->kind == PIECE_OF_SAMPLES)
		missing.from = MAX(missing.from, load->samples.times.to);
	else if (piece->kind == PIECE_OF_SUMS)
		missing.from = segment->times.from - piece->sums.lead;
	if (segment->is_known_damaged && damage != error_no_memory())
		error_free(TAKE(damage));
	TRY(note_damage(load->archive, segment, damage, &session->notes));
	return time_range_length(missing) ? vector_push(&session->history.gaps, missing) : NULL;
}

/* Takes over @damage, which is what the reader has met, or NULL. */
static struct error *end_piece(struct load *load, struct piece *piece, struct error *damage)
{
	if (!damage)
		damage = TAKE(piece->fetch->error);
	if (damage)
		TRY(note_failure(load, piece, damage));
	sample_reader_deinit(&load->samples);
	fetch_free(TAKE(piece->fetch));
	load->read += size_of(load, piece);
	load->is_reading = false;
	load->next++;
	return NULL;
}

static struct error *open_piece(struct load *load, struct piece *piece)
{
	struct fetch *fetch = piece->fetch;
	struct error *damage;

	/* The samples say the same, so nothing is lost with the sums. */
	if (fetch->error && piece->kind == PIECE_OF_SUMS) {
		fetch_free(TAKE(piece->fetch));
		return plan_avoid_sums(&load->plan, load->archive, load->next);
	}
	if (fetch->error && !fetch->sums.head.size)
		return end_piece(load, piece, NULL);
	if (piece->kind == PIECE_OF_SAMPLES)
		damage = sample_reader_open(&load->samples, &load->loader,
					    cursor_over(fetch->file.data, fetch->file.size, false));
	else
		damage = sums_reader_open(&load->sums, &fetch->sums);
	load->is_reading = true;
	return damage ? end_piece(load, piece, damage) : NULL;
}

static struct error *read_piece(struct load *load, struct piece *piece)
{
	bool is_done;
	struct error *damage = piece->kind == PIECE_OF_SAMPLES
				       ? sample_reader_step(&load->samples, &is_done)
				       : sums_reader_step(&load->sums, &is_done);

	return damage || is_done ? end_piece(load, piece, damage) : NULL;
}

static struct error *advance(struct load *load, bool *is_done)
{
	if (load->next == load->plan.pieces.count)
		return sums_reader_finish(&load->sums, is_done);

	struct piece *piece = &load->plan.pieces.items[load->next];

	if (load->is_reading)
		return read_piece(load, piece);
	if (!piece->is_wanted && !piece->fetch && !awaits_saved_releases(load->loader.session)) {
		load->next++;
		return NULL;
	}
	TRY(fetch_ahead(load));
	return piece->fetch->is_done ? open_piece(load, piece) : NULL;
}

bool load_is_waiting(const struct load *load)
{
	const struct fetch *fetch = load->next < load->plan.pieces.count
					    ? load->plan.pieces.items[load->next].fetch
					    : NULL;

	return fetch && !fetch->is_done;
}

static struct error *tell_of_limits(const struct load *load)
{
	const struct sums_reader *sums = &load->sums;
	struct session *session = load->loader.session;

	if (sums->cut_samples)
		TRY(text_vector_note(&session->notes,
				     "this time has too many different stacks to load, so %.1f%% "
				     "of the samples are under " BROKEN_STACK_NAME
				     " without their callers; self shares are exact, and a shorter "
				     "time has all callers",
				     percent(sums->cut_samples, session->samples)));
	if (!sums->stand_in_samples)
		return NULL;
	return text_vector_note(
		&session->notes,
		"this time has too many short-lived processes to keep apart, so some (%.1f%% of "
		"the samples) go by their names alone, with pid -1; a shorter time has every pid",
		percent(sums->stand_in_samples, session->samples));
}

struct error *load_step(struct load *load, bool *is_done)
{
	uint64_t deadline = clock_now() + STEP_TIME;

	*is_done = false;
	do
		TRY(advance(load, is_done));
	while (!*is_done && !load_is_waiting(load) && clock_now() < deadline);
	if (!*is_done)
		return NULL;
	load_let_go(load);
	return tell_of_limits(load);
}
