/* The BPF programs that were loaded before ptop could hear of them. */
#pragma once

#include "host/host.h"

/* Sends a KSYMBOL record for each function of each program. */
MUST_CHECK struct error *host_scan_bpf(const struct host *host, record_sink *sink, void *context);
