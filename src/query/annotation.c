#include "query/annotation.h"

#include "base/text.h"
#include "symbols/dwarf/lines.h"

struct source_file {
	const struct string *path;
	struct source_text text;
};

struct error *annotation_init(struct annotation *annotation, struct binary *binary,
			      const struct function *function)
{
	*annotation = (struct annotation){ .binary = binary, .function = function };
	binary_use_again(binary);

	struct error *error = disassemble_function(binary, function, &annotation->instructions);

	if (!error || error == error_no_memory())
		return error;
	annotation->instructions.count = 0;

	struct error *noted = text_vector_note(&annotation->warnings, "%s", error->message);

	error_free(error);
	return noted;
}

void annotation_deinit(struct annotation *annotation)
{
	vector_for_each(file, &annotation->files) {
		text_vector_free(&(*file)->text.lines);
		free(*file);
	}
	vector_free(&annotation->files);
	vector_free(&annotation->instructions);
	vector_free(&annotation->lines);
	text_vector_free(&annotation->warnings);
	if (annotation->binary)
		binary_unuse(TAKE(annotation->binary));
}

struct tally {
	struct annotation *annotation;
	const struct scan *scan;
	VECTOR(uint64_t) periods; /* by instruction */
};

static bool is_same_code(const struct binary *a, const struct binary *b)
{
	return a == b || (a->name == b->name &&
			  build_id_matches(&a->identity.build_id, &b->identity.build_id));
}

/* Where the code cannot be had, each address that was hit still gets a line. */
static struct error *find_instruction(struct tally *tally, uint64_t offset, size_t *index)
{
	instruction_vector *instructions = &tally->annotation->instructions;

	*index = PARTITION_POINT(i, instructions->count,
				 instructions->items[i].offset + instructions->items[i].size <=
					 offset);
	if (*index < instructions->count && instructions->items[*index].offset <= offset)
		return NULL;
	TRY(vector_reserve(instructions, instructions->count + 1));
	TRY(vector_reserve(&tally->periods, instructions->count + 1));
	vector_splice(instructions, *index, 0, 1);
	vector_splice(&tally->periods, *index, 0, 1);
	instructions->items[*index] =
		(struct instruction){ .offset = offset, .address = offset, .size = 1, .text = "?" };
	tally->periods.items[*index] = 0;
	return NULL;
}

static struct error *count_sample(void *context, const struct scanned *scanned)
{
	struct tally *tally = context;
	struct annotation *annotation = tally->annotation;
	const struct site *site = &tally->scan->sites.items[scanned->site];
	size_t index;

	/* A JIT may put other code of the same name at the same place. */
	if (scanned->is_hidden || !site->function ||
	    (site->frame->version && site->function != annotation->function) ||
	    site->function->name != annotation->function->name ||
	    site->function->start != annotation->function->start ||
	    !is_same_code(site->frame->mapping->binary, annotation->binary))
		return NULL;
	TRY(find_instruction(tally, frame_offset(site->frame), &index));
	tally->periods.items[index] += scanned->period;
	annotation->samples++;
	annotation->period += scanned->period;
	return NULL;
}

static struct error *find_source(struct annotation *annotation, const struct string *path,
				 const struct source_text **text)
{
	struct source_file *file;

	vector_for_each(known, &annotation->files) {
		*text = &(*known)->text;
		if ((*known)->path == path)
			return NULL;
	}
	TRY(vector_reserve(&annotation->files, annotation->files.count + 1));
	TRY_ALLOC(file = calloc(1, sizeof(*file)));
	annotation->files.items[annotation->files.count++] = file;
	file->path = path;
	*text = &file->text;
	TRY(binary_read_source(annotation->binary, path->text, &file->text));
	if (file->text.newer_than_binary)
		return text_vector_note(&annotation->warnings,
					"%s is newer than the binary, so its lines may not match",
					base_name(path->text));
	if (*file->text.problem && annotation->files.count == 1)
		return text_vector_note(&annotation->warnings, "no source for %s: %s",
					base_name(path->text), file->text.problem);
	return NULL;
}

