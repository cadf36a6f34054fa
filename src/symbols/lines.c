#include "symbols/lines.h"

#include <dwarf.h>

#include "symbols/binary_private.h"
#include "symbols/line_index.h"

struct binary_lines {
	struct attachment attachment;
	struct binary *binary;
	struct line_index index;
	struct lines_job *loading;
	uint32_t tried_at;     /* the binary's epoch when the last load ended */
	struct error *failure; /* of that load, until somebody is told */
	/* From the addresses of libdw's texts to the strings made of them. */
	struct map paths, names;
};

struct lines_job {
	struct job job;
	struct binary_lines *lines; /* NULL once the binary has lost its users */
	uint32_t started_at;
	struct binary_request request;
	struct line_index index;
	struct error *error;
};

static void release_strings(struct map *strings)
{
	map_for_each(slot, strings)
		string_release(map_slot_pointer(slot));
	map_deinit(strings);
}

static void destroy(struct attachment *attachment)
{
	struct binary_lines *lines = CONTAINER_OF(attachment, struct binary_lines, attachment);

	if (lines->loading)
		lines->loading->lines = NULL;
	release_strings(&lines->paths);
	release_strings(&lines->names);
	line_index_deinit(&lines->index);
	error_free(lines->failure);
	free(lines);
}

static void account(struct binary_lines *lines)
{
	size_t bytes = sizeof(*lines) + lines->index.bytes + map_bytes(&lines->paths) +
		       map_bytes(&lines->names);

	if (bytes > lines->attachment.bytes)
		binary_attachment_grew(lines->binary, ATTACHMENT_LINES,
				       bytes - lines->attachment.bytes);
}

static void run_load(struct job *job)
{
	struct lines_job *load = CONTAINER_OF(job, struct lines_job, job);

	load->error = line_index_load(&load->index, &load->request);
	if (load->error || !load->index.units.count)
		line_index_deinit(&load->index);
}

static void finish_load(struct job *job)
{
	AUTO_FREE struct lines_job *load = CONTAINER_OF(job, struct lines_job, job);
	struct binary_lines *lines = load->lines;

	if (!lines) {
		line_index_deinit(&load->index);
		error_free(load->error);
		return;
	}

	/* A debug file may have arrived while the job was looking for one. */
	bool is_current = binary_epoch(lines->binary) == load->started_at;

	lines->loading = NULL;
	lines->index = load->index;
	lines->failure = load->error;
	account(lines);
	binary_bump_epoch(lines->binary);
	lines->tried_at = is_current ? binary_epoch(lines->binary) : 0;
}

static const struct binaries_config *config_of(const struct binary_lines *lines)
{
	return binaries_config(binary_registry(lines->binary));
}

static struct error *start_load(struct binary_lines *lines)
{
	struct lines_job *load = calloc(1, sizeof(*load));

	TRY_ALLOC(load);
	load->job = (struct job){ .run = run_load, .finish = finish_load };
	load->lines = lines;
	load->started_at = binary_epoch(lines->binary);
	binary_make_request(lines->binary, &load->request);
	lines->loading = load;
	workers_submit(config_of(lines)->workers, &load->job);
	return NULL;
}

static struct error *lines_of(struct binary *binary, struct binary_lines **result)
{
	struct attachment *attachment = binary_attachment(binary, ATTACHMENT_LINES);
	struct binary_lines *lines =
		attachment ? CONTAINER_OF(attachment, struct binary_lines, attachment)
			   : calloc(1, sizeof(*lines));

	TRY_ALLOC(lines);
	if (!attachment) {
		lines->attachment =
			(struct attachment){ .destroy = destroy, .bytes = sizeof(*lines) };
		lines->binary = binary;
		binary_attach(binary, ATTACHMENT_LINES, &lines->attachment);
	}
	*result = lines;
	TRY(TAKE(lines->failure));
	if (lines->loading || lines->index.units.count || lines->tried_at == binary_epoch(binary))
		return NULL;
	return start_load(lines);
}

