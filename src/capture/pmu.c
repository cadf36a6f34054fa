#include "capture/pmu.h"

#include <ctype.h>
#include <errno.h>

#include "base/directory.h"
#include "base/suggest.h"
#include "base/text.h"
#include "record/event_names.h"

#define SYSFS_TEXT_SIZE 4096
/* The high half of a generic event's config can name a PMU. */
#define PMU_TYPE_SHIFT 32

static const char *const common_terms[] = {
	"config", "config1", "config2", "period", "freq", "name"
};

static struct path pmu_path(const struct host *host, const char *pmu, const char *directory,
			    const char *file)
{
	return path_format("%s/bus/event_source/devices/%s/%s%s", host->sys, pmu, directory, file);
}

static bool read_pmu_file(const struct host *host, const char *pmu, const char *directory,
			  const char *file, char text[SYSFS_TEXT_SIZE])
{
	return pmu &&
	       read_small_file(pmu_path(host, pmu, directory, file).text, text, SYSFS_TEXT_SIZE);
}

struct error *pmu_list(const struct host *host, text_vector *names)
{
	return list_directory(pmu_path(host, "", "", "").text, names);
}

struct error *pmu_list_events(const struct host *host, const char *pmu, text_vector *names)
{
	AUTO(text_vector_free) text_vector files = {};

	TRY(list_directory(pmu_path(host, pmu, "events", "").text, &files));
	/* Files such as NAME.scale and NAME.unit only describe an event. */
	vector_for_each(file, &files)
		if (!strchr(*file, '.'))
			TRY(text_vector_add(names, *file, strlen(*file)));
	return NULL;
}

static bool read_type(const struct host *host, const char *pmu, uint32_t *type)
{
	int64_t number;

	if (!read_number_file(pmu_path(host, pmu, "", "type").text, &number))
		return false;
	*type = (uint32_t)number;
	return true;
}

bool pmu_exists(const struct host *host, const char *pmu)
{
	return read_type(host, pmu, &(uint32_t){ 0 });
}

static bool read_cpus(const struct host *host, const char *pmu, const char *file,
		      struct cpu_set *cpus)
{
	char text[SYSFS_TEXT_SIZE];

	return read_pmu_file(host, pmu, "", file, text) && !failed(cpu_set_parse(cpus, text));
}

struct error *pmu_select(const struct host *host, const char *pmu, struct event_spec *spec)
{
	struct cpu_set cpus;

	if (!read_type(host, pmu, &spec->attr.type))
		return error_usage("this machine has no PMU '%s'; see 'ptop list'", pmu);
	if (read_cpus(host, pmu, "cpus", &cpus) || read_cpus(host, pmu, "cpumask", &cpus)) {
		TRY_ALLOC(spec->cpus = malloc(sizeof(cpus)));
		*spec->cpus = cpus;
	}
	return NULL;
}

static __u64 *config_field(struct perf_event_attr *attr, const char *name)
{
	if (!strcmp(name, "config"))
		return &attr->config;
	if (!strcmp(name, "config1"))
		return &attr->config1;
	return !strcmp(name, "config2") ? &attr->config2 : NULL;
}

/* A @format such as "config:0-7,32-35" says where the bits of a value go, lowest first. */
static struct error *apply_format(struct perf_event_attr *attr, const char *term, char *format,
				  uint64_t value)
{
	__u64 *field = config_field(attr, strsep(&format, ":"));
	struct cpu_set bits;

	if (!field || !format || failed(cpu_set_parse(&bits, format)) ||
	    cpu_set_next(&bits, 64) != MAX_CPUS)
		return error_usage("the term '%s' has a format that ptop does not know", term);
	cpu_set_for_each(bit, &bits) {
		*field = (*field & ~((uint64_t)1 << bit)) | (value & 1) << bit;
		value >>= 1;
	}
	if (value)
		return error_usage("the value of '%s' does not fit in its %u bits", term,
				   cpu_set_count(&bits));
	return NULL;
}

static struct error *parse_value(const char *term, const char *text, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, starts_with(text, "0x") || starts_with(text, "0X") ? 16 : 10);
	if (errno || *end || !isdigit((unsigned char)*text))
		return error_usage("the term '%s' needs a number, not '%s'", term, text);
	return NULL;
}

static struct error *unknown_term(const struct host *host, const char *pmu, const char *term)
{
	AUTO(text_vector_free) text_vector known = {};
	struct suggestion suggestion = suggestion_for(term);

