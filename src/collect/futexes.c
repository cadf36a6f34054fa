#include "collect/futexes.h"

#include "base/linux_abi.h"
#include "record/resource.h"
#include "symbols/elf/variables.h"

#define MAX_BINARIES 4096
/* Each search reads a symbol table. Further locks of a binary go by their addresses. */
#define MAX_SEARCHES 256
/* No lock or condition is larger, so which of its words is the futex is of no interest. */
#define LARGEST_LOCK 64

struct known_binary {
	VECTOR(struct variable) variables;
	uint64_t end_of_data;
	bool is_inspected, is_go;
};

void futex_names_deinit(struct futex_names *names)
{
	map_for_each(slot, &names->binaries) {
		struct known_binary *known = map_slot_pointer(slot);

		vector_free(&known->variables);
		free(known);
	}
	map_deinit(&names->binaries);
}

static struct error *search(struct known_binary *known, const struct thread *thread,
			    const struct mapping *mapping, uint64_t offset)
{
	struct mapped_by where =
		process_mapped_by(thread->process, thread->tid, mapping->start, mapping->end);
	struct variable_search search = { .offset = offset };

	if (!binary_inspect(mapping->binary, &where, find_variable, &search, sizeof(search)))
		return NULL;
	known->is_inspected = true;
	known->is_go = search.is_go;
	known->end_of_data = search.end_of_data;
	return offset < search.end_of_data ? vector_push(&known->variables, search.found) : NULL;
}

/* Gives NULL unless @code is of a file. */
static struct error *find_binary(struct futex_names *names, const struct thread *thread,
				 const struct vma *code, struct known_binary **result)
{
	AUTO_FREE struct known_binary *new = NULL;

	*result = NULL;
	if (!code || code->mapping->binary->identity.kind != BINARY_FILE)
		return NULL;
	*result = map_get_pointer(&names->binaries, code->mapping->binary->serial);
	if (!*result) {
		if (names->binaries.count == MAX_BINARIES)
			futex_names_deinit(names);
		TRY_ALLOC(new = calloc(1, sizeof(*new)));
		TRY(map_set_pointer(&names->binaries, code->mapping->binary->serial, new));
		*result = TAKE(new);
	}
	return (*result)->is_inspected ? NULL : search(*result, thread, code->mapping, UINT64_MAX);
}

static const struct variable *variable_at(const struct known_binary *known, uint64_t offset)
{
	vector_for_each(variable, &known->variables)
		if (offset >= variable->start && offset < variable->end)
			return variable;
	return NULL;
}

/*
 * Only mappings of code are known, and a binary's data follows its code. Where that comes first in
 * the file, its mapping is announced with the size of the whole binary.
 */
static struct error *name_futex(struct futex_names *names, const struct thread *thread,
				uint64_t address, struct buffer *resource)
{
	const struct space *space = &thread->process->space;
	struct vma around = space_vma_or_hole(space, address);
	const struct vma *code = space_find(space, around.mapping ? address : around.start - 1);
	uint64_t offset = code ? mapping_offset_of(code->mapping, address) : 0;
	const struct variable *variable = NULL;
	struct known_binary *known;

	TRY(find_binary(names, thread, code, &known));
	if (known && offset < known->end_of_data) {
		if (!variable_at(known, offset) && known->variables.count < MAX_SEARCHES)
			TRY(search(known, thread, code->mapping, offset));
		variable = variable_at(known, offset);
	}
	if (!variable)
		name_lock(resource, address, "", 0);
	else
		name_lock(resource, address, variable->name,
			  variable->end - variable->start > LARGEST_LOCK ? offset - variable->start
									 : 0);
	return NULL;
}

struct error *describe_futex(struct futex_names *names, const struct thread *thread,
			     const struct blocking_call *call, struct wait_facts *facts,
			     struct buffer *resource)
{
	struct known_binary *caller = NULL;

	if (!facts->futex)
		return NULL;
	/* Go makes its own system calls. A goroutine that waits gives its thread to another. */
	if (facts->is_for_work)
		TRY(find_binary(names, thread, space_find(&thread->process->space, call->pc),
				&caller));
	if (!caller || !caller->is_go ||
	    call->arguments[1] != (FUTEX_PLAIN_WAIT | FUTEX_IS_PRIVATE))
		return name_futex(names, thread, facts->futex, resource);
	facts->kind = WAIT_IDLE;
	facts->is_for_work = false;
	facts->futex = 0;
	return NULL;
}
