#include "capture/events.h"

#include "base/suggest.h"
#include "base/text.h"
#include "capture/pmu.h"
#include "capture/tracepoints.h"
#include "record/event_names.h"

#define MODIFIERS "ukhpGHI"
#define MAX_PRECISION 3

/* The parts of HEAD[:TRACEPOINT][/TERMS/][:MODIFIERS]. */
struct spelling {
	const char *whole, *head;
	const char *tracepoint, *terms; /* NULL when absent */
	const char *modifiers;
};

static void spec_deinit(struct event_spec *spec)
{
	free(spec->name);
	free(spec->cpus);
	free(spec->tracepoint);
}

void event_specs_truncate(event_specs *specs, size_t count)
{
	while (specs->count > count)
		spec_deinit(&specs->items[--specs->count]);
}

void event_specs_free(event_specs *specs)
{
	event_specs_truncate(specs, 0);
	vector_free(specs);
}

static bool parse_raw(const char *name, uint64_t *config)
{
	return *name++ == 'r' && scan_hex(&name, config) && !*name;
}

static bool is_plain_event(const char *name)
{
	return generic_event_find(name, &(struct generic_event){}) ||
	       parse_raw(name, &(uint64_t){ 0 });
}

static bool is_modifiers(const char *text)
{
	return !text[strspn(text, MODIFIERS)];
}

/* Cuts up @text, which is a copy of the whole. */
static struct error *split_spelling(char *text, struct spelling *spelling)
{
	char *head = strsep(&text, "/"), *tail = NULL;

	if (text) {
		spelling->terms = strsep(&text, "/");
		if (!text)
			return error_usage("the terms need a closing '/'");
		tail = text + (*text == ':');
	}
	spelling->head = strsep(&head, ":");
	if (head && !is_plain_event(spelling->head) && !is_modifiers(head))
		spelling->tracepoint = strsep(&head, ":");
	if (head && tail)
		return error_usage("modifiers go after the closing '/'");
	spelling->modifiers = tail ?: head ?: "";
	return NULL;
}

static struct error *apply_modifiers(const char *modifiers, struct event_spec *spec)
{
	struct perf_event_attr *attr = &spec->attr;
	unsigned precision = 0;

	if (!is_modifiers(modifiers))
		return error_usage("unknown modifier in '%s'; use u (user mode), k (kernel), "
				   "p (precise), h, G, H or I",
				   modifiers);
	for (const char *at = modifiers; *at; at++)
		precision += *at == 'p';
	if (precision > MAX_PRECISION)
		return error_usage("the highest precision is ppp");
	attr->precise_ip = precision;
	attr->exclude_idle = !!strchr(modifiers, 'I');
	spec->has_mode = strpbrk(modifiers, "ukh");
	if (spec->has_mode) {
		attr->exclude_user = !strchr(modifiers, 'u');
		attr->exclude_kernel = !strchr(modifiers, 'k');
		attr->exclude_hv = !strchr(modifiers, 'h');
	}
	if (strpbrk(modifiers, "GH")) {
		attr->exclude_guest = !strchr(modifiers, 'G');
		attr->exclude_host = !strchr(modifiers, 'H');
	}
	return NULL;
}

/* Takes what @spec owns, if it succeeds. */
static struct error *finish_spec(event_specs *specs, const struct host *host, const char *pmu,
				 const struct spelling *spelling, struct event_spec *spec)
{
	if (specs->count == MAX_EVENTS)
		return error_usage("more than %d events, which is the limit", MAX_EVENTS);
	TRY(pmu_apply_terms(host, pmu, spelling->terms ?: "", spec));
	TRY(apply_modifiers(spelling->modifiers, spec));
	TRY(vector_push(specs, *spec));
	*spec = (struct event_spec){};
	return NULL;
}

static struct error *unknown_tracepoint(const struct host *host, const struct spelling *spelling)
{
	AUTO(text_vector_free) text_vector known = {};
	struct suggestion suggestion = suggestion_for(spelling->whole);

	TRY(tracepoints_match(host, "*", "*", &known));
	vector_for_each(name, &known)
		suggestion_consider(&suggestion, *name);
	return error_usage("this kernel has no such tracepoint%s",
			   *suggestion.hint ? suggestion.hint : "; see 'ptop list'");
}

