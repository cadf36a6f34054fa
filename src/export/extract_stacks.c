#include "export/extract_stacks.h"

#include <elf.h>

#define FRAMES_NAMED_AT_ONCE 4096

struct error *stack_copier_init(struct stack_copier *copier, struct extract *extract,
				struct session *session, uint32_t host)
{
	const struct stacks *stacks = &session->history.stacks;

	*copier = (struct stack_copier){ .extract = extract, .session = session, .host = host };
	TRY_ALLOC(copier->stacks = calloc(stacks->nodes.end, sizeof(*copier->stacks)));
	TRY_ALLOC(copier->finder = calloc(1, sizeof(*copier->finder)));
	return NULL;
}

void stack_copier_deinit(struct stack_copier *copier)
{
	scan_deinit(&copier->names);
	free(copier->stacks);
	free(copier->finder);
	map_deinit(&copier->later_stacks);
	map_deinit(&copier->locations);
	map_deinit(&copier->mappings);
	map_deinit(&copier->objects);
	vector_free(&copier->frames);
	vector_free(&copier->missing);
	*copier = (struct stack_copier){};
}

static struct error *copy_object(struct stack_copier *copier, const struct binary *binary,
				 uint32_t *position)
{
	struct extract *extract = copier->extract;
	struct extract_object object = { copier->host, .build_id = binary->identity.build_id,
					 .is_file = binary->identity.kind == BINARY_FILE };

	*position = map_get(&copier->objects, binary->serial) - 1;
	if (*position != NO_POSITION)
		return NULL;
	*position = extract->objects.count;
	TRY(extract_text(extract, binary->name->text, &object.name));
	TRY(extract_text(extract, binary->identity.path, &object.path));
	TRY(vector_push(&extract->objects, object));
	return map_set(&copier->objects, binary->serial, *position + 1);
}

/* A runtime's function is a mapping of its own to an exporter, whose addresses are lines. */
static struct error *copy_mapping(struct stack_copier *copier, const struct frame_key *frame,
				  const struct sampled_maps *maps, uint32_t *position)
{
	struct extract_mapping copy = { .end = SCRIPT_LINE_MASK + 1 };

	if (frame_is_script(frame)) {
		copy.offset = frame->script->function.start;
	} else {
		const struct mapping *mapping = vma_finder_find(copier->finder, maps, frame->binary,
								frame->copy, frame->offset)
							->mapping;

		copy = (struct extract_mapping){ .start = mapping->start,
						 .end = mapping->end,
						 .offset = mapping->offset };
	}

	uint64_t facts[] = { frame_binary(frame)->serial, copy.start, copy.end, copy.offset };
	uint64_t key = hash_bytes(facts, sizeof(facts));

	*position = map_get(&copier->mappings, key) - 1;
	if (*position != NO_POSITION)
		return NULL;
	*position = copier->extract->mappings.count;
	TRY(copy_object(copier, frame_binary(frame), &copy.object));
	TRY(vector_push(&copier->extract->mappings, copy));
	return map_set(&copier->mappings, key, *position + 1);
}

static struct error *copy_frame(struct stack_copier *copier, uint32_t id,
				const struct sampled_maps *maps, uint32_t *position)
{
	const struct frame_key *frame = &frame_at(&copier->session->history.stacks, id)->key;
	struct extract *extract = copier->extract;
	struct extract_location location = { .address = frame->offset,
					     .mapping = NO_POSITION,
					     .is_script = frame_is_script(frame),
					     .is_return = frame->kind == FRAME_RETURN,
					     .is_kernel = frame_is_kernel(frame),
					     .is_mark = frame_is_mark(frame) };

	if (frame_binary(frame))
		TRY(copy_mapping(copier, frame, maps, &location.mapping));
	*position = map_get(&copier->locations, pair_key(id, location.mapping)) - 1;
	if (*position != NO_POSITION)
		return NULL;
	if (frame_binary(frame) && !location.is_script)
		location.address += extract->mappings.items[location.mapping].start -
				    extract->mappings.items[location.mapping].offset;
	if (!copier->frames.count)
		copier->first_location = extract->locations.count;
	*position = extract->locations.count;
	TRY(vector_push(&copier->frames, id));
	TRY(vector_push(&extract->locations, location));
	return map_set(&copier->locations, pair_key(id, location.mapping), *position + 1);
}

