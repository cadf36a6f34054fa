#include "why/own_functions.h"

struct own_function {
	const char *name; /* It is NULL until it is known. */
	bool has_script;
};

void own_functions_deinit(struct own_functions *known)
{
	vector_free(&known->of_stack);
	vector_free(&known->unknown);
}

static struct own_function below(struct own_function caller, struct known_frame frame)
{
	if (frame.is_script && !caller.has_script)
		caller = (struct own_function){ .name = "", .has_script = true };
	if (is_own_function(frame, caller.has_script))
		caller.name = frame.name;
	return caller;
}

struct error *own_function_of(struct own_functions *known, struct analysis *analysis,
			      const struct stacks *stacks, uint32_t stack, const char **name)
{
	struct own_function own = { .name = "" };
	struct known_frame frame;

	if (TAKE_OR(known->stacks, stacks) != stacks)
		vector_free(&known->of_stack);
	for (; stack; stack = stack_caller(stacks, stack)) {
		TRY(vector_fill(&known->of_stack, (size_t)stack + 1));
		if (known->of_stack.items[stack].name) {
			own = known->of_stack.items[stack];
			break;
		}
		TRY(vector_push(&known->unknown, stack));
	}
	while (known->unknown.count) {
		stack = known->unknown.items[--known->unknown.count];
		TRY(analysis_frame(analysis, stacks, stack, &frame));
		known->of_stack.items[stack] = own = below(own, frame);
	}
	*name = own.name;
	return NULL;
}
