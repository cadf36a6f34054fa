#include "host/kernel.h"

#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/units.h"

/* Used where /proc/iomem is hidden; above any real kernel's text. */
#define FALLBACK_TEXT_SIZE (64 * MIB)

bool parse_kallsyms_line(char *line, struct kallsyms_line *symbol)
{
	size_t digits = strspn(line, "0123456789abcdef");
	const char *at = line + digits;
	uint64_t address = 0;

	if (!digits || digits > 2 * sizeof(address) || at[0] != ' ' || !at[1] || at[2] != ' ')
		return false;
	/* There are millions of digits, so this does not branch on whether one is a letter. */
	for (const char *digit = line; digit < at; digit++)
		address = address << 4 | ((*digit & 0xf) + 9 * (*digit >> 6));
	symbol->address = address;
	symbol->type = at[1];
	line += digits + 3;
	symbol->name = line;
	line += strcspn(line, "\t\r ");
	symbol->module = NULL;
	if (*line) {
		*line++ = '\0';
		line[strcspn(line, "\r")] = '\0';
		symbol->module = strchr(line, '[');
	}
	return *symbol->name;
}

struct build_id host_kernel_build_id(const struct host *host, const char *module)
{
	struct path path = path_format("%s/kernel/notes", host->sys);
	AUTO_BUFFER struct buffer notes = {};

	if (module) {
		module += *module == '[';
		path = path_format("%s/module/%.*s/notes/.note.gnu.build-id", host->sys,
				   (int)strcspn(module, "]/"), module);
	}
	if (failed(read_file(path.text, MIB, &notes)))
		return (struct build_id){};
	return build_id_from_notes(cursor_over(notes.data, notes.size, false));
}

static struct error *match_symbol(void *context, char *line, bool *stop)
{
	struct kallsyms_line *wanted = context, symbol;

	*stop = parse_kallsyms_line(line, &symbol) && !strcmp(symbol.name, wanted->name);
	if (*stop)
		wanted->address = symbol.address;
	return NULL;
}

uint64_t host_kernel_symbol(const struct host *host, const char *name)
{
	struct kallsyms_line wanted = { .name = name };

	error_free(host_read_lines(host, "kallsyms", match_symbol, &wanted));
	return wanted.address;
}

int host_open_vdso(void)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	AUTO_CLOSE int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;

	if (fd < 0 ||
	    failed(write_all(fd, "the vdso", header,
			     header->e_shoff + (size_t)header->e_shnum * header->e_shentsize)))
		return -1;
	lseek(fd, 0, SEEK_SET);
	return TAKE_FD(fd);
}

struct build_id host_vdso_build_id(void)
{
	AUTO_CLOSE int fd = host_open_vdso();

	return build_id_of_file(fd);
}

static struct error *match_code_size(void *context, char *line, bool *stop)
{
	const char *at = line + strspn(line, " ");
	uint64_t first, last;

	*stop = ends_with(line, ": Kernel code");
	if (*stop && scan_hex(&at, &first) && *at++ == '-' && scan_hex(&at, &last) && last > first)
		*(uint64_t *)context = last - first + 1;
	return NULL;
}

static struct record kernel_mapping(const char *path, uint64_t start, uint64_t length,
				    struct build_id build_id)
{
	return (struct record){
		.type = PERF_RECORD_MMAP2,
		.misc = PERF_RECORD_MISC_KERNEL,
		.pid = NO_TASK,
		.mmap = { .start = start,
			  .length = length,
			  .build_id = build_id,
			  .executable = true,
			  .path = path },
	};
}

struct error *host_scan_kernel(const struct host *host, record_sink *sink, void *context)
{
	const char *path = KERNEL_PATH "_text";
	uint64_t start = host_kernel_symbol(host, "_text"), length = FALLBACK_TEXT_SIZE;

	/* Some architectures keep _text out of kallsyms. */
	if (!start && (start = host_kernel_symbol(host, "_stext")))
		path = KERNEL_PATH "_stext";
	TRY(host_read_lines(host, "iomem", match_code_size, &length));

	struct record record = kernel_mapping(path, start, start ? length : UINT64_MAX,
					      host_kernel_build_id(host, NULL));

	record.mmap.offset = start;
	return sink(context, &record);
}

/* name size references dependencies state address */
bool parse_module_line(const char *line, struct module_line *module)
{
	const char *address = strstr(line, " 0x");
	int name_length = (int)strcspn(line, " ");

	if (!address++)
		return false;
	module->name = path_format("[%.*s]", name_length, line);
	module->size = strtoull(line + name_length, NULL, 10);
	return scan_hex(&address, &module->address) && module->address;
}

static struct error *send_module(const struct host *host, const char *line, record_sink *sink,
				 void *context)
{
	struct module_line module;

	if (!parse_module_line(line, &module))
		return NULL;

	struct record record = kernel_mapping(module.name.text, module.address, module.size,
					      host_kernel_build_id(host, module.name.text));

	return sink(context, &record);
}

static struct error *keep_line(void *context, char *line, bool *stop)
{
	*stop = false;
	return strstr(line, " 0x") ? text_vector_add(context, line, strlen(line)) : NULL;
}

static int compare_module_addresses(const void *a, const void *b)
{
	return strcmp(strstr(*(char *const *)a, " 0x"), strstr(*(char *const *)b, " 0x"));
}

struct error *host_scan_modules(const struct host *host, record_sink *sink, void *context)
{
	AUTO(text_vector_free) text_vector lines = {};

	/*
	 * A size includes data that lies elsewhere. In address order, each module trims the last.
	 */
	TRY(host_read_lines(host, "modules", keep_line, &lines));
	vector_sort(&lines, compare_module_addresses);
	vector_for_each(line, &lines)
		TRY(send_module(host, *line, sink, context));
	return NULL;
}
