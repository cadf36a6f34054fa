#include "query/keys.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <strings.h>

#include "base/suggest.h"
#include "query/trace.h"
#include "record/container.h"

static struct error *read_comm(const struct key_source *source, union key_value *value)
{
	if (source->thread_pool)
		return string_intern(source->strings, source->thread_pool, &value->text);
	value->text = string_hold(source->context->comm->name);
	return NULL;
}

static struct error *read_pid(const struct key_source *source, union key_value *value)
{
	value->number = source->context->comm->thread->process->pid;
	return NULL;
}

static struct error *read_tid(const struct key_source *source, union key_value *value)
{
	value->number = source->context->comm->thread->tid;
	return NULL;
}

static struct error *read_cgroup(const struct key_source *source, union key_value *value)
{
	value->text = string_hold(source->context->cgroup);
	return value->text ? NULL : string_intern(source->strings, "[unknown]", &value->text);
}

static struct error *read_trace(const struct key_source *source, union key_value *value)
{
	const struct context_key *context = source->context;
	AUTO_BUFFER struct buffer text = {};

	if (!context->payload || context_wait(source->recording, context).state)
		return string_intern(source->strings, "N/A", &value->text);
	if (!*source->traces)
		TRY(trace_decoder_new(source->recording, source->traces));
	trace_decode(*source->traces, &source->recording->events.items[context->event],
		     context->payload, &text);
	TRY(buffer_check(&text));
	return string_intern(source->strings, buffer_text(&text), &value->text);
}

static struct wait_facts wait_of(const struct key_source *source)
{
	return context_wait(source->recording, source->context);
}

static struct error *read_text(const struct key_source *source, const char *text,
			       union key_value *value)
{
	return string_intern(source->strings, *text ? text : NO_VALUE, &value->text);
}

static struct error *read_state(const struct key_source *source, union key_value *value)
{
	return read_text(source, thread_state_name(wait_of(source).state), value);
}

/* NO_VALUE stands for running time here, which must not share a row with time that is unknown. */
static struct error *read_wait(const struct key_source *source, union key_value *value)
{
	struct wait_facts wait = wait_of(source);
	const char *otherwise = wait.state == STATE_RUNNING ? NO_VALUE : "";

	return string_intern(source->strings,
			     wait_is_known(wait) ? wait_kind_name(wait.kind) : otherwise,
			     &value->text);
}

static struct error *read_waker(const struct key_source *source, union key_value *value)
{
	struct wait_facts wait = wait_of(source);

	return string_intern(source->strings, *wait.waker.name ? wait.waker.name : NO_VALUE,
			     &value->text);
}

static struct error *read_waker_tid(const struct key_source *source, union key_value *value)
{
	value->number = wait_of(source).waker.tid;
	return NULL;
}

static struct error *read_resource(const struct key_source *source, union key_value *value)
{
	return read_text(source, wait_of(source).resource, value);
}

static struct error *read_chain(const struct key_source *source, union key_value *value)
{
	return read_text(source, wait_of(source).chain, value);
}

static struct error *read_cmdline(const struct key_source *source, union key_value *value)
{
	return read_text(source, string_text(source->context->cmdline), value);
}

static struct error *read_user(const struct key_source *source, union key_value *value)
{
	return read_text(source, string_text(source->context->user), value);
}

static struct error *read_container(const struct key_source *source, union key_value *value)
{
	AUTO_BUFFER struct buffer name = {};

	container_of_cgroup(&name, string_text(source->context->cgroup));
	return buffer_check(&name) ?: read_text(source, buffer_text(&name), value);
}

static struct error *read_ppid(const struct key_source *source, union key_value *value)
{
	const struct comm *parent = source->context->comm->thread->process->parent;

	value->number = parent ? parent->thread->process->pid : -1;
	return NULL;
}

static struct error *read_comm_span(const struct key_source *source, union key_value *value)
{
	value->comm = source->context->comm;
	return NULL;
}

#define IN_LABEL(field) .label_offset = offsetof(struct label_key, field)

static const struct sort_key_info table[ALL_SORT_KEYS] = {
	[SORT_COMM] = { "comm", "command", "Command", KEY_NAME, 3, .read = read_comm },
	[SORT_PID] = { "pid", "process", "PID", KEY_NUMBER, 4, .read = read_pid },
	[SORT_TID] = { "tid", "thread", "TID", KEY_NUMBER, 5, .read = read_tid },
	[SORT_DSO] = { "dso", "object", "Object", KEY_NAME, 6, IN_LABEL(dso) },
	[SORT_SYM] = { "sym", "symbol", "Symbol", KEY_PROSE, 7, IN_LABEL(symbol) },
	[SORT_SRCLINE] = { "srcline", "line", "Source", KEY_PLACE, 8, IN_LABEL(srcline) },
	[SORT_CPU] = { "cpu", "cpu", "CPU", KEY_NUMBER, 1, .read = NULL },
	[SORT_CGROUP] = { "cgroup", "cgroup", "Cgroup", KEY_PLACE, 2, .read = read_cgroup },
	[SORT_TRACE] = { "trace", "trace", "Trace", KEY_PROSE, 9, .read = read_trace },
	[SORT_STATE] = { "state", "state", "State", KEY_NAME, 0, .read = read_state },
	[SORT_WAIT] = { "wait", "wait", "Wait", KEY_NAME, 0, .read = read_wait },
	[SORT_WAKER] = { "waker", "waker", "Waker", KEY_NAME, 0, .read = read_waker },
	[SORT_CMDLINE] = { "cmdline", "args", "Command line", KEY_WORDS, 10, .read = read_cmdline },
	[SORT_CONTAINER] = { "container", "unit", "Container", KEY_NAME, 2,
			     .read = read_container },
	[SORT_USER] = { "user", "uid", "User", KEY_NAME, 2, .read = read_user },
	[SORT_PPID] = { "ppid", "ppid", "PPID", KEY_NUMBER, 3, .read = read_ppid },
	[SORT_RESOURCE] = { "resource", "resource", "Resource", KEY_PLACE, 9,
			    .read = read_resource },
	[SORT_CHAIN] = { "chain", "chain", "Chain", KEY_PROSE, 11, .read = read_chain },
	[SORT_WAKER_TID] = { .kind = KEY_NUMBER, .read = read_waker_tid },
	[SORT_COMM_SPAN] = { .kind = KEY_IDENTITY, .read = read_comm_span },
};

