/* From a place in a binary to its function. A function is made when it is first asked for. */
#include <elf.h>
#include <inttypes.h>

#include "symbols/registry.h"

#define PENDING_NAME "[loading symbols]"
#define DOUBT_MARK " (?)"

/* What a function is made from. Together with a number, that is its key. */
enum function_source {
	FROM_SYMBOL,
	FROM_PLACE,
	FROM_SAVED,
	FROM_JIT,
	FROM_ABSENCE,
	FROM_BINARY,
	FROM_SAVED_UNKNOWN,
	FROM_PENDING,
};

/* What is known about a place, before a function is made for it. */
struct answer {
	enum function_source source;
	uint64_t number;
	struct function function; /* without its name */
	const char *name;	  /* NULL for one that goes by its address */
	bool is_doubtful;
};

static struct answer unknown(enum absence absence)
{
	return (struct answer){ .source = FROM_ABSENCE,
				.number = absence,
				.function.kind = FUNCTION_UNKNOWN,
				.name = absence_name(absence) };
}

static struct answer pending(void)
{
	return (struct answer){ .source = FROM_PENDING,
				.function.kind = FUNCTION_PENDING,
				.name = PENDING_NAME };
}

static struct answer from_code_map(const struct code_map *map, enum function_source source,
				   uint32_t version)
{
	const struct code_entry *entry = code_map_entry(map, version);

	if (!entry)
		return unknown(ABSENCE_NOT_IN_MAP);
	return (struct answer){
		.source = source,
		.number = version,
		.function = { NULL, entry->start, entry->size, entry->twin, entry->binding,
			      entry->kind },
		.name = code_map_name(map, entry),
		.is_doubtful = version_is_doubtful(version),
	};
}

static struct answer from_table(const struct symbol_table *table, uint64_t offset)
{
	const struct symbol *symbol = symbol_table_find(table, offset);

	if (offset >= UINT32_MAX)
		return unknown(ABSENCE_NO_SYMBOLS);
	if (!symbol)
		return (struct answer){
			.source = FROM_PLACE,
			.number = offset,
			.function = { .start = offset, .size = 1, .kind = FUNCTION_UNNAMED },
		};
	return (struct answer){
		.source = FROM_SYMBOL,
		.number = symbol->start,
		.function = { NULL, symbol->start, symbol->size, symbol_twin(table, symbol),
			      symbol->binding, symbol->name ? FUNCTION_NAMED : FUNCTION_UNNAMED },
		.name = symbol->name ? symbol_name(table, symbol) : NULL,
	};
}

static struct answer from_binary(struct binary_state *state, uint64_t offset)
{
	const struct binary_identity *identity = &state->binary.identity;

	if (identity->kind == BINARY_KSYMBOL)
		return (struct answer){
			.source = FROM_BINARY,
			.function = { .size = (uint32_t)identity->extent, .binding = STB_GLOBAL },
			.name = identity->path,
		};
	if (!state->symbols)
		binary_start_loading(state);
	if (state->symbols)
		return state->symbols->absence ? unknown(state->symbols->absence)
					       : from_table(&state->symbols->table, offset);
	if (!state->is_loading)
		return unknown(state->has_failed ? ABSENCE_UNREADABLE : ABSENCE_NO_SYMBOLS);
	return pending();
}

/* Why the recording's own machine had no name says more than why this one has none. */
static struct answer or_saved_unknown(const struct binary_state *state, struct answer answer)
{
	if (!state->saved_unknown || answer.function.kind != FUNCTION_UNKNOWN)
		return answer;
	return (struct answer){ .source = FROM_SAVED_UNKNOWN,
				.function.kind = FUNCTION_UNKNOWN,
				.name = state->saved_unknown };
}

static struct answer answer_at(struct binary_state *state, uint64_t offset)
{
	uint32_t version = code_map_innermost(&state->saved, offset);
	struct answer saved = from_code_map(&state->saved, FROM_SAVED, version);

	if (saved.function.kind == FUNCTION_NAMED)
		return saved;
	/* Without a build-id, nothing shows that the file was overwritten during the recording. */
	if (!state->binary.identity.build_id.size && (version || state->saved_unknown))
		return version ? saved : or_saved_unknown(state, saved);

	struct answer real = from_binary(state, offset);

	if (version && real.function.kind != FUNCTION_NAMED &&
	    real.function.kind != FUNCTION_PENDING)
		return saved;
	return or_saved_unknown(state, real);
}

/* A signal handler returns to the first byte of a trampoline that nothing has called. */
static struct answer answer_for_return(struct binary_state *state, uint64_t offset)
{
	struct answer call = answer_at(state, offset - 1);
	const struct function *caller = &call.function;
	bool ends_in_call = caller->size > 1 && caller->start + caller->size == offset;

