#include "record/container.h"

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

/* In podUID, or kubepods-burstable-podUID.slice where systemd has made the dashes underscores. */
static const char *find_pod(const char *part)
{
	for (const char *at = part; (at = strstr(at, "pod")); at++)
		if (strspn(at + strlen("pod"), HEX "-_") >= POD_UID_LENGTH &&
		    at[strlen("pod")] != '-')
			return at + strlen("pod");
	return NULL;
}

void container_of_cgroup(struct buffer *out, const char *path)
{
	struct path copy = path_format("%s", path);
	const char *pod = NULL, *id = NULL, *unit = NULL, *previous = "";
	char *rest = copy.text;

	for (const char *part; (part = strsep(&rest, "/")); previous = part) {
		pod = find_pod(part) ?: pod;
		id = find_id(part) ?: id;
		if (starts_with(part, "lxc.payload."))
			unit = part + strlen("lxc.payload.");
		else if (!strcmp(previous, "lxc") || ends_with(part, ".service") ||
			 ends_with(part, ".scope"))
			unit = part;
	}
	if (pod)
		buffer_printf(out, "pod-%.8s%s", pod, id ? "/" : "");
	if (id)
		buffer_printf(out, "%.*s", SHORT_ID_LENGTH, id);
	if (!pod && !id && unit)
		buffer_puts(out, unit);
}
