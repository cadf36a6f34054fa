/* What the program has to say, shown above the function bar. */
#pragma once

#include "ui/terminal.h"

/* All zeroes is none. */
struct message {
	char text[1024];
	enum style style;
	uint64_t until; /* by clock_now(); any key ends it sooner */
};

/* For a while; an error stays until the next key. */
PRINTF(3, 4) void tell(struct message *message, enum style style, const char *format, ...);
/* Consumes @error, which may be NULL. */
void tell_error(struct message *message, struct error *error);

static inline void message_keep(struct message *message)
{
	message->until = UINT64_MAX;
}

static inline void message_clear(struct message *message)
{
	*message->text = '\0';
	message->until = UINT64_MAX;
}
