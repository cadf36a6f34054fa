/* Places and removes uprobes: many by one link where the kernel can, and else one by one. */
#pragma once

#include "bpf/libbpf_calls.h"
#include "bpf/probes.h"

/* A program for links of many probes must be loaded with this as its expected attach type. */
#define ATTACH_UPROBE_MULTI 48

/* Whether the kernel has such links, and lets them cover all threads of a process. */
bool has_uprobe_multi(void);

/* These are as the operations of struct probes_ops. */
MUST_CHECK struct error *uprobes_attach(const struct bpf_program *program, int file,
					const probe_points *points, int32_t pid, uint16_t slot,
					struct probe_link **link);
void uprobes_detach(struct probe_link *link);
