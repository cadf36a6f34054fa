/* What the user is told about probes. */
#pragma once

#include "collect/probes/probing.h"

/* These go before the probes are placed. */
struct sentence describe_lack(const struct probing *probing);
struct sentence describe_launch(const struct probing *probing);
struct sentence describe_offer(const struct probing *probing);
struct sentence describe_refusal(const struct probing *probing);

/* These tell what the guard has done. */
struct sentence describe_bursts(const struct probing *probing);
struct sentence describe_removal(const struct probing *probing);

/* This is for a collector's explain(). Accepts NULL. */
struct sentence describe_probing(const struct probing *probing);