/* Moves @position from the copy of the stack's caller to that of the stack. */
static struct error *copy_stack(struct stack_copier *copier, uint32_t stack,
				const struct sampled_maps *maps, uint32_t *position)
{
	struct extract *extract = copier->extract;
	struct stack_copy *known = &copier->stacks[stack];
	struct extract_stack copy = { .caller = *position };

	TRY(copy_frame(copier, stack_frame(&copier->session->history.stacks, stack), maps,
		       &copy.location));

	uint64_t key = pair_key(copy.caller, copy.location);

	*position = known->first;
	if (known->first && memcmp(&extract->stacks.items[known->first], &copy, sizeof(copy)) != 0)
		*position = map_get(&copier->later_stacks, key);
	if (*position)
		return NULL;
	*position = extract->stacks.count;
	TRY(vector_push(&extract->stacks, copy));
	if (known->first)
		return map_set(&copier->later_stacks, key, *position);
	known->first = *position;
	return NULL;
}

struct error *stack_copier_add(struct stack_copier *copier, uint32_t stack,
			       const struct sampled_maps *maps, uint32_t *position)
{
	const struct stacks *stacks = &copier->session->history.stacks;
	uint64_t serial = maps ? maps->serial : UINT64_MAX;

	for (; stack && copier->stacks[stack].maps_serial != serial;
	     stack = stack_caller(stacks, stack))
		TRY(vector_push(&copier->missing, stack));
	*position = copier->stacks[stack].last;
	while (copier->missing.count) {
		stack = copier->missing.items[--copier->missing.count];
		TRY(copy_stack(copier, stack, maps, position));
		copier->stacks[stack].last = *position;
		copier->stacks[stack].maps_serial = serial;
	}
	return NULL;
}

struct error *stack_copier_begin_names(struct stack_copier *copier, bool inlines, bool wants_lines)
{
	struct query query = { .sessions = &copier->session,
			       .session_count = 1,
			       .event = { .event = copier->session->recording.events.items },
			       .filter = &copier->no_filter,
			       .keys = KEY_BIT(SORT_SYM) |
				       (wants_lines ? KEY_BIT(SORT_SRCLINE) : 0),
			       .inlines = inlines };

	scan_deinit(&copier->names);
	copier->named = 0;
	return scan_init(&copier->names, &query);
}

static bool has_extent(const struct function *function)
{
	return function && (function->kind == FUNCTION_NAMED || function->kind == FUNCTION_UNNAMED);
}

static struct error *copy_functions(struct stack_copier *copier, const struct site *site)
{
	struct extract_function function = { .binding = STB_LOCAL };

	if (site->outer != NO_SITE)
		TRY(copy_functions(copier, &copier->names.sites.items[site->outer]));
	if (has_extent(site->function))
		function = (struct extract_function){ NULL, site->function->start,
						      site->function->size,
						      .binding = site->function->binding };
	function.line = site->line;
	if (site->path)
		TRY(extract_text(copier->extract, site->path->text, &function.path));
	/* An extract outlasts the loading, so it must not say that a name is still to come. */
	bool is_pending = site->function && site->function->kind == FUNCTION_PENDING;

	TRY(extract_text(copier->extract, is_pending ? "[unknown]" : site->symbol->text,
			 &function.name));
	return vector_push(&copier->extract->functions, function);
}

struct error *stack_copier_name_some(struct stack_copier *copier, bool *done)
{
	struct extract *extract = copier->extract;
	size_t end = MIN(copier->named + FRAMES_NAMED_AT_ONCE, copier->frames.count);

	for (; copier->named < end; copier->named++) {
		struct extract_location *location =
			&extract->locations.items[copier->first_location + copier->named];
		uint32_t number;

		TRY(scan_site(&copier->names, copier->names.sources.items,
			      copier->frames.items[copier->named], &number));

		const struct site *site = &copier->names.sites.items[number];

		location->first_function = extract->functions.count;
		TRY(copy_functions(copier, site));
		location->function_count = extract->functions.count - location->first_function;
		location->offset = has_extent(site->function) ? site->frame->offset : 0;
		if (has_extent(site->function) && !location->is_script)
			location->offset -= site->function->start;
	}
	*done = end == copier->frames.count;
	return NULL;
}
