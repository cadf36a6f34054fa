/*
 * The BPF programs of one capture, as a table of operations so that a test can play them. They need
 * Linux 5.15 with BTF, the rights of root, and a ptop that was built with libbpf. Each is loaded
 * only when it is asked for, and an error tells libbpf's reason.
 */
#pragma once

#include "bpf/abi.h"
#include "bpf/probes.h"
#include "runtime/bpf_walker.h"

struct bpf;

/* An operation that returns an int gives 0 or a negated errno value. */
struct bpf_ops {
	/* Gives a program for PERF_EVENT_IOC_SET_BPF, whose descriptor stays the loader's. */
	struct error *(*load_sampler)(struct bpf *bpf, uint32_t event, int *program);
	int (*set_output)(struct bpf *bpf, uint32_t cpu, uint32_t output, int fd);
	/* A quota also makes a process part of the target. NULL removes it. */
	int (*set_quota)(struct bpf *bpf, int32_t pid, const struct stack_quota *quota);
	/*
	 * Begins to report waits as samples of @event. @cgroup is a directory, or is less than 0.
	 */
	struct error *(*attach_waits)(struct bpf *bpf, uint32_t event, int cgroup);
	void (*detach_waits)(struct bpf *bpf);
	/* The same for the pages that processes touch. @tracked can be read until the close. */
	struct error *(*attach_pages)(struct bpf *bpf, uint32_t event, int cgroup,
				      struct tracked_set **tracked);
	void (*detach_pages)(struct bpf *bpf);
	/* Loads the programs for probes, and places none. They must be closed before this is. */
	struct error *(*open_probes)(struct bpf *bpf, enum probe_purpose purpose, uint32_t event,
				     struct probes **probes);
	/* Gives the program for the interpreter of that name. It is not to be used under a refusal.
	 */
	struct bpf_walker *(*find_walker)(struct bpf *bpf, const char *name);
	void (*close)(struct bpf *bpf);
};

struct bpf {
	const struct bpf_ops *ops;
	struct bpf_settings settings; /* A program gets these as they are when it is loaded. */
	struct bpf_control *control;
	/* This tells why no program may read a process's memory on this kernel, or is NULL. */
	const char *read_refusal;
};

/* Creates the maps that the programs share, and fills in the settings that tell of the kernel. */
MUST_CHECK struct error *bpf_open(uint32_t cpus, struct bpf **bpf);
/* Asks the running kernel, unless its uname, which is given, settles it; see usercopy.h. */
bool bpf_reads_users_safely(const char *release, const char *version);
