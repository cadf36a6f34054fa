#include "probe/sites.h"

#include "probe/go.h"
#include "probe/walk.h"

/* A probe moves past at most this many instructions, whose time is then not counted. */
#define MAX_PASSED_INSTRUCTIONS 12

typedef VECTOR(struct probe_site) site_vector;

void probe_plan_deinit(struct probe_plan *plan)
{
	vector_for_each(function, &plan->functions)
		free(function->name);
	vector_free(&plan->functions);
	vector_free(&plan->sites);
}

static struct error *push_function(struct probe_plan *plan, struct probed_function function,
				   const char *name)
{
	TRY(vector_reserve(&plan->functions, plan->functions.count + 1));
	TRY_ALLOC(function.name = strdup(name));
	plan->functions.items[plan->functions.count++] = function;
	return NULL;
}

struct error *plan_copy(struct probe_plan *copy, const struct probe_plan *plan)
{
	vector_for_each(function, &plan->functions)
		TRY(push_function(copy, *function, function->name));
	vector_for_each(site, &plan->sites)
		TRY(vector_push(&copy->sites, *site));
	return NULL;
}

void plan_replace(struct probe_plan *plan, struct probe_plan *draft)
{
	probe_plan_deinit(plan);
	*plan = TAKE_OR(*draft, (struct probe_plan){});
}

static struct probe_site site_at(const struct operation *operation, uint8_t roles)
{
	return (struct probe_site){ .offset = operation->offset,
				    .roles = roles,
				    .is_stepped = !operation->is_emulated };
}

static uint8_t kept_until_entry(enum allocator_call call)
{
	uint8_t kept = CLOBBERS_STACK_POINTER | CLOBBERS_RETURN_ADDRESS;

	if (call != NO_ALLOCATOR_CALL)
		kept |= CLOBBERS_FIRST_ARGUMENT;
	if (call != NO_ALLOCATOR_CALL && call != LIKE_FREE)
		kept |= CLOBBERS_LATER_ARGUMENT;
	return kept;
}

/* Takes the first emulated instruction that every call passes once, or else the first safe one. */
static bool choose_entry(struct probe_image *image, const struct walk *walk,
			 const struct probed_function *function, struct probe_site *site)
{
	uint64_t first =
		function->is_go ? go_skip_stack_check(image, function->start) : function->start;
	const struct symbol *symbol = symbol_table_find(&image->table, first);
	uint8_t roles = PROBE_ENTRY;
	struct operation operation;
	bool is_found = false;
	uint64_t at = first;

	for (int i = 0; i <= MAX_PASSED_INSTRUCTIONS; i++) {
		if (map_get(&walk->targets, at))
			roles |= PROBE_IN_LOOP;
		if (!code_decode(&image->code, at, &operation))
			break;

		/* An entry on the return would make every call last no time at all. */
		bool is_better = operation.is_emulated && operation.control != CONTROL_RETURN;

		if (operation.is_safe && (!is_found || is_better)) {
			*site = site_at(&operation, roles);
			is_found = true;
		}
		if (is_better ||
		    !operation_is_passable(&operation, kept_until_entry(function->call)))
			break;
		at = operation_end(&operation);
		if (symbol_table_find(&image->table, at) != symbol)
			break;
		/* The head of a loop is a last resort, and there the arguments may have changed. */
		if (map_get(&walk->targets, at) && (is_found || function->call))
			break;
	}
	return is_found;
}

static struct error *merge_site(site_vector *sites, struct probe_site site)
{
	vector_for_each(known, sites) {
		if (known->offset != site.offset)
			continue;
		if (known->roles & site.roles & PROBE_ENTRY)
			return error_new("it shares its first instructions with another function");
		if (site.roles & PROBE_ENTRY)
			known->function = site.function;
		known->roles |= site.roles;
		return NULL;
	}
	if (sites->count >= MAX_PROBE_SITES)
		return error_new("more than %d instructions would have to be probed",
				 MAX_PROBE_SITES);
	return vector_push(sites, site);
}

