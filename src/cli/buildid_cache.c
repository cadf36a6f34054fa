#include "cli/commands.h"

#include "symbols/cache/cache.h"

struct listing {
	struct buffer text;
	uint64_t our_bytes;
};

static struct error *list_entry(void *context, const struct cache_entry *entry)
{
	struct listing *listing = context;

	listing->our_bytes += entry->is_ours ? entry->bytes : 0;
	buffer_printf(&listing->text, "%s ", build_id_format(&entry->build_id).text);
	text_escape(&listing->text, entry->path, TEXT_PLAIN);
	buffer_u8(&listing->text, '\n');
	return NULL;
}

static struct error *list(const char *cache)
{
	struct listing listing = {};
	struct error *error = cache_list(cache, list_entry, &listing) ?: print(&listing.text);
	uint64_t limit = cache_limit(cache);

	buffer_deinit(&listing.text);
	if (!error)
		say("ptop's entries in %s take %s; the limit is %s", cache,
		    format_size(listing.our_bytes).text, limit ? format_size(limit).text : "off");
	return error;
}

static struct error *run(struct settings *settings, UNUSED int *status)
{
	struct path cache = cache_directory();

	if (*settings->arguments || (!settings->to_add.count && !settings->to_remove.count &&
				     !settings->chose_limit && !settings->list))
		return error_usage(
			"buildid-cache needs --add FILE, --remove FILE, --list or --max-size SIZE");
	if (!*cache.text)
		return error_new("there is no cache: set HOME or PERF_BUILDID_DIR");
	if (settings->chose_limit)
		TRY(cache_set_limit(cache.text, settings->cache_limit));
	vector_for_each(path, &settings->to_remove)
		TRY(cache_remove(cache.text, *path));
	vector_for_each(path, &settings->to_add)
		TRY(cache_add_file(cache.text, *path));
	return settings->list ? list(cache.text) : NULL;
}

static const struct option_use own_options[] = { { 0, "Options:" }, { 'a', "add" },
						 { 'r', "remove" }, { 'l', "list" },
						 { 0, "max-size" }, {} };

const struct subcommand buildid_cache_command = {
	.name = "buildid-cache",
	.synopsis = "OPTIONS",
	.summary = "manage the binaries in ~/.debug, which perf shares",
	.examples = "  ptop buildid-cache --add ./server     keep its names after it is rebuilt\n"
		    "  ptop buildid-cache --max-size 500M --list\n",
	.options = (const struct option_use *const[]){ own_options, help_options, NULL },
	.run = run,
};
