#include "symbols/demangle.h"

#include <ctype.h>

#include "base/hash.h"
#include "base/text.h"

#ifdef HAVE_LIBIBERTY
#include <setjmp.h>

#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

/* Back-references let a short name expand exponentially. */
#define MAX_DEMANGLED_LENGTH (16 * KIB)
#define MAX_UNLIMITED_LENGTH 16384
#define MAX_D_REFERENCES 32
#define MAX_D_LENGTH 1024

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

/* What is too long keeps its start, and a hash that tells it from others with that start. */
static bool try_demangler(demangler *run, const char *name, int options, struct demangling *state)
{
	state->text.size = 0;
	if (!setjmp(state->too_long))
		return run(name, options, collect, state);
	state->text.size = MIN(state->text.size, MAX_DEMANGLED_LENGTH);
	buffer_printf(&state->text, "...[%08x]", (uint32_t)(hash_bytes(name, strlen(name)) >> 32));
	return true;
}

static char *demangle_cxx_or_rust(const char *name, int options)
{
	/* A symbol version, or @plt, is no part of the mangling. */
	const char *suffix = strchrnul(name, '@');
	AUTO_FREE char *mangled = strndup(name, suffix - name);
	struct demangling state = {};

	/* libiberty's own limit is for small stacks. Ours holds what a name of this length needs.
	 */
	if (suffix - name <= MAX_UNLIMITED_LENGTH)
		options |= DMGL_NO_RECURSE_LIMIT;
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

/* This demangler cannot be stopped, so the back-references, which begin with Q, are counted. */
static char *demangle_d(const char *name)
{
	size_t references = 0;

	for (const char *at = name; *at; at++)
		references += *at == 'Q';
	if (references > MAX_D_REFERENCES || strlen(name) > MAX_D_LENGTH)
		return NULL;
	return dlang_demangle(name, DMGL_DLANG);
}

static char *demangle_by_libiberty(const char *name, bool is_brief)
{
	if (starts_with(name, "_D"))
		return demangle_d(name);
	if (!starts_with(name, "_Z") && !starts_with(name, "_R"))
		return NULL;
	return demangle_cxx_or_rust(name, is_brief ? DMGL_NO_OPTS
						   : DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
}
#else
static char *demangle_by_libiberty(UNUSED const char *name, UNUSED bool is_brief)
{
	return NULL;
}
#endif

static char *take_text(struct buffer *text, bool is_valid)
{
	buffer_u8(text, 0);
	if (is_valid && !text->failed)
		return text->data;
	buffer_deinit(text);
	return NULL;
}

/* camlShop__tally_271 is Shop.tally_271, and $2b in it is a plus. */
static char *demangle_ocaml(const char *name)
{
	struct buffer text = {};

	for (const char *at = name + strlen("caml"); *at; at++) {
		if (starts_with(at, "__")) {
			buffer_u8(&text, '.');
			at++;
		} else if (*at == '$' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
			buffer_u8(&text, strtoul((char[]){ at[1], at[2], '\0' }, NULL, 16) ?: '?');
			at += 2;
		} else {
			buffer_u8(&text, *at);
		}
	}
	return take_text(&text, true);
}

static bool add_java_type(struct buffer *text, const char **at)
{
	static const char *const primitives[] = {
		['B'] = "byte", ['C'] = "char",	 ['D'] = "double", ['F'] = "float",  ['I'] = "int",
		['J'] = "long", ['S'] = "short", ['V'] = "void",   ['Z'] = "boolean"
	};
	size_t dimensions = strspn(*at, "[");
	uint8_t letter = (*at)[dimensions];
	const char *start = *at + dimensions + 1, *end = letter == 'L' ? strchr(start, ';') : NULL;

	if (end) {
		for (const char *part = start; part < end; part++)
			buffer_u8(text, *part == '/' ? '.' : *part);
		*at = end + 1;
	} else if (letter < ARRAY_SIZE(primitives) && primitives[letter]) {
		buffer_puts(text, primitives[letter]);
		*at = start;
	} else {
		return false;
	}
	while (dimensions--)
		buffer_puts(text, "[]");
	return true;
}

/* As perf's JVMTI agent has them: Ljava/lang/String;indexOf(II)I. */
static char *demangle_java(const char *name)
{
	const char *parameters = strchr(name, '('), *at = name;
	struct buffer text = {};
	bool is_valid = parameters && add_java_type(&text, &at) && at < parameters;

	if (!is_valid)
		return take_text(&text, false);
	buffer_printf(&text, ".%.*s(", (int)(parameters - at), at);
	for (at = parameters + 1; is_valid && *at != ')';) {
		buffer_puts(&text, at > parameters + 1 ? ", " : "");
		is_valid = add_java_type(&text, &at);
	}
	buffer_u8(&text, ')');
	return take_text(&text, is_valid);
}

char *demangle(const char *name)
{
	if (starts_with(name, "caml") && isupper((uint8_t)name[strlen("caml")]))
		return demangle_ocaml(name);
	/* V8 begins the names of its functions with LazyCompile, and a space follows. */
	if (*name == 'L' && !strchr(name, ' '))
		return demangle_java(name);
	return demangle_by_libiberty(name, false);
}

char *demangle_briefly(const char *name)
{
	return demangle_by_libiberty(name, true);
}