	if (caller->kind == FUNCTION_NAMED || caller->kind == FUNCTION_PENDING || ends_in_call)
		return call;

	struct answer after = answer_at(state, offset);

	return after.function.kind == FUNCTION_NAMED && after.function.start == offset ? after
										       : call;
}

static struct error *answer_for_jit(struct binary_state *state, uint64_t offset, uint32_t version,
				    struct answer *answer)
{
	if (!version || version & VERSION_DEFERRED)
		TRY(binary_late_version(state, offset, &version));
	if (has_only_saved_names(state))
		*answer = from_code_map(&state->saved, FROM_SAVED, version);
	else if (!state->jit)
		*answer = unknown(ABSENCE_NO_PERF_MAP);
	else if (version)
		*answer = from_code_map(&state->jit->code, FROM_JIT, version);
	else if (state->jit->is_behind)
		*answer = pending();
	else
		*answer = unknown(state->jit->absence);
	*answer = or_saved_unknown(state, *answer);
	return NULL;
}

static struct error *make_name(const struct binary_state *state, const struct answer *answer,
			       struct string **name)
{
	AUTO_FREE char *demangled = answer->name ? demangle(answer->name) : NULL;
	AUTO_BUFFER struct buffer text = {};

	if (answer->name)
		buffer_puts(&text, demangled ?: answer->name);
	else
		buffer_printf(&text, "%s+0x%" PRIx64, state->binary.name->text,
			      symbol_table_address(&state->symbols->table, answer->function.start));
	if (answer->is_doubtful)
		buffer_puts(&text, DOUBT_MARK);
	TRY(buffer_check(&text));
	return string_intern_bytes(state->registry->config.strings, text.data, text.size, name);
}

static struct error *function_for(struct binary_state *state, const struct answer *answer,
				  const struct function **function)
{
	uint64_t key = answer->number << 8 | answer->source;

	if ((*function = map_get_pointer(&state->function_by_key, key)))
		return NULL;

	AUTO_FREE struct owned_function *owned = malloc(sizeof(*owned));
	AUTO(string_drop) struct string *name = NULL;

	TRY_ALLOC(owned);
	TRY(make_name(state, answer, &name));
	TRY(map_set_pointer(&state->function_by_key, key, &owned->function));
	*owned = (struct owned_function){ answer->function, state->functions,
					  answer->source == FROM_JIT ? answer->number : 0 };
	if (answer->function.kind == FUNCTION_UNKNOWN)
		state->registry->absences_shown |= 1u << absence_named(answer->name);
	owned->function.name = TAKE(name);
	*function = &owned->function;
	state->functions = TAKE(owned);
	state->function_bytes += sizeof(*owned);
	binary_account(state);
	return NULL;
}

struct error *binary_function_at(struct binary *binary, uint64_t offset, uint32_t version,
				 bool is_return, const struct function **function)
{
	struct binary_state *state = state_of(binary);
	struct answer answer;

	is_return &= offset > 0;
	if (binary->identity.kind == BINARY_JIT)
		TRY(answer_for_jit(state, offset - is_return, version, &answer));
	else
		answer = is_return ? answer_for_return(state, offset) : answer_at(state, offset);
	return function_for(state, &answer, function);
}

void binary_drop_functions(struct binary_state *state)
{
	while (state->functions) {
		struct owned_function *owned = state->functions;

		state->functions = owned->next;
		string_release(owned->function.name);
		free(owned);
	}
	map_deinit(&state->function_by_key);
	state->function_bytes = 0;
}

struct error *binary_add_saved_name(struct binary *binary, const struct saved_name *name)
{
	struct binary_state *state = state_of(binary);
	struct code_entry entry = { .start = name->start,
				    .size = name->size ?: 1,
				    .earliest = name->since,
				    .latest = name->since,
				    .twin = name->twin,
				    .binding = name->binding,
				    .kind = name->kind };

	if (name->kind > FUNCTION_UNKNOWN)
		return NULL;
	if (name->kind == FUNCTION_UNKNOWN && !state->saved_unknown)
		TRY_ALLOC(state->saved_unknown = strdup(name->name));
	if (name->kind == FUNCTION_UNKNOWN && absence_named(name->name) == ABSENCE_UNTRUSTED_MAP)
		state->saved_as_untrusted = true;
	if (name->kind == FUNCTION_UNKNOWN && !name->size)
		return NULL;
	TRY(code_map_add(&state->saved, entry, name->name, strlen(name->name)));
	state->has_saved_names |= name->kind != FUNCTION_UNKNOWN;
	binary_account(state);
	return NULL;
}
