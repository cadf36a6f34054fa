/*
 * Stands in for libFuzzer's main(), so that `make check` needs no clang: fuzz_TARGET is given each
 * file in inputs/TARGET.
 */
#include <errno.h>
#include <glob.h>
#include <stdio.h>

#include "base/file.h"

#define MAX_INPUT_BYTES MIB

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool replay(const char *path)
{
	AUTO_CLOSE int fd = open_regular(path);
	AUTO_BUFFER struct buffer input = {};

	fprintf(stderr, "%s\n", path);
	if (fd < 0 || failed(read_to_end(fd, path, MAX_INPUT_BYTES, &input)))
		return false;

	/* Of the exact size, so that a sanitizer sees a read past the end. */
	AUTO_FREE uint8_t *copy = malloc(input.size);

	return copy && !LLVMFuzzerTestOneInput(memcpy(copy, input.data, input.size), input.size);
}

int main(void)
{
	const char *target = strchr(program_invocation_short_name, '_') + 1;
	AUTO(globfree) glob_t inputs = {};

	unsetenv("DEBUGINFOD_URLS");
	if (chdir(FUZZ_DIRECTORY) ||
	    glob(path_format("inputs/%s/*", target).text, 0, NULL, &inputs)) {
		fprintf(stderr, "no inputs in %s/inputs/%s\n", FUZZ_DIRECTORY, target);
		return EXIT_FAILURE;
	}
	for (size_t i = 0; i < inputs.gl_pathc; i++)
		if (!replay(inputs.gl_pathv[i]))
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