const struct sort_key_info *sort_key_info(enum sort_key key)
{
	return &table[key];
}

union key_value key_value(const struct group *group, const struct label_key *label,
			  enum sort_key key)
{
	if (!(KEY_BIT(key) & FRAME_KEYS))
		return group->values[key];
	return (union key_value){ .text = *(struct string *const *)((const char *)label +
								    table[key].label_offset) };
}

const char *key_text(const struct group *group, const struct label_key *label, enum sort_key key,
		     struct label *scratch)
{
	union key_value value = key_value(group, label, key);

	if (sort_key_is_text(key))
		return string_text(value.text);
	*scratch = format_label("%" PRId64, value.number);
	return scratch->text;
}

bool glob_matches(const char *pattern, const char *name)
{
	/* Brackets alone make no glob, as names like [kernel] and operator[] are full of them. */
	return strpbrk(pattern, "*?") && !fnmatch(pattern, name, 0);
}

static bool text_is_found(const char *value, const char *text)
{
	return strcasestr(value, text) ||
	       (strpbrk(text, "*?") && !fnmatch(text, value, FNM_CASEFOLD));
}

bool keys_contain(const struct group *group, const struct label_key *label, uint32_t keys,
		  const char *text)
{
	struct label scratch;

	for (enum sort_key key = 0; key < SORT_KEYS; key++)
		if (keys & KEY_BIT(key) &&
		    text_is_found(key_text(group, label, key, &scratch), text))
			return true;
	return false;
}

uint64_t key_hash(enum sort_key key, union key_value value)
{
	if (table[key].kind == KEY_IDENTITY)
		return value.comm ? value.comm->serial : 0;
	return sort_key_is_number(key) ? (uint64_t)value.number : string_hash(value.text);
}

uint64_t keys_identity(const struct group *group, const struct label_key *label, uint32_t keys)
{
	bool tells_namesakes_apart = (keys & KEY_BIT(SORT_DSO)) && (keys & KEY_BIT(SORT_SYM));
	uint64_t identity = 1 + (tells_namesakes_apart ? label->ordinal : 0);

	for (enum sort_key key = 0; key < ALL_SORT_KEYS; key++)
		identity = hash_mix(identity, keys & KEY_BIT(key)
						      ? key_hash(key, key_value(group, label, key))
						      : 0);
	return identity;
}

int key_compare(enum sort_key key, union key_value a, union key_value b)
{
	if (sort_key_is_number(key))
		return COMPARE(a.number, b.number);
	return a.text == b.text ? 0 : strcmp(string_text(a.text), string_text(b.text));
}

static struct error *parse_sort_key(const char *name, enum sort_key *key)
{
	struct suggestion suggestion = suggestion_for(name);
	AUTO_BUFFER struct buffer known = {};

	for (*key = 0; *key < SORT_KEYS; (*key)++) {
		if (!strcasecmp(name, table[*key].name) || !strcasecmp(name, table[*key].alias))
			return NULL;
		suggestion_consider(&suggestion, table[*key].name);
		suggestion_consider(&suggestion, table[*key].alias);
		if (*key)
			buffer_puts(&known, *key + 1 < SORT_KEYS ? ", " : " and ");
		buffer_puts(&known, table[*key].name);
	}
	return error_usage("unknown sort key '%s' (the keys are %s)%s", name, buffer_text(&known),
			   suggestion.hint);
}

struct error *sort_keys_parse(struct sort_keys *keys, const char *list)
{
	AUTO(text_vector_free) text_vector names = {};
	struct sort_keys parsed = *list == '+' ? DEFAULT_SORT_KEYS : (struct sort_keys){};
	enum sort_key key;

	TRY(text_vector_split(&names, list + (*list == '+')));
	if (!names.count)
		return error_usage("no sort key was given; try comm,dso,sym");
	vector_for_each(name, &names) {
		TRY(parse_sort_key(*name, &key));
		if (!(sort_keys_mask(&parsed) & KEY_BIT(key)))
			parsed.keys[parsed.count++] = key;
	}
	*keys = parsed;
	return NULL;
}

uint32_t sort_keys_mask(const struct sort_keys *keys)
{
	uint32_t mask = 0;

	for (size_t i = 0; i < keys->count; i++)
		mask |= KEY_BIT(keys->keys[i]);
	return mask;
}

void sort_keys_toggle(struct sort_keys *keys, enum sort_key key)
{
	bool was_on = sort_keys_mask(keys) & KEY_BIT(key), placed = was_on;
	struct sort_keys toggled = {};

	for (size_t i = 0; i < keys->count; i++) {
		if (!placed && table[key].column_rank < table[keys->keys[i]].column_rank) {
			toggled.keys[toggled.count++] = key;
			placed = true;
		}
		if (keys->keys[i] != key)
			toggled.keys[toggled.count++] = keys->keys[i];
	}
	if (!placed)
		toggled.keys[toggled.count++] = key;
	*keys = toggled;
}
