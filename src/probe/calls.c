/* Finds the functions whose calls a user wants timed. */
#include <inttypes.h>
#include <stdio.h>

#include "probe/go.h"
#include "probe/names.h"
#include "probe/sites.h"
#include "probe/walk.h"
#include "symbols/demangle.h"

struct search {
	const struct probe_image *image;
	struct wanted_name wanted;
	VECTOR(struct function_symbol) found;
	bool has_part;
};

static void search_deinit(struct search *search)
{
	wanted_name_deinit(&search->wanted);
	vector_free(&search->found);
}

/* These return twice, or on another stack, or are entered without a call. */
static bool has_odd_control(const char *symbol)
{
	char name[32];

	text_copy(name, sizeof(name), symbol + strspn(symbol, "_"));
	name[strcspn(name, "@")] = '\0';
	return is_among(name, WORDS("setjmp", "sigsetjmp", "longjmp", "siglongjmp", "longjmp_chk",
				    "libc_siglongjmp", "vfork", "libc_vfork", "clone", "clone3",
				    "getcontext", "setcontext", "swapcontext", "start_context",
				    "sigreturn", "restore_rt", "kernel_rt_sigreturn",
				    "jump_fcontext", "ontop_fcontext", "morestack")) ||
	       starts_with(symbol, "_dl_runtime_resolve") || !strcmp(symbol, "_start");
}

static bool is_mangled(const char *symbol)
{
	return starts_with(symbol, "_Z") || starts_with(symbol, "_R");
}

/* In C, two names at one address may as well be aliases, so only mangled names prove folding. */
static struct error *check_not_folded(const struct symbol_table *table, const struct symbol *symbol)
{
	const char *name = symbol_name(table, symbol);

	if (!symbol_folded_count(table, symbol))
		return NULL;

	const char *other = name + strlen(name) + 1;

	if (!is_mangled(name) || !is_mangled(other))
		return NULL;

	AUTO_FREE char *first = demangle(name);
	AUTO_FREE char *second = demangle(other);

	return error_new("%s and %s were folded into one, so their calls cannot be told apart",
			 first ?: name, second ?: other);
}

static struct error *check_function(const struct probe_image *image,
				    struct function_symbol function)
{
	const struct symbol *symbol = symbol_table_find(&image->table, function.offset);

	if (function.is_ifunc)
		return error_new("it is an IFUNC, which only selects an implementation; "
				 "name the implementation that the profile shows");
	if (is_stub_name(function.name))
		return error_new("it is only a stub that jumps to the function");
	if (has_odd_control(function.name))
		return error_new("it is not called and does not return as other functions do");
	return symbol ? check_not_folded(&image->table, symbol) : NULL;
}

static struct error *add_function(struct probe_plan *plan, struct probe_image *image,
				  struct function_symbol function)
{
	const char *name = probe_image_name_at(image, function.offset);
	char address[sizeof("0x") + 16];

	snprintf(address, sizeof(address), "0x%" PRIx64,
		 symbol_table_address(&image->table, function.offset));

	AUTO_FREE char *demangled = demangle(name);
	const char *shown = demangled ?: *name ? name : address;
	struct error *error = check_function(image, function);

	if (!error)
		error = plan_add_function(plan, image, function.offset, shown, NO_ALLOCATOR_CALL);
	return error_wrap(error, "cannot time %s", function.is_ifunc ? function.name : shown);
}

static struct error *note_match(void *context, const struct function_symbol *symbol)
{
	struct search *search = context;
	bool matches;

	TRY(wanted_name_match(&search->wanted, symbol->name, &matches));
	if (!matches)
		return NULL;
	if (!is_part_name(symbol->name))
		return vector_push(&search->found, *symbol);
	/* Go has no parts, but it may have a function that is named "cold". */
	if (!go_has_function(search->image, symbol->offset))
		search->has_part = true;
	else if (!strcmp(symbol->name, search->wanted.text))
		return vector_push(&search->found, *symbol);
	return NULL;
}

struct error *plan_calls_by_name(struct probe_plan *plan, struct plan_files files, const char *name)
{
	AUTO(probe_image_close) struct probe_image image = {};
	AUTO(search_deinit) struct search search = { .image = &image };
	AUTO(probe_plan_deinit) struct probe_plan draft = {};
	bool has_written_function = false;

	if (!*name)
		return NULL;
	TRY(probe_image_open(&image, files));
	TRY(probe_image_read_functions(&image));
	TRY(wanted_name_init(&search.wanted, name));
	TRY(probe_image_visit(&image, note_match, &search));
	if (!search.found.count && search.has_part)
		return error_new("cannot time %s: it was inlined, and only a part of it "
				 "is left as a function",
				 name);
	vector_for_each(function, &search.found)
		has_written_function |= !go_is_wrapper(&image, function->offset);
	TRY(plan_copy(&draft, plan));
	/* A wrapper has the name of the function that it calls, so a call would count twice. */
	vector_for_each(function, &search.found)
		if (!has_written_function || !go_is_wrapper(&image, function->offset))
			TRY(add_function(&draft, &image, *function));
	plan_replace(plan, &draft);
	return NULL;
}

static struct error *note_namesake(void *context, const struct function_symbol *symbol)
{
	struct search *search = context;

	if (strcmp(symbol->name, search->wanted.text) != 0)
		return NULL;
	vector_for_each(known, &search->found)
		if (known->offset == symbol->offset)
			return NULL;
	if (search->found.count == MAX_PROBED_FUNCTIONS)
		return NULL;
	return vector_push(&search->found, *symbol);
}

static struct error *leads_into(struct probe_image *image, uint64_t start,
				const struct symbol *part, bool *leads)
{
	AUTO(walk_deinit) struct walk walk = {};

	TRY(walk_function(&walk, image, start));
	*leads = false;
	map_for_each(target, &walk.targets)
		*leads |= target->key - part->start < part->size;
	return NULL;
}

/* Static functions can share a name, and then the owner is the one that jumps to the part. */
static struct error *add_owner(struct probe_plan *plan, struct probe_image *image,
			       const struct symbol *cold)
{
	const char *name = symbol_name(&image->table, cold);
	AUTO_FREE char *owner = strndup(name, cold_suffix(name) - name);
	AUTO(search_deinit) struct search search = { .wanted.text = owner };

	TRY_ALLOC(owner);
	TRY(probe_image_visit(image, note_namesake, &search));
	vector_for_each(function, &search.found) {
		bool is_owner = search.found.count == 1;

		if (!is_owner)
			TRY(leads_into(image, function->offset, cold, &is_owner));
		if (is_owner)
			return add_function(plan, image, *function);
	}
	return error_new("cannot time %s: the function that it is a part of was not found", name);
}

struct error *plan_calls_at(struct probe_plan *plan, struct plan_files files, uint64_t offset)
{
	AUTO(probe_image_close) struct probe_image image = {};

	TRY(probe_image_open(&image, files));
	TRY(code_check_machine(&image.code));
	TRY(probe_image_read_functions(&image));

	const struct symbol *symbol = symbol_table_find(&image.table, offset);

	if (!symbol)
		return error_new("cannot time the code at offset 0x%" PRIx64
				 ": no symbol or unwind table says where its function begins",
				 offset);

	struct function_symbol function = { .name = symbol_name(&image.table, symbol),
					    .offset = symbol->start };

	if (cold_suffix(function.name) && !go_has_function(&image, offset))
		return add_owner(plan, &image, symbol);
	return add_function(plan, &image, function);
}
