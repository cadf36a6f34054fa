#include "query/annotation.h"

#include "base/text.h"
#include "query/script_source.h"
#include "runtime/language.h"
#include "symbols/dwarf/lines.h"

struct source_file {
	const struct string *path;
	struct source_text text;
};

struct error *annotation_init(struct annotation *annotation, struct binary *binary,
			      const struct function *function, struct script_function *script)
{
	*annotation = (struct annotation){ .binary = binary, .function = function };
	binary_use_again(binary);
	if (script) {
		annotation->script = script_hold(script);
		return NULL;
	}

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
	if (annotation->script)
		script_release(TAKE(annotation->script));
	if (annotation->binary)
		binary_unuse(TAKE(annotation->binary));
}

struct tally {
	struct annotation *annotation;
	struct scan *scan;
	VECTOR(struct cost) costs; /* by instruction */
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
	TRY(vector_reserve(&tally->costs, instructions->count + 1));
	vector_splice(instructions, *index, 0, 1);
	vector_splice(&tally->costs, *index, 0, 1);
	instructions->items[*index] =
		(struct instruction){ .offset = offset, .address = offset, .size = 1, .text = "?" };
	tally->costs.items[*index] = (struct cost){};
	return NULL;
}

static void cost_add(struct cost *sum, struct cost cost)
{
	sum->samples += cost.samples;
	sum->period += cost.period;
	sum->callees += cost.callees;
}

/* A JIT may put other code of the same name at the same place. */
static bool is_in_function(const struct annotation *annotation, const struct site *site)
{
	return site->function &&
	       (!site->frame->version || site->function == annotation->function) &&
	       site->function->name == annotation->function->name &&
	       site->function->start == annotation->function->start &&
	       is_same_code(frame_binary(site->frame), annotation->binary);
}

/* With recursion, the sample counts for the innermost call. */
static struct error *count_sample(void *context, const struct scanned *scanned)
{
	struct tally *tally = context;
	const struct stacks *stacks = &scanned->source->session->history.stacks;
	struct cost cost = { scanned->entry->count, scanned->period, 0 };
	uint32_t site;
	size_t index;

	for (uint32_t stack = scanned->stack; stack && !scanned->is_hidden;
	     stack = stack_caller(stacks, stack)) {
		TRY(scan_site(tally->scan, scanned->source, stack_frame(stacks, stack), &site));
		if (is_in_function(tally->annotation, &tally->scan->sites.items[site])) {
			TRY(find_instruction(
				tally, frame_code_offset(tally->scan->sites.items[site].frame),
				&index));
			cost_add(&tally->costs.items[index], cost);
			cost_add(&tally->annotation->cost, cost);
			break;
		}
		cost = (struct cost){ .callees = scanned->period };
	}
	return NULL;
}

static struct error *read_source(const struct annotation *annotation, const char *path,
				 struct source_text *text)
{
	const struct language *language = annotation->script ? compiled_language_of(path) : NULL;
	int32_t pid = annotation->script ? annotation->script->last_pid : 0;

	for (const char *const *folder = language ? language->source_folders : NULL;
	     folder && *folder; folder++) {
		TRY(binary_read_source(annotation->binary, path_format("%s%s", *folder, path).text,
				       pid, text));
		if (text->lines.count)
			return NULL;
	}
	return binary_read_source(annotation->binary, path, pid, text);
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
	TRY(read_source(annotation, path->text, &file->text));
	if (file->text.newer_than_binary && !annotation->script)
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
	AUTO(map_deinit) struct map hottest = {};

	vector_for_each(line, &annotation->lines) {
		uint64_t key = place_key(line->path, line->number);
		const struct listing_line *rival = map_get_pointer(&hottest, key);

		if (line->kind == LISTING_SOURCE &&
		    (!rival || line->cost.period + line->cost.callees >
				       rival->cost.period + rival->cost.callees))
			TRY(map_set_pointer(&hottest, key, line));
	}
	vector_for_each(line, &annotation->lines) {
		struct listing_line *piece =
			map_get_pointer(&hottest, place_key(line->path, line->number));

		if (line->kind == LISTING_SOURCE && piece != line)
			cost_add(&piece->cost, TAKE_OR(line->cost, (struct cost){}));
	}
	return NULL;
}