/* Starts a new source line if @instruction is not on @current, which it updates. */
static struct error *add_source_line(struct annotation *annotation,
				     const struct instruction *instruction,
				     struct source_place *current)
{
	const struct source_text *source;
	struct source_places found;

	TRY(binary_places_at(annotation->binary, instruction->offset, &found));
	annotation->is_pending |= found.pending;

	struct source_place place = found.count ? found.places[0] : (struct source_place){};
	bool is_new = place.path && (place.path != current->path || place.line != current->line);

	*current = place;
	if (!is_new)
		return NULL;
	TRY(find_source(annotation, place.path, &source));
	return vector_push(&annotation->lines,
			   (struct listing_line){
				   .kind = LISTING_SOURCE,
				   .instruction = instruction,
				   .path = place.path,
				   .inlined = place.inlined,
				   .number = place.line,
				   .text = place.line && place.line <= source->lines.count
						   ? source->lines.items[place.line - 1]
						   : NULL,
			   });
}

static uint64_t place_key(const struct string *path, uint32_t line)
{
	return hash_mix((uintptr_t)path, (uint64_t)line << 48 | line >> 16);
}

/* A source line comes in pieces. The hottest gets its whole share, so that the shares add up. */
static struct error *gather_source_shares(struct annotation *annotation)
{
	AUTO(map_deinit) struct map sums = {};
	AUTO(map_deinit) struct map hottest = {};

	vector_for_each(line, &annotation->lines) {
		if (line->kind != LISTING_SOURCE)
			continue;

		uint64_t key = place_key(line->path, line->number);
		const struct listing_line *rival = map_get_pointer(&hottest, key);

		if (line->period)
			TRY(map_set(&sums, key, map_get(&sums, key) + line->period));
		if (!rival || line->period > rival->period)
			TRY(map_set_pointer(&hottest, key, line));
	}
	vector_for_each(line, &annotation->lines) {
		uint64_t key = place_key(line->path, line->number);

		if (line->kind == LISTING_SOURCE)
			line->period =
				map_get_pointer(&hottest, key) == line ? map_get(&sums, key) : 0;
	}
	return NULL;
}

static struct error *make_lines(struct annotation *annotation, const uint64_t *periods,
				bool with_source)
{
	struct source_place place = {};
	size_t heading = 0;

	for (size_t i = 0; i < annotation->instructions.count; i++) {
		const struct instruction *instruction = &annotation->instructions.items[i];
		size_t next = annotation->lines.count;

		if (with_source)
			TRY(add_source_line(annotation, instruction, &place));
		if (annotation->lines.count > next)
			heading = next;
		if (place.path)
			annotation->lines.items[heading].period += periods[i];
		TRY(vector_push(&annotation->lines,
				(struct listing_line){ LISTING_INSTRUCTION, instruction,
						       .period = periods[i] }));
	}
	return gather_source_shares(annotation);
}

struct error *annotation_count(struct annotation *annotation, const struct query *query,
			       bool with_source)
{
	AUTO(scan_deinit) struct scan scan = {};
	struct tally tally = { annotation, &scan, {} };
	struct query by_function = *query;
	struct error *error = NULL;

	by_function.keys = KEY_BIT(SORT_SYM);
	by_function.inlines = false;
	annotation->lines.count = annotation->samples = annotation->period = 0;
	annotation->is_pending = false;
	while (!error && tally.periods.count < annotation->instructions.count)
		error = vector_push(&tally.periods, 0);
	error = error ?: scan_init(&scan, &by_function) ?: scan_samples(&scan, count_sample, &tally) ?: make_lines(annotation, tally.periods.items, with_source);
	vector_free(&tally.periods);
	return error;
}
