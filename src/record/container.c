#include "record/container.h"

#include <ctype.h>

#include "base/file.h"
#include "base/text.h"

#define HEX "0123456789abcdef"
#define FULL_ID_LENGTH 64
/* As docker ps and crictl ps show them. */
#define SHORT_ID_LENGTH 12
#define POD_UID_LENGTH 32

/* In docker-ID.scope, cri-containerd-ID.scope, libpod-ID.scope or a bare ID. */
static const char *find_id(const char *part)
{
	for (const char *at = part; *at; at += strspn(at, HEX) ?: 1)
		if (strspn(at, HEX) == FULL_ID_LENGTH)
			return at;
	return NULL;
}

/*
 * Kubernetes has podUID, or kubepods-burstable-podUID.slice where systemd has made the dashes
 * underscores. Podman has machine-libpod_pod_ID.slice, or a bare ID below libpod_parent.
 */
static const char *find_pod(const char *part, const char *parent)
{
	const char *podman = strstr(part, "libpod_pod_");

	if (podman)
		return find_id(podman);
	if (!strcmp(parent, "libpod_parent") && find_id(part) == part)
		return part;
	for (const char *at = part; (at = strstr(at, "pod")); at++)
		if (strspn(at + strlen("pod"), HEX "-_") >= POD_UID_LENGTH &&
		    isxdigit((unsigned char)at[strlen("pod")]))
			return at + strlen("pod");
	return NULL;
}

/* The name of an LXC container, or of a systemd unit, or else NULL. */
static const char *find_unit(const char *part, const char *parent)
{
	if (starts_with(part, "lxc.payload."))
		return part + strlen("lxc.payload.");
	if (!strcmp(parent, "lxc") || !strcmp(parent, "lxc.payload") ||
	    ends_with(part, ".service") || ends_with(part, ".scope"))
		return part;
	return NULL;
}

void container_of_cgroup(struct buffer *out, const char *path)
{
	AUTO_BUFFER struct buffer units = {};
	struct path copy = path_format("%s", path);
	const char *pod = NULL, *id = NULL, *parent = "";
	char *rest = copy.text;

	for (const char *part; (part = strsep(&rest, "/")); parent = part) {
		const char *own_pod = find_pod(part, parent), *unit = find_unit(part, parent);
		const char *own_id = find_id(part);

		pod = own_pod ?: pod;
		if (own_id && own_id != own_pod)
			id = own_id;
		/*
		 * A machine or a user's manager has units of its own, which may be named as the
		 * host's.
		 */
		if (unit)
			buffer_printf(&units, "%s%s", units.size ? "/" : "", unit);
	}
	if (pod)
		buffer_printf(out, "pod-%.8s%s", pod, id ? "/" : "");
	if (id)
		buffer_printf(out, "%.*s", SHORT_ID_LENGTH, id);
	if (!pod && !id)
		buffer_add(out, units.data, units.size);
	out->failed |= units.failed;
}
