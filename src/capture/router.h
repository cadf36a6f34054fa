/*
 * The BPF program that chooses the size of each sample's stack copy; see bpf/router.bpf.c. It needs
 * Linux 5.15 with BTF, the rights of root, and a ptop that was built with libbpf.
 */
#pragma once

#include "base/error.h"
#include "capture/bpf/abi.h"

struct router;

/* Gives NULL, and no error, wherever it cannot be had. Until it is told more, it routes nothing. */
MUST_CHECK struct error *router_open(uint32_t cpus, uint32_t events, struct router **router);
/* Accepts NULL. The program runs until the events that have it are closed. */
void router_close(struct router *router);

struct router_control *router_control(struct router *router);
/* For PERF_EVENT_IOC_SET_BPF. */
int router_program(const struct router *router, uint32_t event);
/* These return 0 or a negated errno value. */
int router_set_output(struct router *router, uint32_t cpu, uint32_t tier, int fd);
int router_grant(struct router *router, int32_t pid, struct copy_grant grant);
void router_revoke(struct router *router, int32_t pid);
