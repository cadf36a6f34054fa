/* Any bytes as a Go program's table of functions. */
#include "symbols/go/pclntab.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct go_function function;
	struct pclntab table;
	uint32_t line;

	pclntab_parse(&table, cursor_over(data, size, false));
	for (uint64_t number = 0; number < table.function_count; number++) {
		if (!pclntab_function(&table, number, &function))
			continue;

		const char *file = pclntab_place(&table, function.end - 1, &line);

		if (strlen(function.name) >= size || (file && strlen(file) >= size))
			abort();
		for (struct go_values depths = go_values_of(&table, &function, function.depths);
		     go_values_next(&depths);)
			if (depths.start < function.start)
				abort();
	}
	return 0;
}
