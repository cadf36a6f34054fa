/* From a place in a binary to its function. A function is made when it is first asked for. */
#include <elf.h>
#include <inttypes.h>

#include "symbols/registry.h"

#define PENDING_NAME "[loading symbols]"
#define DOUBT_MARK " (?)"

struct place_info place_unknown(enum symbol_status status)
{
	return (struct place_info){ .source = FROM_STATUS,
				    .number = status,
				    .function.kind = FUNCTION_UNKNOWN,
				    .name = symbol_status_name(status) };
}

struct place_info place_pending(void)
{
	return (struct place_info){ .source = FROM_PENDING,
				    .function.kind = FUNCTION_PENDING,
				    .name = PENDING_NAME };
}

struct place_info place_in_code_map(const struct code_map *map, enum function_source source,
				    uint32_t version)
{
	const struct code_entry *entry = code_map_entry(map, version);

	if (!entry)
		return place_unknown(SYMBOLS_NOT_IN_MAP);
	return (struct place_info){
		.source = source,
		.number = version,
		.function = { NULL, entry->start, entry->size, entry->ordinal, entry->binding,
			      entry->kind },
		.name = code_map_name(map, entry),
		.is_doubtful = version_is_doubtful(version),
	};
}

static struct place_info from_table(const struct symbol_table *table, uint64_t offset)
{
	const struct symbol *symbol = symbol_table_find(table, offset);

	if (offset >= UINT32_MAX)
		return place_unknown(SYMBOLS_NO_SYMBOLS);
	if (!symbol)
		return (struct place_info){
			.source = FROM_PLACE,
			.number = offset,
			.function = { .start = offset, .size = 1, .kind = FUNCTION_UNNAMED },
		};
	return (struct place_info){
		.source = FROM_SYMBOL,
		.number = symbol->start,
		.function = { NULL, symbol->start, symbol->size, symbol_ordinal(table, symbol),
			      symbol->binding, symbol->name ? FUNCTION_NAMED : FUNCTION_UNNAMED },
		.name = symbol->name ? symbol_name(table, symbol) : NULL,
		.folded = symbol_folded_count(table, symbol),
	};
}

static struct place_info from_binary(struct binary_state *state, uint64_t offset)
{
	if (!state->symbols && !binary_is_unanswered(state))
		binary_start_loading(state);
	if (binary_is_unanswered(state))
		return place_unknown(SYMBOLS_NO_ANSWER);
	if (state->symbols)
		return state->symbols->status ? place_unknown(state->symbols->status)
					      : from_table(&state->symbols->table, offset);
	if (state->load != LOAD_READING)
		return place_unknown(state->load == LOAD_FAILED ? SYMBOLS_UNREADABLE
								: SYMBOLS_NO_SYMBOLS);
	return place_pending();
}

struct place_info place_or_saved_unknown(const struct binary_state *state, struct place_info info)
{
	if (!state->saved_unknown || info.function.kind != FUNCTION_UNKNOWN)
		return info;
	return (struct place_info){ .source = FROM_SAVED_UNKNOWN,
				    .function.kind = FUNCTION_UNKNOWN,
				    .name = state->saved_unknown };
}

static struct place_info place_at(struct binary_state *state, uint64_t offset)
{
	uint32_t version = code_map_innermost(&state->saved, offset);
	struct place_info saved = place_in_code_map(&state->saved, FROM_SAVED, version);

	if (saved.function.kind == FUNCTION_NAMED)
		return saved;
	/* Without a build-id, nothing shows that the file was overwritten during the recording. */
	if (!state->binary.identity.build_id.size && (version || state->saved_unknown))
		return version ? saved : place_or_saved_unknown(state, saved);

	struct place_info real = from_binary(state, offset);

	if (version && real.function.kind != FUNCTION_NAMED &&
	    real.function.kind != FUNCTION_PENDING)
		return saved;
	return place_or_saved_unknown(state, real);
}

/* A signal handler returns to the first byte of a trampoline that nothing has called. */
static struct place_info place_of_return(struct binary_state *state, uint64_t offset)
{
	struct place_info call = place_at(state, offset - 1);
	const struct function *caller = &call.function;
	bool ends_in_call = caller->size > 1 && caller->start + caller->size == offset;

	if (caller->kind == FUNCTION_NAMED || caller->kind == FUNCTION_PENDING || ends_in_call)
		return call;

	struct place_info after = place_at(state, offset);

	return after.function.kind == FUNCTION_NAMED && after.function.start == offset ? after
										       : call;
}