static struct error *remember(struct binary_lines *lines, struct map *strings, const char *key,
			      const char *text, struct string **string)
{
	TRY(string_intern(config_of(lines)->strings, text, string));

	struct error *error = map_set_pointer(strings, (uintptr_t)key, *string);

	if (error)
		string_drop(string);
	return error;
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint64_t number_attribute(Dwarf_Die *die, unsigned name, uint64_t fallback)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? fallback : value;
}

static struct error *path_string(struct binary_lines *lines, struct line_unit *unit,
				 const char *file, struct string **path)
{
	*path = map_get_pointer(&lines->paths, (uintptr_t)file);
	if (*path || !file)
		return NULL;

	const char *directory = text_attribute(&unit->die, DW_AT_comp_dir) ?: "";
	size_t length = strlen(directory);

	/* libdw has put the directory before some names already, which shows if it is relative. */
	if (file[0] == '/' || !length || (!strncmp(file, directory, length) && file[length] == '/'))
		return remember(lines, &lines->paths, file, file, path);
	return remember(lines, &lines->paths, file, path_format("%s/%s", directory, file).text,
			path);
}

static struct error *name_string(struct binary_lines *lines, Dwarf_Die *call, struct string **name)
{
	const char *linkage = text_attribute(call, DW_AT_linkage_name)
				      ?: text_attribute(call, DW_AT_MIPS_linkage_name);
	const char *plain = text_attribute(call, DW_AT_name) ?: linkage ?: "[inlined]";
	const char *key = linkage ?: plain;

	*name = map_get_pointer(&lines->names, (uintptr_t)key);
	if (*name)
		return NULL;

	AUTO_FREE char *demangled = linkage ? demangle(linkage) : NULL;

	return remember(lines, &lines->names, key, demangled ?: plain, name);
}

static struct error *place_of_address(struct binary_lines *lines, struct line_unit *unit,
				      uint64_t address, struct source_place *place)
{
	Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
	int line;

	*place = (struct source_place){};
	if (!row || dwarf_lineno(row, &line))
		return NULL;
	place->line = (uint32_t)line;
	return path_string(lines, unit, dwarf_linesrc(row, NULL, NULL), &place->path);
}

static struct error *place_of_call(struct binary_lines *lines, struct line_unit *unit,
				   Dwarf_Die *call, struct source_place *place)
{
	uint64_t file = number_attribute(call, DW_AT_call_file, UINT64_MAX);
	Dwarf_Files *files;
	size_t count;

	*place = (struct source_place){ .line = (uint32_t)number_attribute(call, DW_AT_call_line,
									   0) };
	if (dwarf_getsrcfiles(&unit->die, &files, &count) || file >= count)
		return NULL;
	return path_string(lines, unit, dwarf_filesrc(files, file, NULL, NULL), &place->path);
}

static struct error *find_places(struct binary_lines *lines, uint64_t address,
				 struct source_places *places)
{
	struct source_place *place = places->places;
	struct line_unit *unit;
	uint32_t call;

	TRY(line_index_find(&lines->index, address, &unit, &call));
	if (!unit)
		return NULL;
	TRY(place_of_address(lines, unit, address, place));
	for (; call != NO_ITEM; call = unit->calls.items[call].caller) {
		Dwarf_Die *die = &unit->calls.items[call].die;

		TRY(name_string(lines, die, &place->inlined));
		/* When they are too many, the outermost place still comes last. */
		if (place < &places->places[MAX_INLINE_DEPTH - 1])
			place++;
		TRY(place_of_call(lines, unit, die, place));
	}
	places->count = place - places->places + (place > places->places || place->path);
	return NULL;
}

struct error *binary_places_at(struct binary *binary, uint64_t offset, struct source_places *places)
{
	enum binary_kind kind = binary->identity.kind;
	struct binary_lines *lines;
	uint64_t address;

	places->count = 0;
	places->pending = false;
	if (kind != BINARY_FILE && kind != BINARY_VDSO && kind != BINARY_KERNEL)
		return NULL;
	TRY(lines_of(binary, &lines));
	places->pending = lines->loading;
	if (!code_layout_address(&lines->index.layout, offset, &address))
		return NULL;
	TRY(find_places(lines, address, places));
	account(lines);
	return NULL;
}
