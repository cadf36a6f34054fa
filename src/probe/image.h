/* A binary that is open for planning. */
#pragma once

#include "probe/code.h"
#include "probe/plan.h"
#include "symbols/elf/elf_symbols.h"
#include "symbols/go/pclntab.h"

struct probe_image {
	Elf *binary, *debug;
	struct probe_code code;
	/* These three are empty until the functions are read. */
	struct symbol_table table;
	enum symbol_origin origin;
	struct pclntab go;
};

struct function_symbol {
	const char *name; /* It may end in a version. */
	uint64_t offset;
	bool is_ifunc;
};

typedef struct error *function_visitor(void *context, const struct function_symbol *symbol);

/* @image must be all zeroes. A file that is not ELF has no functions. */
MUST_CHECK struct error *probe_image_open(struct probe_image *image, struct plan_files files);
MUST_CHECK struct error *probe_image_read_functions(struct probe_image *image);
void probe_image_close(struct probe_image *image);

/* Visits every name of every function, some more than once. The names last as long as @image. */
MUST_CHECK struct error *probe_image_visit(const struct probe_image *image, function_visitor *visit,
					   void *context);
/* Gives false unless @offset is a PLT stub for a function that the binary itself defines. */
bool probe_image_follow_stub(const struct probe_image *image, uint64_t offset, uint64_t *function);
/* Gives the raw name of the function that @offset is in, or "". */
const char *probe_image_name_at(const struct probe_image *image, uint64_t offset);