struct error *table_look_up(struct binary_state *state, uint64_t offset, UNUSED uint32_t version,
			    bool is_return, struct place_info *info)
{
	*info = is_return ? place_of_return(state, offset) : place_at(state, offset);
	return NULL;
}

static const char *next_name(const char *name)
{
	return name + strlen(name) + 1;
}

/* Nothing tells which of the folded functions was called, so the name must not pick one. */
static void add_folded_names(struct buffer *text, const struct place_info *info)
{
	AUTO_FREE char *demangled = demangle(next_name(info->name));

	buffer_printf(text, FOLDED_MARK "%s", demangled ?: next_name(info->name));
	if (info->folded > 1)
		buffer_printf(text, " or %u more", info->folded - 1);
	buffer_puts(text, "]");
}

struct error *binary_folded_names(const struct binary *binary, const struct function *function,
				  text_vector *names)
{
	const struct symbols *symbols = state_of(binary)->symbols;

	if (!symbols)
		return NULL;

	struct place_info info = from_table(&symbols->table, function->start);

	for (uint32_t i = 0; info.folded && i <= info.folded; i++) {
		AUTO_FREE char *demangled = demangle(info.name);

		TRY(text_vector_note(names, "%s", demangled ?: info.name));
		info.name = next_name(info.name);
	}
	return NULL;
}

static struct error *make_name(const struct binary_state *state, const struct place_info *info,
			       struct string **name)
{
	AUTO_FREE char *demangled = info->name ? demangle(info->name) : NULL;
	AUTO_BUFFER struct buffer text = {};

	if (info->name)
		buffer_puts(&text, demangled ?: info->name);
	else
		buffer_printf(&text, "%s+0x%" PRIx64, state->binary.name->text,
			      symbol_table_address(&state->symbols->table, info->function.start));
	if (info->folded)
		add_folded_names(&text, info);
	if (info->is_doubtful)
		buffer_puts(&text, DOUBT_MARK);
	TRY(buffer_check(&text));
	return string_intern_bytes(state->registry->config.strings, text.data, text.size, name);
}

static uint64_t function_key(enum function_source source, uint64_t number)
{
	return number << 8 | source;
}

static struct error *function_for(struct binary_state *state, const struct place_info *info,
				  const struct function **function)
{
	uint64_t key = function_key(info->source, info->number);

	if ((*function = map_get_pointer(&state->function_by_key, key)))
		return NULL;

	AUTO_FREE struct owned_function *owned = malloc(sizeof(*owned));
	AUTO(string_drop) struct string *name = NULL;

	TRY_ALLOC(owned);
	TRY(make_name(state, info, &name));
	TRY(map_set_pointer(&state->function_by_key, key, &owned->function));
	*owned = (struct owned_function){ info->function, state->functions,
					  info->source == FROM_JIT ? info->number : 0 };
	if (info->function.kind == FUNCTION_UNKNOWN && !state->needs_no_names)
		state->registry->statuses_shown |= 1u << symbol_status_named(info->name);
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
	struct place_info info;

	assert_owner(state->registry->owner);
	TRY(state->ops->look_up(state, offset, version, is_return && offset, &info));
	return function_for(state, &info, function);
}

void binary_prefetch_function(const struct binary *binary, uint64_t offset)
{
	const struct binary_state *state = state_of(binary);

	if (!state->symbols || !state->function_by_key.count)
		return;

	const struct symbol *symbol = symbol_table_find(&state->symbols->table, offset);

	if (symbol)
		map_prefetch(&state->function_by_key, function_key(FROM_SYMBOL, symbol->start));
}

struct error *binary_version_at(struct binary *binary, uint64_t offset, uint64_t time,
				uint32_t *version)
{
	struct binary_state *state = state_of(binary);

	*version = 0;
	return state->ops->version_at ? state->ops->version_at(state, offset, time, version) : NULL;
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
				    .ordinal = name->ordinal,
				    .binding = name->binding,
				    .kind = name->kind };

	if (name->kind > FUNCTION_UNKNOWN)
		return NULL;
	if (name->kind == FUNCTION_UNKNOWN && !state->saved_unknown)
		TRY_ALLOC(state->saved_unknown = strdup(name->name));
	if (name->kind == FUNCTION_UNKNOWN &&
	    symbol_status_named(name->name) == SYMBOLS_UNTRUSTED_MAP)
		state->saved_as_untrusted = true;
	if (name->kind == FUNCTION_UNKNOWN && !name->size)
		return NULL;
	TRY(code_map_add(&state->saved, entry, name->name, strlen(name->name)));
	state->has_saved_names |= name->kind != FUNCTION_UNKNOWN;
	binary_account(state);
	return NULL;
}
