#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct error no_memory = { ENOMEM, "out of memory" };

struct error *error_no_memory(void)
{
	return (struct error *)&no_memory;
}

static PRINTF(3, 0) struct error *compose(int code, const char *cause, const char *format,
					  va_list arguments)
{
	AUTO_FREE char *context = NULL;

	if (vasprintf(&context, format, arguments) < 0) {
		context = NULL;
		return error_no_memory();
	}

	size_t size = strlen(context) + (cause ? strlen(cause) + 2 : 0) + 1;
	struct error *error = malloc(sizeof(*error) + size);

	TRY_ALLOC(error);
	snprintf((char *)(error + 1), size, "%s%s%s", context, cause ? ": " : "", cause ?: "");
	*error = (struct error){ code, (char *)(error + 1) };
	return error;
}

struct error *error_code(int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct error *error = compose(code, NULL, format, arguments);
	va_end(arguments);
	return error;
}

struct error *error_system(int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct error *error = compose(code, strerror(code), format, arguments);
	va_end(arguments);
	return error;
}

struct error *error_wrap(struct error *cause, const char *format, ...)
{
	va_list arguments;

	if (!cause)
		return NULL;
	va_start(arguments, format);
	struct error *error = compose(cause->code, cause->message, format, arguments);
	va_end(arguments);
	error_free(cause);
	return error;
}

void error_free(struct error *error)
{
	if (error != &no_memory)
		free(error);
}
