/*
 * The functions that runtimes interpret or compile, known by their source and not by an address.
 * All processes share them. A frame in one has its line in place of an offset.
 */
#pragma once

#include "machine/machine.h"

/* All but the last two fields is fixed, so any thread may read a function that is held for it. */
struct script_function {
	struct function function;
	struct binary *binary; /* It stands for the source file. */
	struct string *path;
	uint64_t serial;
	uint32_t first_line;
	uint32_t digest; /* It tells apart the versions of the source that share all the rest. */
	uint32_t references;
	int32_t last_pid; /* This process has run it last, so its files have the source. */
};

/* The machine has its functions under these keys. */
uint64_t script_key(const char *path, const char *name, uint32_t first_line, uint32_t digest);
/* Finds or adds the function. It lasts until a sweep finds it without a holder. */
MUST_CHECK struct error *machine_get_script(struct machine *machine, const char *path,
					    const char *name, uint32_t first_line, uint32_t digest,
					    struct script_function **script);
void machine_sweep_scripts(struct machine *machine);

static inline struct script_function *script_hold(struct script_function *script)
{
	script->references++;
	return script;
}

static inline void script_release(struct script_function *script)
{
	assert(script->references);
	script->references--;
}
