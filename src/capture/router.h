/*
 * The BPF program that chooses the size of each sample's stack copy; see bpf/router.bpf.c. It needs
 * Linux 5.15 with BTF, the rights of root, and a ptop that was built with libbpf.
 */
#pragma once

#include "base/error.h"
#include "capture/bpf/abi.h"

struct router;

struct router_config {
	uint32_t cpus, events;
	bool wants_python;
};

/* Gives NULL, and no error, wherever it cannot be had. Until it is told more, it routes nothing. */
MUST_CHECK struct error *router_open(struct router_config config, struct router **router);
/* Accepts NULL. The program runs until the events that have it are closed. */
void router_close(struct router *router);

struct router_control *router_control(struct router *router);
/* For PERF_EVENT_IOC_SET_BPF. */
int router_program(const struct router *router, uint32_t event);

enum router_map {
	MAP_OUTPUTS,
	MAP_GRANTS,
	MAP_PYTHONS,
	MAP_INTERPRETERS,
	MAP_CGROUPS,
	ROUTER_MAPS
};

/* The types of the keys and values are in the programs. Returns 0 or a negated errno value. */
int router_set(struct router *router, enum router_map map, const void *key, const void *value);
void router_remove(struct router *router, enum router_map map, const void *key);

/* Loads and starts the programs that sample waits, if this kernel can. See bpf/waits.h. */
bool router_attach_waits(struct router *router);
void router_detach_waits(struct router *router);

bool router_walks_python(const struct router *router);
/* Passes on the code objects that have been met since the last call. */
typedef struct error *definition_sink(void *context, const struct python_definition *definition);
MUST_CHECK struct error *router_take_definitions(struct router *router, definition_sink *sink,
						 void *context);

/* From what uname says. On some kernels, reading user memory in an interrupt can hang the machine.
 */
bool kernel_reads_users_safely(const char *release, const char *version);
