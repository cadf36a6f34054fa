#include "ui/command_output.h"

#include <fcntl.h>

#include "ui/ui.h"

#define OUTPUT_TAIL (32 * KIB)

void trim_command_output(int fd)
{
	struct stat status;

	/* A hole, since the command goes on appending and must never be kept waiting. */
	if (fd >= 0 && !fstat(fd, &status) &&
	    status.st_size > (off_t)(COMMAND_OUTPUT_START + COMMAND_OUTPUT_END))
		fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, COMMAND_OUTPUT_START,
			  status.st_size - (off_t)(COMMAND_OUTPUT_START + COMMAND_OUTPUT_END));
}

struct error *show_command_output(int fd, struct dialog *dialog, struct message *message)
{
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || !status.st_size) {
		tell(message, STYLE_PLAIN,
		     fd < 0 ? "ptop started no command" : "the command has printed nothing");
		return NULL;
	}

	size_t size = MIN((size_t)status.st_size, OUTPUT_TAIL);
	AUTO_FREE char *tail = calloc(size + 1, 1);

	TRY_ALLOC(tail);
	read_exactly(fd, tail, size, status.st_size - size);
	for (size_t i = 0; i < size; i++)
		if (!tail[i] || tail[i] == '\t' || tail[i] == '\r')
			tail[i] = ' ';
	dialog_open_text(dialog, "The command's output");
	for (char *rest = tail, *line; rest && *rest && (line = strsep(&rest, "\n"));)
		TRY(dialog_add(dialog, NULL, "%s", line));
	dialog->selected = SIZE_MAX;
	return NULL;
}
