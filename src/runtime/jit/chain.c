/* Hands the frames of a walk to the unwinder, and puts their functions into the shown chain. */
#include "runtime/jit/process.h"

static struct error *script_of(struct machine *machine, const struct source_function *function,
			       struct script_function **script)
{
	*script = map_get_pointer(&machine->scripts, function->key);
	if (*script)
		return NULL;
	return machine_get_script(machine, function->path, function->name, function->first_line,
				  function->digest, script);
}

/* The unwinder may have begun anew, so what is kept of frames from @position on is dropped. */
static void drop_from(struct stepped_frames *stepped, size_t position)
{
	while (stepped->count && stepped->frames[stepped->count - 1].position >= position)
		stepped->count--;
	stepped->shown_count = stepped->count ? stepped->frames[stepped->count - 1].shown_end : 0;
}

static struct error *add_stepped(const struct runtime_step *step, enum frame_showing showing,
				 const struct source_frame *from, const struct source_frame *end)
{
	struct machine *machine = step->process->machine;
	struct stepped_frames *stepped = step->stepped;
	struct script_function *script;

	for (; from < end; from++) {
		TRY(script_of(machine, from->function, &script));
		script->last_pid = step->process->pid;
		stepped->shown[stepped->shown_count++] = script_frame(script, from->line);
	}
	if (showing == SHOW_AS_UNVERIFIED)
		TRY(machine_get_script(machine, "<runtime>", "[unknown: not verified]", 0, 0,
				       &stepped->unverified));
	stepped->frames[stepped->count++] =
		(struct stepped_frame){ step->unwound->count - 1, stepped->shown_count, showing };
	return NULL;
}

static struct error *add_frames(const struct jit_walk *walk, const struct runtime_step *step)
{
	struct unwound *unwound = step->unwound;
	uint32_t shown = 0;

	drop_from(step->stepped, unwound->count - 1);
	unwound->cut = walk->cut;
	for (const struct passed_frame *frame = walk->frames; frame < walk->frames + walk->count;
	     frame++) {
		/* The last place is left for the native caller. */
		if (unwound->count >= MAX_UNWOUND_FRAMES - 1 ||
		    step->stepped->shown_count + frame->shown_end - shown > MAX_RUNTIME_FRAMES) {
			unwound->cut = CUT_AT_LIMIT;
			break;
		}
		if (frame > walk->frames) {
			unwound->addresses[unwound->count] = frame->pc;
			unwound->depths[unwound->count++] = frame->sp - unwound->stack_start;
		}
		TRY(add_stepped(step, frame->showing, walk->shown + shown,
				walk->shown + frame->shown_end));
		shown = frame->shown_end;
	}
	return NULL;
}

struct error *jit_step(struct runtime_instance *instance, struct jit_process **process,
		       const struct runtime_step *step, enum step_result *result)
{
	struct runtime *runtime = instance->image->runtime;
	struct unwind_frame *frame = step->frame;

	(*process)->walk.start = *frame;
	(*process)->cache.sampled_at = step->record->time;
	TRY(jit_call(runtime, process, (*process)->ops->walk));
	if (!*process) {
		step->unwound->cut = CUT_UNVERIFIED;
		*result = STEP_LOST;
		return NULL;
	}
	if ((*process)->memory.is_denied) {
		instance->is_unreadable = true;
		return runtime_note_denial(runtime);
	}

	const struct jit_walk *walk = &(*process)->walk;

	if (walk->result == STEP_NO_RULE)
		return NULL;
	TRY(add_frames(walk, step));
	*result = step->unwound->cut ? STEP_LOST : walk->result;
	frame->missed = walk->missed;
	if (*result != STEP_CALLER)
		return NULL;
	frame->known = 0;
	frame->exact = false;
	frame_set(frame, RIP, walk->caller.pc);
	frame_set(frame, RSP, walk->caller.sp);
	frame_set(frame, RBP, walk->caller.fp);
	return NULL;
}

static void show_stepped(struct runtime_chain *chain, const struct stepped_frame *step,
			 const struct frame_key *native)
{
	const struct stepped_frames *stepped = chain->stepped;
	bool is_unverified = step->showing == SHOW_AS_UNVERIFIED;
	bool is_jit = binary_is_jit(native->binary);

	/* Code in a file has a name of its own, and a perf map may have one for the rest. */
	if (step->showing == SHOW_AS_NATIVE || (is_unverified && (!is_jit || native->version))) {
		runtime_chain_show(chain, *native);
		return;
	}
	if (is_jit)
		binary_spare_advice(native->binary);
	if (is_unverified)
		runtime_chain_show(chain, script_frame(stepped->unverified, 0));
	for (uint32_t i = step == stepped->frames ? 0 : step[-1].shown_end; i < step->shown_end;
	     i++)
		runtime_chain_show(chain, stepped->shown[i]);
}

void jit_amend(UNUSED struct runtime_instance *instance, struct runtime_chain *chain)
{
	const struct stepped_frames *stepped = chain->stepped;
	uint32_t first_user = chain->count - chain->user_count, next = 0;

	if (!stepped || !stepped->count)
		return;
	for (uint32_t at = 0; at < chain->count; at++) {
		if (next < stepped->count && at == first_user + stepped->frames[next].position)
			show_stepped(chain, &stepped->frames[next++], &chain->frames[at]);
		else
			runtime_chain_show(chain, chain->frames[at]);
	}
	/* A chain of nothing but the runtime's own glue is shown as it is. */
	if (chain->cut && chain->shown_count)
		runtime_chain_show(chain, broken_frame(chain->cut));
}
