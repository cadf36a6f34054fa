#include "symbols/kernel/kernel_symbols.h"

#include <ctype.h>
#include <elf.h>
#include <fcntl.h>

#include "base/text.h"
#include "base/units.h"
#include "host/kernel.h"
#include "symbols/cache/cache.h"

/* kallsyms gives no sizes. A symbol reaches to the next, but not across a gap as wide as this. */
#define MAX_KERNEL_FUNCTION (256 * KIB)

const char *kernel_reference(const char *path)
{
	const char *bracket = strrchr(path, ']');

	return bracket && bracket[1] ? bracket + 1 : "_text";
}

/* Where the .ko of a name such as a.ko or a.ko.xz is, or NULL. */
static const char *module_suffix(const char *name)
{
	for (const char *at = name; (at = strstr(at, ".ko")); at++)
		if (!at[3] || (at[3] == '.' && !strchr(at + 4, '.')))
			return at;
	return NULL;
}

bool is_module_path(const char *path)
{
	return module_suffix(base_name(path));
}

struct path kernel_module_name(const char *path)
{
	const char *file = base_name(path), *suffix = module_suffix(file);

	if (!suffix)
		return path_format("%s", file);

	struct path name = path_format("[%.*s]", (int)(suffix - file), file);

	for (char *dash = name.text; (dash = strchr(dash, '-'));)
		*dash = '_';
	return name;
}

struct listing {
	struct symbol_builder builder;
	const char *module;    /* NULL for the kernel itself */
	const char *reference; /* of the kernel */
	uint64_t base;
	bool has_end; /* of the kernel's text */
};

static void listing_deinit(struct listing *listing)
{
	symbol_builder_deinit(&listing->builder);
}

static struct error *match_reference(void *context, char *line, bool *stop)
{
	struct listing *listing = context;
	struct kallsyms_line symbol;

	*stop = parse_kallsyms_line(line, &symbol) && !strcmp(symbol.name, listing->reference);
	if (*stop)
		listing->base = symbol.address;
	return NULL;
}

static struct error *match_module(void *context, char *line, bool *stop)
{
	struct listing *listing = context;
	struct module_line module;

	*stop = parse_module_line(line, &module) && !strcmp(module.name.text, listing->module);
	if (*stop)
		listing->base = module.address;
	return NULL;
}

static bool is_wanted(const struct listing *listing, const struct kallsyms_line *symbol)
{
	int type = tolower((unsigned char)symbol->type);

	if (!symbol->module != !listing->module ||
	    (symbol->module && strcmp(symbol->module, listing->module) != 0))
		return false;
	/* __pfx_ names the padding before a function. It never runs, and can be half the list. */
	return (type == 't' || type == 'w') && *symbol->name != '$' &&
	       !(*symbol->name == '_' && starts_with(symbol->name, "__pfx_"));
}

static struct error *add_line(void *context, char *line, bool *stop)
{
	struct listing *listing = context;
	struct kallsyms_line symbol;

	if (!parse_kallsyms_line(line, &symbol))
		return NULL;
	/* Modules come after the image, and the kernel is slow to print them. */
	*stop = symbol.module && !listing->module && listing->has_end;
	if (!is_wanted(listing, &symbol))
		return NULL;

	bool ends_text = *symbol.name == '_' &&
			 (!strcmp(symbol.name, "_etext") || !strcmp(symbol.name, "_einittext"));
	struct symbol_source source = {
		.name = symbol.name,
		.offset = symbol.address - listing->base,
		.room = ends_text ? 0 : MAX_KERNEL_FUNCTION,
		.binding = symbol.type == 't' ? STB_LOCAL : STB_GLOBAL,
	};

	listing->has_end |= ends_text;
	if (symbol.type == 'w' || symbol.type == 'W')
		source.binding = STB_WEAK;
	return symbol_builder_add(&listing->builder, source);
}

static bool is_running(const struct binary_request *request)
{
	const struct binary_identity *identity = &request->identity;
	bool is_module = identity->kind == BINARY_MODULE;
	struct path module = kernel_module_name(request->path.text);

	if (identity->build_id.size) {
		struct build_id running =
			host_kernel_build_id(&request->host, is_module ? module.text : NULL);

		return build_id_matches(&running, &identity->build_id);
	}
	if (request->live)
		return true;
	return request->same_kernel_release &&
	       (is_module ||
		identity->extent ==
			host_kernel_symbol(&request->host, kernel_reference(request->path.text)));
}

int kallsyms_open_running(const struct binary_request *request, struct finding *finding)
{
	finding->path = path_format("%s/kallsyms", request->host.proc);
	finding->status = SYMBOLS_OTHER_KERNEL;
	if (!is_running(request))
		return -1;
	finding->status = SYMBOLS_HIDDEN;
	if (!host_kernel_symbol(&request->host, "_stext") &&
	    !host_kernel_symbol(&request->host, "_text"))
		return -1;
	return open_regular(finding->path.text);
}

static struct error *find_base(const struct binary_request *request, int fd,
			       struct listing *listing)
{
	if (!listing->module)
		return read_lines(fd, "kallsyms", match_reference, listing);

	return host_read_lines(&request->host, "modules", match_module, listing);
}

/* A copy may have been cut short, or made by someone who was shown no addresses. */
static struct error *read_listing(const struct binary_request *request, int fd, bool is_copy,
				  struct symbol_table *table)
{
	struct path module = kernel_module_name(request->path.text);
	AUTO(listing_deinit)
	struct listing listing = { .builder.last_alias_wins = true,
				   .module = request->identity.kind == BINARY_MODULE ? module.text
										     : NULL,
				   .reference = kernel_reference(request->path.text) };

	TRY(find_base(request, fd, &listing));
	if (!listing.base)
		return NULL;
	lseek(fd, 0, SEEK_SET);
	TRY(read_lines(fd, "kallsyms", add_line, &listing));
	return is_copy && !listing.has_end ? NULL : symbol_builder_finish(&listing.builder, table);
}

struct error *kallsyms_read(const struct binary_request *request, struct symbol_table *table,
			    struct finding *finding)
{
	/* The kernel takes longer to print its symbols than a large recording takes to read. */
	AUTO_CLOSE int copy =
		request->live || request->identity.kind == BINARY_MODULE
			? -1
			: cache_open(request->cache.text, &request->identity.build_id, "kallsyms");

	if (copy >= 0)
		TRY(read_listing(request, copy, true, table));
	if (table->symbols.count) {
		finding->path = request->cache;
		return NULL;
	}

	AUTO_CLOSE int running = kallsyms_open_running(request, finding);

	if (running < 0)
		return NULL;
	finding->status = SYMBOLS_NO_SYMBOLS;
	return read_listing(request, running, false, table);
}
