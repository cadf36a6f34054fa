/* Parses the feature sections, which a pipe carries as records. */
#include <inttypes.h>
#include <limits.h>

#include "base/cpu_set.h"
#include "base/secrets.h"
#include "base/text.h"
#include "perfdata/description.h"

#define MAX_ARGUMENTS 65536

static struct error *parse_tracing_data(struct description *description, struct cursor *bytes)
{
	struct buffer *data = &description->recording->tracing_data;

	data->size = 0;
	buffer_add(data, bytes->at, bytes->left);
	TRY(buffer_check(data));
	return describe_tracepoints(description->recording);
}

static struct error *parse_build_id_entry(struct contents *contents, uint16_t misc,
					  struct cursor *body)
{
	uint8_t cpumode = misc & PERF_RECORD_MISC_CPUMODE_MASK, field[BUILD_ID_FIELD_SIZE];
	struct build_id_entry entry = { .is_kernel = cpumode == PERF_RECORD_MISC_KERNEL };
	char path[PATH_MAX];

	cursor_copy(body, field, sizeof(field));
	parse_text_field(body, body->left, path, sizeof(path));
	entry.build_id = build_id_from(field, misc & RECORD_MISC_BUILD_ID_SIZE ? field[BUILD_ID_MAX]
									       : BUILD_ID_MAX);
	if (body->overrun || cpumode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    cpumode == PERF_RECORD_MISC_GUEST_USER)
		return NULL;
	TRY(vector_reserve(&contents->build_ids, contents->build_ids.count + 1));
	TRY_ALLOC(entry.path = strdup(path));
	return vector_push(&contents->build_ids, entry);
}

struct error *describe_build_id(struct description *description, uint16_t misc, struct cursor *body)
{
	cursor_u32(body); /* the pid of a virtual machine */
	return parse_build_id_entry(description->contents, misc, body);
}

/* Before Linux 2.6.35 entries had no pid. The kernel's entry comes first, and shows it. */
static bool build_ids_lack_pids(struct cursor table)
{
	cursor_take(&table, RECORD_HEADER_SIZE + BUILD_ID_FIELD_SIZE);
	return starts_with(cursor_string(&table), "[kernel.kallsyms]");
}

static struct error *parse_build_ids(struct description *description, struct cursor *bytes)
{
	bool lacks_pids = build_ids_lack_pids(*bytes);

	while (bytes->left) {
		cursor_u32(bytes);

		uint16_t misc = cursor_u16(bytes);
		struct cursor body =
			cursor_split(bytes, (uint64_t)cursor_u16(bytes) - RECORD_HEADER_SIZE);

		TRY(lacks_pids ? parse_build_id_entry(description->contents, misc, &body)
			       : describe_build_id(description, misc, &body));
		if (body.overrun)
			cursor_fail(bytes);
	}
	return NULL;
}

static struct error *parse_host_text(struct cursor *bytes, char text[HOST_TEXT_SIZE])
{
	parse_text_field(bytes, cursor_u32(bytes), text, HOST_TEXT_SIZE);
	return NULL;
}

static struct error *parse_hostname(struct description *description, struct cursor *bytes)
{
	return parse_host_text(bytes, description->recording->hostname);
}

static struct error *parse_release(struct description *description, struct cursor *bytes)
{
	return parse_host_text(bytes, description->recording->release);
}

static struct error *parse_architecture(struct description *description, struct cursor *bytes)
{
	return parse_host_text(bytes, description->recording->architecture);
}

static struct error *parse_cpu_model(struct description *description, struct cursor *bytes)
{
	return parse_host_text(bytes, description->recording->cpu_model);
}

static struct error *parse_cpu_counts(struct description *description, struct cursor *bytes)
{
	uint32_t available = cursor_u32(bytes), online = cursor_u32(bytes);

