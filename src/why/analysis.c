#include "why/analysis.h"

#include "base/shorten.h"

#define FRAMES_PER_PROGRESS 16384
#define LONGEST_FUNCTION 72
#define LONGEST_RESOURCE 200

void analysis_deinit(struct analysis *analysis)
{
	map_deinit(&analysis->known_frames);
	vector_free(&analysis->frames);
}

static struct error *report_progress(const struct analysis *analysis)
{
	return analysis->progress ? analysis->progress->call(analysis->progress->context) : NULL;
}

bool analysis_can_load(const struct analysis *analysis)
{
	return analysis->query.session_count == 1 && source_seeks(analysis->query.sessions[0]);
}

struct error *analysis_load(struct analysis *analysis, const struct source_view *view,
			    struct session **session)
{
	TRY(source_begin_seek(analysis->query.sessions[0], view, session));
	while (source_progress(*session).is_loading) {
		TRY(source_load_step(*session));
		TRY(report_progress(analysis));
	}
	return NULL;
}

void analysis_unload(struct analysis *analysis, struct session *session)
{
	if (!session)
		return;
	source_drop_seek(session);
	/* The next session may get the same address. */
	map_deinit(&analysis->known_frames);
	analysis->frames.count = 0;
}

static struct error *learn_frame(struct analysis *analysis, struct frame *frame,
				 struct known_frame *known)
{
	const struct function *function = NULL;
	struct frame_origin origin;

	TRY(frame_origin(frame, &origin));
	if (frame_binary(&frame->key))
		TRY(frame_function(frame, &function));
	analysis->findings->lacks_names |= function && function->kind == FUNCTION_PENDING;

	/* A runtime's frame that could not be read has a remark in brackets for a name. */
	bool is_named =
		function && function->kind == FUNCTION_NAMED && *function->name->text != '[';

	*known = (struct known_frame){ .name = is_named ? function->name->text : "",
				       .binary = frame_binary(&frame->key),
				       .is_script = frame_is_script(&frame->key),
				       .is_of_program = origin.origin == CODE_OF_PROGRAM };
	return NULL;
}

struct error *analysis_frame(struct analysis *analysis, const struct stacks *stacks, uint32_t stack,
			     struct known_frame *known)
{
	uint32_t frame = stack_frame(stacks, stack);
	uint64_t key = hash_mix((uintptr_t)stacks, frame),
		 place = map_get(&analysis->known_frames, key);

	if (++analysis->frames_read % FRAMES_PER_PROGRESS == 0)
		TRY(report_progress(analysis));
	if (place) {
		*known = analysis->frames.items[place - 1];
		return NULL;
	}
	TRY(learn_frame(analysis, frame_at(stacks, frame), known));
	/* A note may last only as long as one scan, and another frame may then get its number. */
	if (!known->binary)
		return NULL;
	TRY(vector_push(&analysis->frames, *known));
	return map_set(&analysis->known_frames, key, analysis->frames.count);
}

struct error *analysis_query(const struct analysis *analysis, enum event_unit unit,
			     struct time_range range, struct query *query)
{
	AUTO_VECTOR event_choices events = {};

	*query = analysis->query;
	query->range = range;
	TRY(events_of_sessions(query->sessions, query->session_count, &events));
	vector_for_each(event, &events)
		if (!query->event.event && event->event->unit == unit)
			query->event = *event;
	return NULL;
}

struct error *analysis_cpu_query(const struct analysis *analysis, struct time_range range,
				 struct query *query)
{
	const struct session *session = analysis->query.sessions[0];
	uint32_t event = cpu_event_of(session);

	*query = analysis->query;
	query->range = range;
	if (event != UINT32_MAX)
		query->event.event = &session->recording.events.items[event];
	return NULL;
}

struct error *analysis_scan(struct analysis *analysis, struct scan *scan, const struct query *query,
			    scan_visitor *visit, void *context)
{
	TRY(scan_init(scan, query));
	vector_for_each(source, &scan->sources)
		for (size_t step = 0; step < selection_steps(&source->selection); step++) {
			TRY(scan_step(scan, source, step, &source->volume, visit, context));
			TRY(report_progress(analysis));
		}
	analysis->findings->lacks_names |= scan->is_pending;
	return NULL;
}

static struct error *copy_text(char **copy, const char *text)
{
	TRY_ALLOC(*copy = strdup(text ? text : ""));
	return NULL;
}

struct error *add_finding(struct analysis *analysis, const struct draft *draft)
{
	TRY(vector_push(&analysis->findings->list,
			(struct finding){ .kind = draft->kind,
					  .weight = draft->weight,
					  .is_episode = draft->is_episode,
					  .range = draft->range,
					  .pid = draft->pid,
					  .evidence = { .view = draft->evidence.view,
							.range = draft->evidence.range,
							.baseline = draft->evidence.baseline,
							.pid = draft->evidence.pid } }));

	struct finding *finding = vector_last(&analysis->findings->list);

	TRY(copy_text(&finding->comm, draft->comm));
	TRY(copy_text(&finding->symbol, draft->symbol));
	TRY(copy_text(&finding->resource, draft->resource));
	TRY(copy_text(&finding->evidence.process, draft->evidence.process));
	return copy_text(&finding->evidence.waiter, draft->evidence.waiter);
}

static struct sentence brief(const char *name, size_t width,
			     void shorten(struct buffer *, const char *, size_t, const char *))
{
	AUTO_BUFFER struct buffer escaped = {}, shortened = {};

	if (strlen(name) <= width)
		return format_sentence("%s", name);
	text_escape(&escaped, name, TEXT_PLAIN);
	shorten(&shortened, buffer_text(&escaped), width, "...");
	return format_sentence("%s", escaped.failed || shortened.failed ? "..."
									: buffer_text(&shortened));
}

struct sentence brief_function(const char *name)
{
	return brief(name, LONGEST_FUNCTION, text_shorten);
}

struct sentence brief_resource(const char *name)
{
	return brief(name, LONGEST_RESOURCE, text_shorten_middle);
}

const struct string *program_name(const struct comm *comm)
{
	/* A process's first thread has the name of that moment, which an exec may have changed
	 * since. */
	return comm->thread->tid == comm->thread->process->pid && !comm->thread->kernels_name
		       ? comm->name
		       : comm_process_name(comm);
}

bool is_of_ptop(const struct comm *comm)
{
	return is_among(program_name(comm)->text, WORDS("ptop", "ptop-worker"));
}
