#include "query/own_code.h"

#include "base/text.h"
#include "runtime/language.h"

static enum code_origin origin_of_script(const char *path, const char *name)
{
	/* A package's command is a few lines there that only call into it. */
	static const char *const commands[] = { "/usr/bin/", "/usr/local/bin/", NULL };

	if (languages_list(LIBRARY_PATHS, path) || languages_list(LIBRARY_FUNCTIONS, name) ||
	    starts_with_any(path, commands))
		return CODE_OF_LIBRARY;
	if (languages_list(SYSTEM_PATHS, path) || languages_list(SYSTEM_FUNCTIONS, name))
		return CODE_OF_SYSTEM;
	return CODE_OF_PROGRAM;
}

static enum code_origin origin_of_binary(const struct binary *binary)
{
	static const char *const runtimes[] = {
		"libc.",     "libc-",	    "libm.",	   "libpthread", "ld-",	     "libstdc++",
		"libc++",    "libgcc_s",    "libgomp",	   "libjvm.",	 "libjava.", "libjli.",
		"libpython", "libjemalloc", "libtcmalloc", NULL
	};
	static const char *const folders[] = { "/lib/", "/lib64/", "-packages/", NULL };

	if (binary_is_jit(binary))
		return CODE_OF_PROGRAM;
	if (binary->identity.kind != BINARY_FILE || starts_with_any(binary->name->text, runtimes))
		return CODE_OF_SYSTEM;

	bool is_shared = ends_with(binary->name->text, ".so") || strstr(binary->name->text, ".so.");

	return is_shared && contains_any(binary->identity.path, folders) ? CODE_OF_LIBRARY
									 : CODE_OF_PROGRAM;
}

/* Go, Rust and C++ link their standard libraries into the program, and a JIT mixes all code. */
static bool is_standard_function(const char *name)
{
	static const char *const prefixes[] = {
		"__",	     "std::",	     "core::",	 "alloc::",   "<std::",
		"<core::",   "<alloc::",     "tokio::",	 "node::",    "v8::",
		"uv_",	     "runtime.",     "runtime/", "internal/", "syscall.",
		"sync.",     "sync/",	     "os.",	 "io.",	      "bufio.",
		"net.",	     "net/",	     "time.",	 "fmt.",      "reflect.",
		"strings.",  "bytes.",	     "strconv.", "sort.",     "slices.",
		"regexp.",   "math.",	     "math/",	 "crypto/",   "encoding/",
		"compress/", "database/sql", "hash/",	 "java.",     "javax.",
		"jdk.",	     "sun.",	     NULL
	};
	/* PostgreSQL waits for everything through these, so only their callers tell what for. */
	static const char *const of_postgresql[] = { "WaitEventSetWait", "WaitLatch",
						     "ProcSleep",	 "WaitOnLock",
						     "LockAcquire",	 "LWLockAcquire",
						     "PGSemaphoreLock",	 NULL };
	/* Go's assembly has a few functions without a package. */
	static const char *const names[] = { "_start",	  "Interpreter", "aeshashbody",
					     "cmpbody",	  "countbody",	 "gcWriteBarrier",
					     "gogo",	  "indexbody",	 "indexbytebody",
					     "memeqbody", NULL };

	return is_among(name, names) || starts_with_any(name, prefixes) ||
	       starts_with_any(name, of_postgresql) || ends_with(name, "@plt");
}

struct error *frame_origin(struct frame *frame, struct frame_origin *result)
{
	const struct function *function;

	*result = (struct frame_origin){ .origin = CODE_OF_SYSTEM, .name = "" };
	if (frame->key.kind == FRAME_NOTE)
		result->origin = CODE_OF_PROGRAM;
	if (!frame_binary(&frame->key) || frame_is_kernel(&frame->key))
		return NULL;
	TRY(frame_function(frame, &function));
	result->is_pending = function && function->kind == FUNCTION_PENDING;
	if (function && function->kind == FUNCTION_NAMED)
		result->name = function->name->text;
	if (frame_is_script(&frame->key))
		result->origin = origin_of_script(frame->key.script->path->text, result->name);
	else if (!is_standard_function(result->name))
		result->origin = origin_of_binary(frame->key.binary);
	return NULL;
}

bool stack_has_script(const struct stacks *stacks, uint32_t stack)
{
	while (stack && !frame_is_script(stack_leaf(stacks, stack)))
		stack = stack_caller(stacks, stack);
	return stack;
}

struct error *fold_libraries(struct own_code *known, const struct stacks *stacks, uint32_t *stack)
{
	uint32_t whole = *stack, folded = map_get(&known->stacks, whole);
	struct frame_origin origin;

	if (folded) {
		*stack = folded;
		return NULL;
	}

	bool has_script = stack_has_script(stacks, whole);

	for (uint32_t at = whole; at; at = stack_caller(stacks, at)) {
		struct frame *frame = frame_at(stacks, stack_frame(stacks, at));

		if (has_script && !frame_is_script(&frame->key) && !frame_is_mark(&frame->key))
			continue;
		TRY(frame_origin(frame, &origin));
		known->is_pending |= origin.is_pending;
		if (origin.origin == CODE_OF_PROGRAM) {
			*stack = at;
			break;
		}
	}
	return map_set(&known->stacks, whole, *stack);
}
