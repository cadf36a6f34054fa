#include "symbols/demangle.h"

#include "base/text.h"

#ifdef HAVE_LIBIBERTY
#include <setjmp.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* Back-references let a short name expand exponentially. */
#define MAX_DEMANGLED_LENGTH (16 * KIB)

struct demangling {
	struct buffer text;
	jmp_buf too_long;
};

typedef int demangler(const char *name, int options, demangle_callbackref emit, void *context);

static void collect(const char *piece, size_t length, void *context)
{
	struct demangling *demangling = context;

	buffer_add(&demangling->text, piece, length);
	/* The callback interface keeps its state on the stack, and has no other way to stop. */
	if (demangling->text.size > MAX_DEMANGLED_LENGTH || demangling->text.failed)
		longjmp(demangling->too_long, 1);
}

static bool try_demangler(demangler *run, const char *name, int options, struct demangling *state)
{
	state->text.size = 0;
	if (setjmp(state->too_long))
		return false;
	return run(name, options, collect, state);
}

static char *demangle_with(const char *name, int options)
{
	if (!starts_with(name, "_Z") && !starts_with(name, "_R"))
		return NULL;

	/* A symbol version, or @plt, is no part of the mangling. */
	const char *suffix = strchrnul(name, '@');
	AUTO_FREE char *mangled = strndup(name, suffix - name);
	struct demangling state = {};

	/* Rust's legacy names are valid C++ names too, so Rust goes first. */
	if (mangled && (try_demangler(rust_demangle_callback, mangled, 0, &state) ||
			try_demangler(cplus_demangle_v3_callback, mangled, options, &state))) {
		buffer_string(&state.text, suffix);
		if (!state.text.failed)
			return state.text.data;
	}
	buffer_deinit(&state.text);
	return NULL;
}

char *demangle(const char *name)
{
	return demangle_with(name, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
}

char *demangle_briefly(const char *name)
{
	return demangle_with(name, DMGL_NO_OPTS);
}
#else
char *demangle(const char *name)
{
	(void)name;
	return NULL;
}

char *demangle_briefly(const char *name)
{
	return demangle(name);
}
#endif
