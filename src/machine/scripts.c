#include "machine/scripts.h"

#include <elf.h>

static struct error *describe(struct machine *machine, struct mapping *mapping, const char *path,
			      const char *name)
{
	struct binary_identity identity = { .kind = BINARY_SCRIPT, .path = path };

	TRY(binaries_get(machine->binaries, &identity, &mapping->binary));
	TRY(string_intern(machine->strings, path, &mapping->script->path));
	return string_intern(machine->strings, name, &mapping->script->function.name);
}

struct error *machine_get_script(struct machine *machine, const char *path, const char *name,
				 uint32_t first_line, struct mapping **result)
{
	uint64_t place = hash_mix(hash_bytes(path, strlen(path)), first_line);
	uint64_t key = hash_mix(place, hash_bytes(name, strlen(name)));
	struct mapping *known = map_get_pointer(&machine->scripts, key);

	if (known) {
		*result = mapping_hold(known);
		return NULL;
	}

	AUTO_FREE struct script_function *script = malloc(sizeof(*script));
	struct mapping *mapping = script ? malloc(sizeof(*mapping)) : NULL;
	uint64_t start = key >> 8 & ~(uint64_t)SCRIPT_LINE_MASK;

	TRY_ALLOC(mapping);
	/* The ordinal keeps apart the functions of one name in files of one name. */
	*script = (struct script_function){ .function = { NULL, start, SCRIPT_LINE_MASK + 1,
							  place >> 48, STB_GLOBAL, FUNCTION_NAMED },
					    .first_line = first_line };
	*mapping = (struct mapping){ .end = SCRIPT_LINE_MASK + 1,
				     .offset = start,
				     .serial = ++machine->last_serial,
				     .account = &machine->bytes,
				     .references = 1,
				     .script = TAKE(script) };
	machine->bytes += sizeof(*mapping) + sizeof(*mapping->script);

	struct error *error = describe(machine, mapping, path, name);

	if (!error)
		error = map_set_pointer(&machine->scripts, key, mapping);
	if (error)
		mapping_release(mapping);
	else
		*result = mapping_hold(mapping);
	return error;
}

void machine_sweep_scripts(struct machine *machine)
{
	AUTO_VECTOR VECTOR(uint64_t) unused = {};

	map_for_each(slot, &machine->scripts)
		if (((struct mapping *)map_slot_pointer(slot))->references == 1 &&
		    failed(vector_push(&unused, slot->key)))
			break;
	vector_for_each(key, &unused) {
		mapping_release(map_get_pointer(&machine->scripts, *key));
		map_remove(&machine->scripts, *key);
	}
}
