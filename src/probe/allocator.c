/* Finds the functions of an allocator by their names. */
#include "probe/sites.h"
#include "symbols/demangle.h"
#include "symbols/elf/exports.h"

struct known_function {
	const char *name;
	enum allocator_call call;
};

/* Each may have an allocator's prefix. If there are too many, the later ones are left out. */
static const struct known_function common_functions[] = {
	{ "malloc", LIKE_MALLOC },
	{ "mallocx", LIKE_MALLOC },
	{ "free", LIKE_FREE },
	{ "cfree", LIKE_FREE },
	{ "free_sized", LIKE_FREE },
	{ "free_aligned_sized", LIKE_FREE },
	{ "dallocx", LIKE_FREE },
	{ "sdallocx", LIKE_FREE },
	{ "realloc", LIKE_REALLOC },
	{ "rallocx", LIKE_REALLOC },
	{ "calloc", LIKE_CALLOC },
	{ "reallocarray", LIKE_REALLOCARRAY },
	{ "posix_memalign", LIKE_POSIX_MEMALIGN },
	{ "aligned_alloc", LIKE_MEMALIGN },
	{ "memalign", LIKE_MEMALIGN },
	{ "valloc", LIKE_MALLOC },
	{ "pvalloc", LIKE_MALLOC },
};

/* In mimalloc's own functions the alignment follows the size. */
static const struct known_function special_functions[] = {
	{ "mi_free_size", LIKE_FREE },
	{ "mi_free_aligned", LIKE_FREE },
	{ "mi_free_size_aligned", LIKE_FREE },
	{ "mi_zalloc", LIKE_MALLOC },
	{ "mi_malloc_small", LIKE_MALLOC },
	{ "mi_zalloc_small", LIKE_MALLOC },
	{ "mi_malloc_aligned", LIKE_MALLOC },
	{ "mi_zalloc_aligned", LIKE_MALLOC },
	{ "mi_new", LIKE_MALLOC },
	{ "mi_new_nothrow", LIKE_MALLOC },
	{ "mi_new_aligned", LIKE_MALLOC },
	{ "mi_new_aligned_nothrow", LIKE_MALLOC },
	{ "mi_new_n", LIKE_CALLOC },
	{ "mi_mallocn", LIKE_CALLOC },
	{ "mi_calloc_aligned", LIKE_CALLOC },
	{ "mi_reallocf", LIKE_REALLOC },
	{ "mi_rezalloc", LIKE_REALLOC },
	{ "mi_realloc_aligned", LIKE_REALLOC },
	{ "mi_reallocn", LIKE_REALLOCARRAY },
	{ "mi_recalloc", LIKE_REALLOCARRAY },
	{ "tc_delete", LIKE_FREE },
	{ "tc_deletearray", LIKE_FREE },
	{ "tc_delete_sized", LIKE_FREE },
	{ "tc_deletearray_sized", LIKE_FREE },
	{ "tc_new", LIKE_MALLOC },
	{ "tc_newarray", LIKE_MALLOC },
	{ "tc_new_nothrow", LIKE_MALLOC },
	{ "tc_newarray_nothrow", LIKE_MALLOC },
};

/* The operators come between the two lists. */
#define OPERATOR_RANK ARRAY_SIZE(common_functions)
#define MAX_KNOWN_NAME 64

struct member {
	const char *name;
	uint64_t offset;
	enum allocator_call call;
	size_t rank;
	bool has_prefix;
};

typedef VECTOR(struct member) member_vector;

/* The placement forms, which allocate nothing, have other parameters. */
static enum allocator_call operator_call(const char *name)
{
	const char *const *options =
		WORDS("", "RKSt9nothrow_t", "St11align_val_t", "St11align_val_tRKSt9nothrow_t");

	if (starts_with_any(name, WORDS("_Znwm", "_Znam")))
		return is_among(name + strlen("_Znwm"), options) ? LIKE_MALLOC : NO_ALLOCATOR_CALL;
	if (!starts_with_any(name, WORDS("_ZdlPv", "_ZdaPv")))
		return NO_ALLOCATOR_CALL;
	name += strlen("_ZdlPv");
	return is_among(name + (*name == 'm'), options) ? LIKE_FREE : NO_ALLOCATOR_CALL;
}

