/* A Node that ptop cannot read names its compiled code only if it is told to when it starts. */
#include "runtime/v8/command.h"

#include "base/file.h"
#include "base/text.h"
#include "runtime/v8/layout.h"

/* V8 keeps a log beside the map. With "+" for its name, that is a file which vanishes. */
static const char *const flags[] = { "--perf-basic-prof", "--no-logfile-per-isolate",
				     "--logfile=+" };

static bool is_node(const char *path)
{
	return !strcmp(base_name(path), "node") || !strcmp(base_name(path), "nodejs");
}

/* Of a script that begins with "#!/usr/bin/node" or "#!/usr/bin/env node" and no more; or "". */
static struct path interpreter_of(const char *script)
{
	AUTO_CLOSE int fd = open_regular(script);
	char start[256] = {}, *rest;

	if (fd < 0 || read(fd, start, sizeof(start) - 1) < 0 || !starts_with(start, "#!"))
		return (struct path){};
	*strchrnul(start, '\n') = '\0';

	const char *program = strtok_r(start + strlen("#!"), " \t", &rest);

	if (program && !strcmp(base_name(program), "env"))
		program = strtok_r(NULL, " \t", &rest);
	if (!program || strtok_r(NULL, " \t", &rest))
		return (struct path){};
	return path_format("%s", program);
}

static bool has_chosen(char *const *argv)
{
	for (; *argv; argv++)
		if (starts_with(*argv, "--perf") || starts_with(*argv, "--prof") ||
		    starts_with(*argv, "--log"))
			return true;
	return strstr(getenv("NODE_OPTIONS") ?: "", "--perf");
}

static struct error *add_word(text_vector *words, const char *word)
{
	return text_vector_add(words, word, strlen(word));
}

static bool is_known(const char *program)
{
	AUTO_CLOSE int fd = open_regular(find_program(program).text);

	/* No session has prepared libelf yet. */
	return elf_version(EV_CURRENT) && v8_knows_program(fd);
}

struct error *node_command_of(char *const *argv, bool is_read, text_vector *words)
{
	struct path script = is_node(argv[0]) ? (struct path){} : find_program(argv[0]);
	struct path program =
		*script.text ? interpreter_of(script.text) : path_format("%s", argv[0]);

	if (!is_node(program.text) || has_chosen(argv) || (is_read && is_known(program.text)))
		return NULL;
	TRY(add_word(words, program.text));
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		TRY(add_word(words, flags[i]));
	if (*script.text)
		TRY(add_word(words, script.text));
	while (*++argv)
		TRY(add_word(words, *argv));
	return vector_push(words, NULL);
}
