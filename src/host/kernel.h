/* The running kernel's code: its image, modules and vdso. */
#pragma once

#include "base/file.h"
#include "host/host.h"

#define KERNEL_PATH "[kernel.kallsyms]"

struct kallsyms_line {
	uint64_t address; /* 0 where the reader may not know */
	char type;
	const char *name;
	const char *module; /* with its brackets, or NULL */
};

/* Parses in place. */
bool parse_kallsyms_line(char *line, struct kallsyms_line *symbol);

struct module_line {
	struct path name; /* with brackets */
	uint64_t address, size;
};

/* Parses a line of /proc/modules. False too where the address is hidden. */
bool parse_module_line(const char *line, struct module_line *module);

/* Of the kernel, or of @module, given with or without its brackets. */
struct build_id host_kernel_build_id(const struct host *host, const char *module);
/* 0 if there is no such symbol, or addresses are hidden. */
uint64_t host_kernel_symbol(const struct host *host, const char *name);
/* Of the vdso that native processes get. */
struct build_id host_vdso_build_id(void);
/* The same vdso as a file, or -1. */
int host_open_vdso(void);

/* These send an MMAP2 record for the image, and one for each module. */
MUST_CHECK struct error *host_scan_kernel(const struct host *host, record_sink *sink,
					  void *context);
MUST_CHECK struct error *host_scan_modules(const struct host *host, record_sink *sink,
					   void *context);
