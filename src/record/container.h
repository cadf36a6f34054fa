/* What the path of a cgroup says about who runs in it. */
#pragma once

#include "base/buffer.h"

/* Appends the pod and container, or else the systemd unit, or else nothing. Ids are shortened. */
void container_of_cgroup(struct buffer *out, const char *path);