/* Tells whether it jumps to the PLT. The program checks the arguments for what it leads to. */
static bool jumps_to_stub(struct probe_image *image, const struct walk *walk,
			  const struct operation *operation)
{
	uint64_t target;

	if (operation->control != CONTROL_JUMP || !code_target(&image->code, operation, &target))
		return false;

	uint64_t position = map_get(&walk->positions, target);

	return !position ||
	       walk->instructions.items[position - 1].operation.control == CONTROL_INDIRECT_JUMP;
}

static struct error *merge_returns(site_vector *sites, struct probe_image *image,
				   const struct walk *walk, struct probed_function *function)
{
	function->needs_return_sites = walk->has_unknown_exit;
	vector_for_each(walked, &walk->instructions) {
		if (function->call == LIKE_CALLOC && walked->operation.is_safe &&
		    jumps_to_stub(image, walk, &walked->operation))
			TRY(merge_site(sites, site_at(&walked->operation, PROBE_JUMP_TO_MEMSET)));
		if (walked->operation.control != CONTROL_RETURN)
			continue;
		if (walked->operation.is_safe)
			TRY(merge_site(sites, site_at(&walked->operation, PROBE_RETURN)));
		else
			function->needs_return_sites = true;
	}
	return NULL;
}

static struct error *choose_sites(site_vector *sites, struct probe_image *image,
				  struct probed_function *function, uint16_t position)
{
	AUTO(walk_deinit) struct walk walk = {};
	struct probe_site entry;

	TRY(walk_function(&walk, image, function->start));
	if (walk.has_overlap)
		return error_new("its code jumps into the middle of an instruction");
	if (walk.pops_callers_frame && !function->call &&
	    !*probe_image_name_at(image, function->start))
		return error_new("it is a part of a function whose start is not known");
	if (!choose_entry(image, &walk, function, &entry))
		return error_new("it begins with no instruction that is safe to probe");
	entry.function = position;
	TRY(merge_site(sites, entry));
	return function->call == LIKE_FREE ? NULL : merge_returns(sites, image, &walk, function);
}

struct error *plan_add_function(struct probe_plan *plan, struct probe_image *image, uint64_t start,
				const char *name, enum allocator_call call)
{
	struct probed_function function = { .start = start,
					    .call = call,
					    .is_go = go_has_function(image, start) };
	AUTO_VECTOR site_vector sites = {};

	vector_for_each(known, &plan->functions)
		if (known->start == start)
			return NULL;
	TRY(code_check_machine(&image->code));
	if (plan->functions.count >= MAX_PROBED_FUNCTIONS)
		return error_new("more than %d functions would have to be probed",
				 MAX_PROBED_FUNCTIONS);
	if (function.is_go)
		TRY(go_check_function(image, start));
	vector_for_each(site, &plan->sites)
		TRY(vector_push(&sites, *site));
	TRY(choose_sites(&sites, image, &function, (uint16_t)plan->functions.count));
	TRY(vector_reserve(&plan->sites, sites.count));
	TRY(push_function(plan, function, name));
	plan->sites.count = 0;
	vector_for_each(site, &sites)
		plan->sites.items[plan->sites.count++] = *site;
	return NULL;
}

bool plan_return_site(int fd, uint64_t offset, struct probe_site *site)
{
	AUTO(probe_code_deinit) struct probe_code code = {};
	AUTO_ELF Elf *elf = elf_version(EV_CURRENT) ? elf_reader_open(fd) : NULL;
	struct operation operation;

	if (failed(probe_code_init(&code, fd, elf)))
		return false;
	for (int i = 0; i <= MAX_PASSED_INSTRUCTIONS; i++) {
		if (!code_decode(&code, offset, &operation))
			break;
		if (operation.is_safe) {
			*site = site_at(&operation, PROBE_RETURN_SITE);
			return true;
		}
		if (!operation_is_passable(&operation, CLOBBERS_STACK_POINTER | CLOBBERS_RESULT))
			break;
		offset = operation_end(&operation);
	}
	return false;
}
