/* The sinks that the options of `ptop record` ask for. */
#include "cli/commands.h"

#include "archive/archiver.h"
#include "export/pusher.h"

#define MAX_SECRET_SIZE (16 * KIB)

/* The variable is removed, so that a COMMAND does not inherit it. */
static struct error *read_secret(const char *path, const char *variable, struct buffer *secret,
				 const char **text)
{
	if (path)
		TRY(read_file(path, MAX_SECRET_SIZE, secret));
	else if (getenv(variable))
		buffer_puts(secret, getenv(variable));
	unsetenv(variable);
	while (secret->size && strchr("\r\n", secret->data[secret->size - 1]))
		secret->size--;
	*text = secret->size ? buffer_text(secret) : NULL;
	return path && !*text ? error_new("%s is empty", path) : buffer_check(secret);
}

static struct error *open_pusher(const struct settings *settings, struct sink **sink)
{
	AUTO_BUFFER struct buffer token = {}, login = {};
	struct push_target target = settings->push;
	uint64_t interval = settings->push_interval ?: DEFAULT_PUSH_INTERVAL;
	const char *service = "ptop";

	if (settings->process_names.count)
		service = base_name(settings->process_names.items[0]);
	else if (*settings->arguments)
		service = base_name(*settings->arguments);
	TRY(read_secret(settings->token_file, "PTOP_PUSH_TOKEN", &token, &target.token));
	TRY(read_secret(settings->login_file, "PTOP_PUSH_LOGIN", &login, &target.login));
	if (target.login && !strchr(target.login, ':'))
		return error_usage("the login for --push must be USER:PASSWORD");
	return pusher_new(&target, service, interval, sink);
}

static struct error *check_usage(const struct settings *settings)
{
	struct archive_limits limits = settings->archive_limits;

	if (!settings->archive && (limits.retain || limits.max_size))
		return error_usage(
			"--retain and --max-size bound an archive, so they need --archive");
	if (!settings->push.url &&
	    (settings->push.labels.count || settings->push_interval || settings->push.tenant ||
	     settings->token_file || settings->login_file))
		return error_usage(
			"labels, logins and intervals are for a store, so they need --push");
	if (settings->archive && !*settings->archive)
		return error_usage("the name of the folder after --archive is empty");
	return NULL;
}

struct error *open_sinks(struct monitor *monitor, struct settings *settings,
			 struct recorder **recorder)
{
	enum { FILE_SINK, ARCHIVE_SINK, PUSH_SINK, SINK_KINDS };
	struct sink *sinks[SINK_KINDS] = {};
	struct error *error = NULL;

	*recorder = NULL;
	TRY(check_usage(settings));
	TRY(vector_reserve(&monitor->sinks, SINK_KINDS));
	if (settings->archive)
		error = archiver_new(settings->archive, settings->archive_limits, &settings->notes,
				     &sinks[ARCHIVE_SINK]);
	if (!error && settings->push.url)
		error = open_pusher(settings, &sinks[PUSH_SINK]);
	/* This comes last, since opening a FIFO waits for its reader. */
	if (!error && settings->output)
		error = recorder_new(settings->output, !settings->skip_cache, recorder);
	if (*recorder)
		sinks[FILE_SINK] = &(*recorder)->sink;
	for (size_t i = 0; i < SINK_KINDS; i++)
		if (sinks[i])
			monitor->sinks.items[monitor->sinks.count++] = sinks[i];
	return error;
}
