#include "session/trim.h"

#include "base/text.h"

static bool is_in_system(const struct frame_key *frame)
{
	static const char *const libraries[] = { "libc.",     "libc-",	"libpthread", "ld-musl",
						 "libstdc++", "libc++", "[vdso]",     NULL };
	const struct binary *binary = frame_binary(frame);

	return frame_is_kernel(frame) || (binary && starts_with_any(binary->name->text, libraries));
}

void trim_to_program(struct chain *chain, struct chain *native)
{
	size_t first = 0, user = 0;

	while (first < chain->count && is_in_system(&chain->frames[first]))
		first++;
	/* To a script's author, an extension module is a part of the system too. */
	for (size_t at = first; at < chain->count && chain->frames[at].kind != FRAME_BROKEN; at++) {
		if (frame_is_script(&chain->frames[at])) {
			first = at;
			break;
		}
	}
	while (user < chain->count && frame_is_kernel(&chain->frames[user]))
		user++;
	/* Where no caller is known, the wrapper tells more than nothing. */
	if (first == chain->count || chain->frames[first].kind == FRAME_BROKEN)
		first = user < first ? user : 0;
	if (first && !native->count)
		*native = *chain;
	*chain = (struct chain){ chain->frames + first, chain->count - first };
}