static struct error *add_tracepoints(event_specs *specs, const struct host *host,
				     const struct spelling *spelling)
{
	AUTO(text_vector_free) text_vector matches = {};

	TRY(tracepoints_match(host, spelling->head, spelling->tracepoint, &matches));
	if (!matches.count)
		return unknown_tracepoint(host, spelling);
	vector_for_each(match, &matches) {
		AUTO(spec_deinit) struct event_spec spec = { .attr.type = PERF_TYPE_TRACEPOINT };
		struct path name = path_format("%s%s%s", *match, *spelling->modifiers ? ":" : "",
					       spelling->modifiers);
		uint64_t id = 0;

		TRY(tracepoint_id(host, *match, &id));
		spec.attr.config = id;
		TRY_ALLOC(spec.name = strdup(name.text));
		TRY_ALLOC(spec.tracepoint = strdup(*match));
		TRY(finish_spec(specs, host, NULL, spelling, &spec));
	}
	return NULL;
}

/* Finds the first of @pmus that has an event called @name. */
static struct error *find_named_event(const struct host *host, const text_vector *pmus,
				      const char *name, const char **found)
{
	struct suggestion suggestion = suggestion_for(name);
	struct generic_event event;

	for (size_t i = 0; generic_event_at(i, &event); i++)
		suggestion_consider(&suggestion, event.name.text);
	vector_for_each(pmu, pmus) {
		AUTO(text_vector_free) text_vector names = {};

		TRY(pmu_list_events(host, *pmu, &names));
		*found = *pmu;
		if (text_vector_contains(&names, name))
			return NULL;
		suggestion_consider(&suggestion, *pmu);
		vector_for_each(known, &names)
			suggestion_consider(&suggestion, *known);
	}
	return error_usage("unknown event%s",
			   *suggestion.hint ? suggestion.hint : "; see 'ptop list'");
}

static struct error *add_event(event_specs *specs, const struct host *host,
			       const struct spelling *spelling)
{
	AUTO(spec_deinit) struct event_spec spec = {};
	AUTO(text_vector_free) text_vector pmus = {};
	struct generic_event generic;
	const char *pmu = NULL;
	uint64_t raw;

	TRY_ALLOC(spec.name = strdup(spelling->whole));
	if (spelling->terms && pmu_exists(host, spelling->head)) {
		pmu = spelling->head;
		TRY(pmu_select(host, pmu, &spec));
	} else if (generic_event_find(spelling->head, &generic)) {
		spec.attr.type = generic.type;
		spec.attr.config = generic.config;
	} else if (parse_raw(spelling->head, &raw)) {
		spec.attr.type = PERF_TYPE_RAW;
		spec.attr.config = raw;
	} else {
		TRY(pmu_list(host, &pmus));
		TRY(find_named_event(host, &pmus, spelling->head, &pmu));
		TRY(pmu_select(host, pmu, &spec));
		TRY(pmu_apply_terms(host, pmu, spelling->head, &spec));
	}
	return finish_spec(specs, host, pmu, spelling, &spec);
}

static struct error *parse_event(event_specs *specs, const struct host *host, const char *text)
{
	struct spelling spelling = { .whole = text };
	AUTO_FREE char *parts = strdup(text);

	TRY_ALLOC(parts);
	if (strpbrk(text, "{}"))
		return error_usage("groups are not supported; list the events without braces");
	TRY(split_spelling(parts, &spelling));
	return spelling.tracepoint ? add_tracepoints(specs, host, &spelling)
				   : add_event(specs, host, &spelling);
}

/* Commas between slashes separate terms, not events. */
static size_t event_length(const char *list)
{
	bool in_terms = false;
	size_t length = 0;

	for (; list[length] && (in_terms || list[length] != ','); length++)
		in_terms ^= list[length] == '/';
	return length;
}

struct error *event_specs_parse(event_specs *specs, const struct host *host, const char *list)
{
	for (const char *at = list;; at++) {
		at += strspn(at, " ");

		size_t length = event_length(at);
		AUTO_FREE char *text = strndup(at, length);

		TRY_ALLOC(text);
		at += length;
		while (length && text[length - 1] == ' ')
			text[--length] = '\0';
		if (!length)
			return error_usage("an event is missing in '%s'; see 'ptop list'", list);
		TRY(error_wrap(parse_event(specs, host, text), "event '%s'", text));
		if (!*at)
			return NULL;
	}
}