static const char *without_prefix(const char *name)
{
	for (const char *const *prefix = WORDS("je_", "_rjem_", "tc_", "mi_"); *prefix; prefix++)
		if (starts_with(name, *prefix))
			return name + strlen(*prefix);
	return name;
}

static void classify(const char *name, struct member *member)
{
	const char *stem = without_prefix(name);

	member->has_prefix = stem != name;
	member->call = operator_call(name);
	member->rank = OPERATOR_RANK;
	for (size_t i = 0; i < ARRAY_SIZE(common_functions); i++) {
		if (!strcmp(stem, common_functions[i].name)) {
			member->call = common_functions[i].call;
			member->rank = i;
		}
	}
	for (size_t i = 0; member->has_prefix && i < ARRAY_SIZE(special_functions); i++) {
		if (!strcmp(name, special_functions[i].name)) {
			member->call = special_functions[i].call;
			member->rank = OPERATOR_RANK + 1 + i;
		}
	}
}

static struct error *note_member(void *context, const struct function_symbol *symbol)
{
	struct member member = { .name = symbol->name, .offset = symbol->offset };
	member_vector *members = context;
	char name[MAX_KNOWN_NAME];

	text_copy(name, sizeof(name), symbol->name);
	name[strcspn(name, "@")] = '\0';
	classify(name, &member);
	return member.call && !symbol->is_ifunc ? vector_push(members, member) : NULL;
}

static bool is_like_malloc(const struct member *member)
{
	return member->call == LIKE_MALLOC && member->rank <= 1;
}

/* Without these the result would be wrong, and not just incomplete. */
static bool is_essential(const struct member *member)
{
	return is_like_malloc(member) || member->call == LIKE_FREE;
}

/* Of several aliases the first gives its name, so new is put before new[]. */
static int compare_members(const void *a, const void *b)
{
	const struct member *left = a, *right = b;

	return COMPARE(is_essential(right), is_essential(left))
		       ?: COMPARE(left->rank, right->rank)
		       ?: COMPARE(left->has_prefix, right->has_prefix)
		       ?: COMPARE(left->offset, right->offset)
		       ?: strcmp(right->name, left->name);
}

static bool is_allocator(const member_vector *members)
{
	bool allocates = false, frees = false;

	vector_for_each(member, members) {
		allocates |= is_like_malloc(member);
		frees |= member->call == LIKE_FREE && member->rank != OPERATOR_RANK;
	}
	return allocates && frees;
}

/* Its small allocator serves only until the C library is loaded. */
static bool is_glibc_loader(const struct probe_image *image)
{
	struct elf_symtab exports = elf_exports(image->binary);
	GElf_Sym found = {};

	elf_find_symbols(&exports, WORDS("_rtld_global"), &found);
	return found.st_shndx;
}

static struct error *add_member(struct probe_plan *plan, struct probe_image *image,
				const struct member *member)
{
	AUTO_FREE char *name = strndup(member->name, strcspn(member->name, "@"));

	TRY_ALLOC(name);

	AUTO_FREE char *demangled = demangle(name);
	const char *shown = demangled ?: name;
	struct error *error = plan_add_function(plan, image, member->offset, shown, member->call);

	if (is_essential(member) || (error && error->code == ENOMEM))
		return error_wrap(error, "cannot probe %s", shown);
	error_free(error);
	return NULL;
}

struct error *plan_allocator(struct probe_plan *plan, struct plan_files files)
{
	AUTO(probe_image_close) struct probe_image image = {};
	AUTO(probe_plan_deinit) struct probe_plan draft = {};
	AUTO_VECTOR member_vector members = {};

	TRY(probe_image_open(&image, files));
	TRY(probe_image_visit(&image, note_member, &members));
	if (!is_allocator(&members) || is_glibc_loader(&image))
		return NULL;
	vector_sort(&members, compare_members);
	TRY(probe_image_read_functions(&image));
	TRY(plan_copy(&draft, plan));
	vector_for_each(member, &members)
		TRY(add_member(&draft, &image, member));
	plan_replace(plan, &draft);
	return NULL;
}
