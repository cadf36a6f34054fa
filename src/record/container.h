/* What the path of a cgroup says about who runs in it. */
#pragma once

#include "base/buffer.h"

/*
 * Appends the pod and container, with their ids shortened; or else the systemd unit, after the
 * machines and units that it lies in; or else nothing.
 */
void container_of_cgroup(struct buffer *out, const char *path);
