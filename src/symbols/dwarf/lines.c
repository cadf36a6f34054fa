/*
 * The owner's thread never touches DWARF. It notes the offsets that it is asked for, and a worker
 * takes the index away to look them up in a batch.
 */
#include "symbols/dwarf/lines.h"

#include "symbols/binary_private.h"
#include "symbols/dwarf/line_lookup.h"

/* In the map of answers, for an offset that has been asked for. */
#define ANSWER_PENDING UINT64_MAX

typedef VECTOR(uint64_t) offset_vector;

/* None of this counts against the history's budget: looking at source must not evict samples. */
struct binary_lines {
	struct attachment attachment;
	struct binary *binary;
	struct line_index index; /* empty while a job has it */
	struct lines_job *job;
	bool has_index;	       /* here or in the job */
	uint32_t tried_at;     /* the binary's epoch when a search for debug information failed */
	struct error *failure; /* of the last job, until somebody is told */
	offset_vector wanted;
	struct map answers; /* by offset: the first of its places + 1, and how many they are */
	VECTOR(struct source_place) places;
	struct map paths, names; /* from the addresses of the index's texts to their strings */
};

struct lines_job {
	struct job job;
	struct binary_lines *lines; /* NULL once the binary has lost its users */
	uint32_t started_at;
	struct binary_request request;
	struct line_index index;
	offset_vector offsets;
	found_places places;
	u32_vector ends; /* in @places, for each offset that has been looked up */
	struct error *error;
};

static void release_strings(struct map *strings)
{
	map_for_each(slot, strings)
		string_release(map_slot_pointer(slot));
	map_deinit(strings);
}

static void destroy(struct attachment *attachment)
{
	struct binary_lines *lines = CONTAINER_OF(attachment, struct binary_lines, attachment);

	if (lines->job)
		lines->job->lines = NULL;
	release_strings(&lines->paths);
	release_strings(&lines->names);
	line_index_deinit(&lines->index);
	vector_free(&lines->wanted);
	vector_free(&lines->places);
	map_deinit(&lines->answers);
	error_free(lines->failure);
	free(lines);
}

static struct error *look_up(struct lines_job *job)
{
	if (line_index_is_empty(&job->index)) {
		struct error *error = line_index_load(&job->index, &job->request);

		if (error || line_index_is_empty(&job->index)) {
			line_index_deinit(&job->index);
			return error;
		}
	}
	vector_for_each(offset, &job->offsets) {
		TRY(line_lookup(&job->index, *offset, &job->places));
		TRY(vector_push(&job->ends, job->places.count));
	}
	return NULL;
}

static void run_job(struct job *job)
{
	struct lines_job *lookup = CONTAINER_OF(job, struct lines_job, job);

	lookup->error = look_up(lookup);
}

static const struct binaries_config *config_of(const struct binary_lines *lines)
{
	return binaries_config(binary_registry(lines->binary));
}

static struct error *remember(struct binary_lines *lines, struct map *strings, const char *key,
			      const char *text, struct string **string)
{
	TRY(string_intern(config_of(lines)->strings, text, string));

	struct error *error = map_set_pointer(strings, (uintptr_t)key, *string);

	if (error)
		string_drop(string);
	return error;
}

static struct error *intern_path(struct binary_lines *lines, const struct found_place *found,
				 struct string **path)
{
	const char *file = found->file, *directory = found->directory ?: "";
	size_t length = strlen(directory);

	*path = map_get_pointer(&lines->paths, (uintptr_t)file);
	if (*path || !file)
		return NULL;
	/* libdw has put the directory before some names already, which shows if it is relative. */
	if (file[0] == '/' || !length || (!strncmp(file, directory, length) && file[length] == '/'))
		return remember(lines, &lines->paths, file, file, path);
	return remember(lines, &lines->paths, file, path_format("%s/%s", directory, file).text,
			path);
}

static struct error *intern_name(struct binary_lines *lines, const struct found_place *found,
				 struct string **name)
{
	const char *key = found->linkage_name ?: found->inlined;

	*name = map_get_pointer(&lines->names, (uintptr_t)key);
	if (*name || !key)
		return NULL;

	AUTO_FREE char *demangled = found->linkage_name ? demangle(found->linkage_name) : NULL;

	return remember(lines, &lines->names, key, demangled ?: found->inlined, name);
}

static struct error *take_answers(struct binary_lines *lines, const struct lines_job *job)
{
	size_t next = 0;