	if (pmu) {
		TRY(list_directory(pmu_path(host, pmu, "format", "").text, &known));
		TRY(pmu_list_events(host, pmu, &known));
	}
	vector_for_each(name, &known)
		suggestion_consider(&suggestion, *name);
	for (size_t i = 0; i < ARRAY_SIZE(common_terms); i++)
		suggestion_consider(&suggestion, common_terms[i]);
	return error_usage("unknown term '%s'%s", term, suggestion.hint);
}

static struct error *set_rate(struct perf_event_attr *attr, const char *term, uint64_t value)
{
	if (!value || value > INT64_MAX)
		return error_usage("the term '%s' must be from 1 to 2^63 - 1", term);
	attr->freq = !strcmp(term, "freq");
	attr->sample_period = value;
	return NULL;
}

/* Takes "term=value", or "term" for a value of 1. */
static struct error *apply_setting(const struct host *host, const char *pmu, char *setting,
				   struct event_spec *spec)
{
	const char *term = strsep(&setting, "=");
	__u64 *field = config_field(&spec->attr, term);
	char format[SYSFS_TEXT_SIZE];
	uint64_t value = 1;

	if (!strcmp(term, "name")) {
		if (!setting || !*setting)
			return error_usage("the term 'name' needs a value");
		free(spec->name);
		TRY_ALLOC(spec->name = strdup(setting));
		return NULL;
	}
	if (setting)
		TRY(parse_value(term, setting, &value));
	if (!strcmp(term, "period") || !strcmp(term, "freq"))
		return set_rate(&spec->attr, term, value);
	if (field) {
		*field = value;
		return NULL;
	}
	if (!read_pmu_file(host, pmu, "format/", term, format))
		return unknown_term(host, pmu, term);
	return apply_format(&spec->attr, term, format, value);
}

static struct error *apply_definition(const struct host *host, const char *pmu,
				      const char *definition, struct event_spec *spec)
{
	AUTO(text_vector_free) text_vector settings = {};

	TRY(text_vector_split(&settings, definition));
	/* A question mark stands for a value that the user supplies. */
	vector_for_each(setting, &settings)
		if (!ends_with(*setting, "=?"))
			TRY(apply_setting(host, pmu, *setting, spec));
	return NULL;
}

/* As in cpu_atom/cycles/. */
static bool apply_generic_name(const char *name, struct event_spec *spec)
{
	struct generic_event event;

	if (!generic_event_find(name, &event) || event.type == PERF_TYPE_SOFTWARE ||
	    !(spec->cpus || spec->attr.type == PERF_TYPE_RAW))
		return false;
	spec->attr.config = event.config;
	if (spec->cpus)
		spec->attr.config |= (uint64_t)spec->attr.type << PMU_TYPE_SHIFT;
	spec->attr.type = event.type;
	return true;
}

struct error *pmu_apply_terms(const struct host *host, const char *pmu, const char *list,
			      struct event_spec *spec)
{
	AUTO(text_vector_free) text_vector terms = {};
	char definition[SYSFS_TEXT_SIZE];

	if (*list)
		TRY(text_vector_split(&terms, list));
	vector_for_each(term, &terms) {
		if (read_pmu_file(host, pmu, "events/", *term, definition))
			TRY(apply_definition(host, pmu, definition, spec));
		else if (!pmu || !apply_generic_name(*term, spec))
			TRY(apply_setting(host, pmu, *term, spec));
	}
	return NULL;
}

struct error *pmu_core_types(const struct host *host, core_types *types)
{
	AUTO(text_vector_free) text_vector names = {};
	struct core_type type;

	types->count = 0;
	TRY(pmu_list(host, &names));
	vector_for_each(name, &names)
		if (read_cpus(host, *name, "cpus", &type.cpus) && read_type(host, *name, &type.pmu))
			TRY(vector_push(types, type));
	if (types->count == 1)
		types->count = 0;
	return NULL;
}

bool pmu_address_core(const core_types *types, uint32_t cpu, struct perf_event_attr *attr)
{
	bool is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;

	if (is_generic ? attr->config >> PMU_TYPE_SHIFT : attr->type != PERF_TYPE_RAW)
		return false;
	vector_for_each(type, types) {
		if (!cpu_set_has(&type->cpus, cpu))
			continue;
		if (is_generic)
			attr->config |= (uint64_t)type->pmu << PMU_TYPE_SHIFT;
		else
			attr->type = type->pmu;
		return true;
	}
	return false;
}