static struct error *make_lines(struct annotation *annotation, const struct cost *costs,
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
			cost_add(&annotation->lines.items[heading].cost, costs[i]);
		TRY(vector_push(&annotation->lines,
				(struct listing_line){ LISTING_INSTRUCTION, instruction,
						       .cost = costs[i] }));
	}
	return gather_source_shares(annotation);
}

/* Gives the line at which the function begins in @lines, or 0 if it is not there. */
static uint32_t find_beginning(const struct script_function *script, const text_vector *lines)
{
	const char *name = script->function.name->text;

	if (compiled_language_of(script->path->text))
		return script_header_before(lines, script->first_line, name);
	return script_begins_at(lines, script->first_line, name) ? script->first_line : 0;
}

/* Gives false, and says why, if the file cannot be the source that ran. */
static struct error *vet_script(struct tally *tally, const struct source_text *source, bool *fits)
{
	struct annotation *annotation = tally->annotation;
	const struct script_function *script = annotation->script;
	const char *file = base_name(script->path->text);

	*fits = !script->first_line || find_beginning(script, &source->lines);
	for (size_t i = 0; i < annotation->instructions.count; i++) {
		uint32_t number = annotation->instructions.items[i].offset;

		/* A module that has only begun is at its first line, whatever that holds. */
		if (tally->costs.items[i].period && number > script->first_line)
			*fits &= script_has_code_at(&source->lines, number);
	}
	if (!source->lines.count)
		return NULL;
	if (!*fits)
		return text_vector_note(&annotation->warnings,
					"no source for %s: the file here is not the one that ran",
					file);
	if (!source->is_of_process)
		return text_vector_note(
			&annotation->warnings,
			"%s is the file here now, which may not be the one that ran", file);
	if (source->newer_than_binary)
		return text_vector_note(&annotation->warnings,
					"%s is newer than the process, so its lines may not match",
					file);
	return NULL;
}

/* Lists the whole function, and whatever other lines have samples. */
static struct error *make_script_lines(struct tally *tally)
{
	struct annotation *annotation = tally->annotation;
	const struct script_function *script = annotation->script;
	const struct source_text *source;
	size_t index;
	bool fits;

	TRY(find_source(annotation, script->path, &source));
	TRY(vet_script(tally, source, &fits));

	const text_vector *lines = fits ? &source->lines : &(text_vector){};
	uint32_t first = fits ? find_beginning(script, lines) : script->first_line;
	uint32_t last = MIN(script_block_end(lines, first), SCRIPT_LINE_MASK);

	for (uint32_t number = first; number <= last; number++)
		TRY(find_instruction(tally, number, &index));
	for (size_t i = 0; i < annotation->instructions.count; i++) {
		uint32_t number = annotation->instructions.items[i].offset;

		TRY(vector_push(&annotation->lines,
				(struct listing_line){
					LISTING_SCRIPT, &annotation->instructions.items[i],
					tally->costs.items[i], script->path, .number = number,
					.text = number && number <= lines->count
							? lines->items[number - 1]
							: NULL }));
	}
	return NULL;
}

static struct error *count_and_list(struct tally *tally, const struct query *query,
				    bool with_source)
{
	struct annotation *annotation = tally->annotation;

	while (tally->costs.count < annotation->instructions.count)
		TRY(vector_push(&tally->costs, (struct cost){}));
	TRY(scan_init(tally->scan, query));
	TRY(scan_samples(tally->scan, count_sample, tally));
	return annotation->script ? make_script_lines(tally)
				  : make_lines(annotation, tally->costs.items, with_source);
}

struct error *annotation_count(struct annotation *annotation, const struct query *query,
			       bool with_source)
{
	AUTO(scan_deinit) struct scan scan = {};
	struct tally tally = { annotation, &scan, {} };
	struct query by_function = *query;

	by_function.keys = KEY_BIT(SORT_SYM);
	by_function.inlines = false;
	annotation->lines.count = 0;
	annotation->cost = (struct cost){};
	annotation->is_pending = false;

	struct error *error = count_and_list(&tally, &by_function, with_source);

	vector_free(&tally.costs);
	return error;
}