	for (size_t i = 0; i < job->ends.count; i++) {
		size_t first = lines->places.count;

		for (; next < job->ends.items[i]; next++) {
			const struct found_place *found = &job->places.items[next];
			struct source_place place = { .line = found->line };

			TRY(intern_path(lines, found, &place.path));
			TRY(intern_name(lines, found, &place.inlined));
			TRY(vector_push(&lines->places, place));
		}
		TRY(map_set(&lines->answers, job->offsets.items[i],
			    pair_key(first + 1, lines->places.count - first)));
	}
	return NULL;
}

/* So that they are asked for again. */
static void forget_pending(struct binary_lines *lines, offset_vector *offsets)
{
	vector_for_each(offset, offsets)
		if (map_get(&lines->answers, *offset) == ANSWER_PENDING)
			map_remove(&lines->answers, *offset);
	vector_free(offsets);
}

static struct error *start_job(struct binary_lines *lines);

static void conclude(struct binary_lines *lines, struct lines_job *job)
{
	/* A debug file may have arrived while the job was looking for one. */
	bool is_current = binary_epoch(lines->binary) == job->started_at;
	struct error *error = job->error ? TAKE(job->error) : take_answers(lines, job);

	lines->job = NULL;
	lines->index = TAKE_OR(job->index, (struct line_index){});
	lines->has_index = !line_index_is_empty(&lines->index);
	forget_pending(lines, &job->offsets);
	if (!error && lines->has_index && lines->wanted.count)
		error = start_job(lines);
	if (lines->job)
		return;
	forget_pending(lines, &lines->wanted);
	lines->failure = error;
	binary_bump_epoch(lines->binary);
	lines->tried_at = is_current ? binary_epoch(lines->binary) : 0;
}

static void finish_job(struct job *job)
{
	AUTO_FREE struct lines_job *lookup = CONTAINER_OF(job, struct lines_job, job);

	if (lookup->lines)
		conclude(lookup->lines, lookup);
	line_index_deinit(&lookup->index);
	vector_free(&lookup->offsets);
	vector_free(&lookup->places);
	vector_free(&lookup->ends);
	error_free(lookup->error);
}

/* Those who were told to wait now learn that there are no lines, until the job ends. */
static void stop_waiting(struct job *job)
{
	struct binary_lines *lines = CONTAINER_OF(job, struct lines_job, job)->lines;

	if (lines)
		binary_bump_epoch(lines->binary);
}

static struct error *start_job(struct binary_lines *lines)
{
	struct lines_job *job = calloc(1, sizeof(*job));

	TRY_ALLOC(job);
	job->job = (struct job){ .run = run_job,
				 .finish = finish_job,
				 .overdue = config_of(lines)->live ? stop_waiting : NULL };
	job->lines = lines;
	job->started_at = binary_epoch(lines->binary);
	job->index = TAKE_OR(lines->index, (struct line_index){});
	job->offsets = TAKE_OR(lines->wanted, (offset_vector){});
	binary_make_request(lines->binary, &job->request);
	lines->job = job;
	workers_submit(config_of(lines)->workers, &job->job);
	return NULL;
}

static struct error *lines_of(struct binary *binary, struct binary_lines **lines)
{
	struct attachment *attachment = binary_attachment(binary, ATTACHMENT_LINES);

	if (attachment) {
		*lines = CONTAINER_OF(attachment, struct binary_lines, attachment);
		return NULL;
	}
	TRY_ALLOC(*lines = malloc(sizeof(**lines)));
	**lines = (struct binary_lines){ .attachment.destroy = destroy, .binary = binary };
	binary_attach(binary, ATTACHMENT_LINES, &(*lines)->attachment);
	return NULL;
}

static struct error *ask_for(struct binary_lines *lines, uint64_t offset)
{
	TRY(vector_push(&lines->wanted, offset));
	if (!lines->job)
		TRY(start_job(lines));
	return map_set(&lines->answers, offset, ANSWER_PENDING);
}

struct error *binary_places_at(struct binary *binary, uint64_t offset, struct source_places *places)
{
	struct binary_lines *lines;

	places->count = 0;
	places->pending = false;
	if (!binary->traits.has_lines)
		return NULL;
	TRY(lines_of(binary, &lines));
	TRY(TAKE(lines->failure));
	if (!lines->has_index && lines->tried_at == binary_epoch(binary))
		return NULL;

	uint64_t answer = map_get(&lines->answers, offset);

	if (!answer || answer == ANSWER_PENDING) {
		places->pending = !lines->job || !lines->job->job.is_overdue;
		return answer ? NULL : ask_for(lines, offset);
	}
	for (; places->count < (uint32_t)answer; places->count++)
		places->places[places->count] =
			lines->places.items[(answer >> 32) - 1 + places->count];
	return NULL;
}
