#include "cli/commands.h"

#include "host/kernel.h"
#include "source/file.h"

static struct error *add_line(text_vector *lines, const struct build_id *id, const char *path)
{
	return id->size ? text_vector_note(lines, "%-40s %s", build_id_format(id).text, path)
			: NULL;
}

/* A pipe or an unfinished file has no table, and Go's ids are in none. The mappings have them. */
static struct error *add_mapped(text_vector *lines, const struct session *session, bool has_table)
{
	AUTO(map_deinit) struct map seen = {};
	const struct stacks *stacks = &session->history.stacks;

	pool_for_each(id, &stacks->frames) {
		const struct binary *binary = frame_binary(&frame_at(stacks, id)->key);

		if (!binary || map_get(&seen, binary->serial))
			continue;

		const struct binary_identity *identity = &binary->identity;

		TRY(map_set(&seen, binary->serial, 1));
		if (has_table && !build_id_is_of_go(&identity->build_id))
			continue;
		TRY(add_line(lines, &identity->build_id,
			     identity->kind == BINARY_KERNEL ? KERNEL_PATH : identity->path));
	}
	return NULL;
}

static struct error *run(struct settings *settings, UNUSED int *status)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO(text_vector_free) text_vector lines = {};
	AUTO_BUFFER struct buffer text = {};

	TRY(workspace_init(&workspace));
	TRY(refuse_arguments(settings));
	TRY(load_inputs(&workspace, settings, false));
	say_session_notes(&workspace);
	vector_for_each(session, &workspace.sessions) {
		const struct contents *contents = session_file_contents(*session);

		vector_for_each(entry, &contents->build_ids)
			TRY(add_line(&lines, &entry->build_id, entry->path));
		TRY(add_mapped(&lines, *session, contents->build_ids.count));
	}
	vector_for_each(line, &lines) {
		text_escape(&text, *line, TEXT_PLAIN);
		buffer_u8(&text, '\n');
	}
	return print(&text);
}

static const struct option_use own_options[] = {
	{ 0, "Options:" }, { 'i', "input" }, { 'f', "force:report" }, {}
};

const struct subcommand buildid_list_command = {
	.name = "buildid-list",
	.synopsis = "[-i FILE]",
	.summary = "print the build-ids in a file",
	.examples = "  ptop buildid-list -i spike.data\n",
	.options = (const struct option_use *const[]){ own_options, help_options, NULL },
	.run = run,
};
