#include "ui/message.h"

#include <stdarg.h>

#include "base/clock.h"

#define MESSAGE_TIME (8 * SECOND)

void tell(struct message *message, enum style style, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message->text, sizeof(message->text), format, arguments);
	va_end(arguments);
	message->style = style;
	message->until = style == STYLE_ERROR ? UINT64_MAX : clock_now() + MESSAGE_TIME;
}

void tell_error(struct message *message, struct error *error)
{
	if (error)
		tell(message, STYLE_ERROR, "%s", error->message);
	error_free(error);
}
