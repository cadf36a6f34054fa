/* The performance monitoring units that sysfs describes. */
#pragma once

#include "capture/events.h"

/* One kind of core in a machine that has several. */
struct core_type {
	uint32_t pmu;
	struct cpu_set cpus;
};

typedef VECTOR(struct core_type) core_types;

MUST_CHECK struct error *pmu_list(const struct host *host, text_vector *names);
/* The events that @pmu has names for. */
MUST_CHECK struct error *pmu_list_events(const struct host *host, const char *pmu,
					 text_vector *names);
bool pmu_exists(const struct host *host, const char *pmu);

/* Makes @spec an event of @pmu: sets its type and its CPUs. */
MUST_CHECK struct error *pmu_select(const struct host *host, const char *pmu,
				    struct event_spec *spec);
/* Applies "term=value,event-name,...". Without a @pmu, only the terms that every event takes. */
MUST_CHECK struct error *pmu_apply_terms(const struct host *host, const char *pmu,
					 const char *terms, struct event_spec *spec);

/* None unless the CPU is hybrid. */
MUST_CHECK struct error *pmu_core_types(const struct host *host, core_types *types);
/* Addresses a generic or raw event to the PMU of @cpu. False if there was nothing to change. */
bool pmu_address_core(const core_types *types, uint32_t cpu, struct perf_event_attr *attr);