	if (available > MAX_CPUS || online > MAX_CPUS)
		cursor_fail(bytes);
	if (!bytes->overrun) {
		description->recording->cpus_available = MAX(available, online);
		description->recording->cpus_online = online;
	}
	return NULL;
}

static struct error *parse_memory(struct description *description, struct cursor *bytes)
{
	description->recording->memory_kb = cursor_u64(bytes);
	return NULL;
}

static struct error *parse_command_line(struct description *description, struct cursor *bytes)
{
	text_vector *arguments = &description->recording->command_line;
	uint32_t count = cursor_u32(bytes);
	AUTO_BUFFER struct buffer words = {};
	AUTO_BUFFER struct buffer masked = {};

	text_vector_free(arguments);
	for (uint32_t left = MIN(count, MAX_ARGUMENTS); left; left--) {
		struct cursor text = cursor_split(bytes, cursor_u32(bytes));

		if (bytes->overrun)
			break;
		buffer_add(&words, text.at,
			   text.left ? strnlen((const char *)text.at, text.left) : 0);
		buffer_u8(&words, 0);
	}
	mask_secrets(&masked, cursor_over(words.data, words.size, false));
	TRY(buffer_check(&words) ?: buffer_check(&masked));
	for (size_t at = 0; at < masked.size; at += strlen(masked.data + at) + 1)
		TRY(text_vector_add(arguments, masked.data + at, strlen(masked.data + at)));
	return NULL;
}

static struct error *parse_sample_times(struct description *description, struct cursor *bytes)
{
	uint64_t first = cursor_u64(bytes), last = cursor_u64(bytes);

	if (!bytes->overrun && first <= last)
		description->contents->sample_times = (struct time_range){ first, last };
	return NULL;
}

static struct error *parse_clock_data(struct description *description, struct cursor *bytes)
{
	uint32_t version = cursor_u32(bytes), clock_id = cursor_u32(bytes);
	uint64_t wall = cursor_u64(bytes), clock = cursor_u64(bytes);

	if (!bytes->overrun && version == CLOCK_DATA_VERSION) {
		description->recording->clock_id = clock_id;
		description->recording->wall_reference = wall;
		description->recording->clock_reference = clock;
	}
	return NULL;
}

static description_parser *const parsers[] = {
	[FEATURE_TRACING_DATA] = parse_tracing_data, [FEATURE_BUILD_ID] = parse_build_ids,
	[FEATURE_HOSTNAME] = parse_hostname,	     [FEATURE_OSRELEASE] = parse_release,
	[FEATURE_ARCH] = parse_architecture,	     [FEATURE_NRCPUS] = parse_cpu_counts,
	[FEATURE_CPUDESC] = parse_cpu_model,	     [FEATURE_TOTAL_MEM] = parse_memory,
	[FEATURE_CMDLINE] = parse_command_line,	     [FEATURE_EVENT_DESC] = describe_event_names,
	[FEATURE_SAMPLE_TIME] = parse_sample_times,  [FEATURE_CLOCK_DATA] = parse_clock_data,
};

bool feature_is_parsed(uint64_t feature)
{
	return feature < ARRAY_SIZE(parsers) && parsers[feature];
}

struct error *describe_feature(struct description *description, uint64_t feature,
			       struct cursor *bytes)
{
	/* perf leaves a feature empty when it has nothing to say, and ends a pipe's list so. */
	if (feature_is_parsed(feature))
		return bytes->left ? parsers[feature](description, bytes) : NULL;
	if (feature == FEATURE_DIR_FORMAT && !description->reads_folder)
		return description_note(description, NOTE_OTHER_FILES,
					"is part of a folder; give the folder to read the samples "
					"in its other files too");
	if (feature > FEATURE_LAST_KNOWN)
		return description_note(description, NOTE_UNKNOWN_FEATURE,
					"has feature sections that ptop does not know, such as "
					"number %" PRIu64 "; they are skipped",
					feature);
	return NULL;
}
