#include "machine/scripts.h"

#include <elf.h>

static void free_script(struct machine *machine, struct script_function *script)
{
	machine->bytes -= sizeof(*script);
	if (script->binary)
		binary_release(script->binary);
	string_release(script->function.name);
	string_release(script->path);
	free(script);
}

static struct error *describe(struct machine *machine, struct script_function *script,
			      const char *path, const char *name)
{
	struct binary_identity identity = { .kind = BINARY_SCRIPT, .path = path };

	TRY(binaries_get(machine->binaries, &identity, &script->binary));
	TRY(string_intern(machine->strings, path, &script->path));
	return string_intern(machine->strings, name, &script->function.name);
}

static uint64_t place_of(const char *path, uint32_t first_line, uint32_t digest)
{
	return hash_mix(hash_bytes(path, strlen(path)), pair_key(digest, first_line));
}

uint64_t script_key(const char *path, const char *name, uint32_t first_line, uint32_t digest)
{
	return hash_mix(place_of(path, first_line, digest), hash_bytes(name, strlen(name)));
}

struct error *machine_get_script(struct machine *machine, const char *path, const char *name,
				 uint32_t first_line, uint32_t digest,
				 struct script_function **result)
{
	uint64_t key = script_key(path, name, first_line, digest);
	struct script_function *script;

	*result = map_get_pointer(&machine->scripts, key);
	if (*result)
		return NULL;
	TRY_ALLOC(script = malloc(sizeof(*script)));
	/* The start and the ordinal keep apart the functions of one name in files of one name. */
	*script = (struct script_function){
		.function = { .start = key >> 8 & ~(uint64_t)SCRIPT_LINE_MASK,
			      .size = SCRIPT_LINE_MASK + 1,
			      .ordinal = place_of(path, first_line, digest) >> 48,
			      .binding = STB_GLOBAL,
			      .kind = FUNCTION_NAMED },
		.serial = ++machine->last_serial,
		.first_line = first_line,
		.digest = digest,
	};
	machine->bytes += sizeof(*script);

	struct error *error = describe(machine, script, path, name);

	if (!error)
		error = map_set_pointer(&machine->scripts, key, script);
	if (error)
		free_script(machine, script);
	else
		*result = script;
	return error;
}

void machine_sweep_scripts(struct machine *machine)
{
	struct map *scripts = &machine->scripts;

	/* A removal can move a later entry into the slot, which is then looked at again. */
	for (size_t at = 0; at < scripts->capacity;) {
		struct script_function *script = map_slot_pointer(&scripts->slots[at]);

		if (!script || script->references) {
			at++;
			continue;
		}
		map_remove(scripts, scripts->slots[at].key);
		free_script(machine, script);
	}
}
