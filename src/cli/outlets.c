#include "cli/outlets.h"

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

static struct error *prepare_store(struct outlets *outlets, struct settings *settings)
{
	struct push_target *target = &settings->push;
	const char *service = "ptop";
	char host[HOST_NAME_MAX + 1] = "";

	if (*settings->arguments || settings->process_names.count)
		service = base_name(settings->process_names.count ? settings->process_names.items[0]
								  : *settings->arguments);
	TRY(read_secret(settings->token_file, "PTOP_PUSH_TOKEN", &outlets->secrets[0],
			&target->token));
	TRY(read_secret(settings->login_file, "PTOP_PUSH_LOGIN", &outlets->secrets[1],
			&target->login));
	if (target->login && !strchr(target->login, ':'))
		return error_usage("the login for --push must be USER:PASSWORD");
	gethostname(host, sizeof(host) - 1);
	outlets->pusher.interval =
		ROUND_UP(settings->push_interval ?: DEFAULT_PUSH_INTERVAL, SLICE_LENGTH);
	return store_new(target, host, service, &outlets->pusher.store);
}

struct error *outlets_prepare(struct outlets *outlets, struct settings *settings)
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
	if (settings->archive)
		TRY(folder_open(&outlets->folder, settings->archive, limits, &settings->notes));
	if (settings->push.url)
		TRY(prepare_store(outlets, settings));
	return settings->output ? output_open(&outlets->output, settings->output, OUTPUT_KEEP_OLD)
				: NULL;
}

struct error *outlets_begin(struct outlets *outlets, struct settings *settings,
			    struct session *session)
{
	outlets->session = outlets->pusher.session = session;
	session->has_fixed_events = true;
	if (settings->archive)
		TRY(archiver_new(session, &outlets->folder, &outlets->archiver));
	outlets->has_recorder = settings->output;
	return settings->output ? recorder_init(&outlets->recorder, session, &outlets->output,
						!settings->skip_cache)
				: NULL;
}

void outlets_deinit(struct outlets *outlets)
{
	pusher_deinit(&outlets->pusher);
	archiver_free(outlets->archiver);
	if (outlets->has_recorder)
		recorder_deinit(&outlets->recorder);
	folder_close(&outlets->folder);
	output_close(&outlets->output);
	for (size_t i = 0; i < ARRAY_SIZE(outlets->secrets); i++)
		buffer_deinit(&outlets->secrets[i]);
}

int outlets_fd(const struct outlets *outlets)
{
	return outlets->has_recorder ? spool_awaited_fd(&outlets->recorder.spool) : -1;
}

uint64_t outlets_deadline(const struct outlets *outlets)
{
	return outlets->pusher.store ? pusher_deadline(&outlets->pusher) : UINT64_MAX;
}

struct error *outlets_advance(struct outlets *outlets, text_vector *notes)
{
	uint64_t done_until = UINT64_MAX;

	if (outlets->has_recorder) {
		TRY(recorder_write(&outlets->recorder));
		done_until = outlets->recorder.done_until;
	}
	if (outlets->archiver) {
		TRY(archiver_advance(outlets->archiver, notes));
		done_until = MIN(done_until, archiver_done_until(outlets->archiver));
	}
	if (outlets->pusher.store) {
		TRY(pusher_advance(&outlets->pusher, notes));
		done_until = MIN(done_until, pusher_done_until(&outlets->pusher));
	}
	history_evict(&outlets->session->history, done_until, NULL, NULL);
	return NULL;
}

static struct error *first_of(struct error *first, struct error *second)
{
	if (first)
		error_free(second);
	return first ?: second;
}

struct error *outlets_finish(struct outlets *outlets, text_vector *notes)
{
	struct error *error = outlets->has_recorder ? recorder_finish(&outlets->recorder) : NULL;

	outlets->has_saved = outlets->has_recorder && !error;
	if (outlets->archiver)
		error = first_of(error, archiver_finish(outlets->archiver, notes));
	return outlets->pusher.store ? first_of(error, pusher_finish(&outlets->pusher, notes))
				     : error;
}
