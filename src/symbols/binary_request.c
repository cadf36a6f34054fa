/* From a binary of the registry to the request by which any thread can find its files. */
#include <sys/utsname.h>

#include "base/text.h"
#include "symbols/registry.h"

static struct utsname this_machine(void)
{
	struct utsname names = {};

	uname(&names);
	return names;
}

bool binaries_maybe_this_host(const struct binaries *binaries)
{
	const struct recording *recording = binaries->config.recording;

	if (binaries->config.live || !recording)
		return true;

	struct utsname names = this_machine();

	return (!*recording->hostname || !strcmp(recording->hostname, names.nodename)) &&
	       (!*recording->architecture || !strcmp(recording->architecture, names.machine));
}

void binaries_make_request(const struct binaries *binaries, const struct binary_identity *identity,
			   const struct mapped_by *where, struct binary_request *request)
{
	const struct binaries_config *config = &binaries->config;
	const struct recording *recording = config->recording;

	*request = (struct binary_request){
		.identity = *identity,
		.path = path_format("%s", identity->path),
		.cache = binaries->cache,
		.kernel_image = binaries->kernel_image,
		.where = *where,
		.host = config->host,
		.recorded_before = config->recorded_before,
		.live = config->live,
		.maybe_this_host = binaries_maybe_this_host(binaries),
	};
	request->identity.path = NULL;
	if (!recording)
		return;
	text_copy(request->release, sizeof(request->release), recording->release);
	request->same_kernel_release = request->maybe_this_host && *recording->hostname &&
				       !strcmp(recording->release, this_machine().release);
}

void binary_make_request(const struct binary *binary, struct binary_request *request)
{
	const struct binary_state *state = state_of(binary);
	const struct recording *recording = state->registry->config.recording;

	binaries_make_request(state->registry, &binary->identity, &state->where, request);
	if (state->registry->config.live)
		request->mapped_before = state->first_seen;
	if (state->symbols)
		request->known_debug = state->symbols->debug_file;
	/* A file written during the recording may not be the one that ran. Its names are saved. */
	if ((state->has_saved_names || state->saved_unknown) && recording &&
	    recording->wall_reference)
		request->recorded_before = MIN(request->recorded_before, recording->wall_reference);
}

struct workers *binary_workers(const struct binary *binary)
{
	const struct binaries_config *config = &state_of(binary)->registry->config;

	return config->live ? config->workers : NULL;
}

struct inspection {
	struct binary_request request;
	binary_inspector *inspect;
	max_align_t data[];
};

static void run_inspection(void *context)
{
	struct inspection *inspection = context;
	AUTO_CLOSE int fd = request_open(&inspection->request);

	inspection->inspect(fd, inspection->data);
}

static void note_late_inspection(struct late_result *late, void *data)
{
	if (data)
		binary_bump_epoch(
			&CONTAINER_OF(late, struct binary_state, late_inspection)->binary);
}

bool binary_inspect(struct binary *binary, const struct mapped_by *where, binary_inspector *inspect,
		    void *data, size_t size)
{
	struct late_result *late = &state_of(binary)->late_inspection;
	AUTO_FREE struct inspection *inspection =
		late->job ? NULL : malloc(sizeof(*inspection) + size);
	struct worker_call call = { .run = run_inspection,
				    .data = inspection,
				    .size = sizeof(*inspection) + size,
				    .key = binary->serial,
				    .late = late };

	if (!inspection)
		return false;
	binary_make_request(binary, &inspection->request);
	if (where)
		inspection->request.where = *where;
	inspection->inspect = inspect;
	memcpy(inspection->data, data, size);
	late->take = note_late_inspection;
	if (!workers_call(binary_workers(binary), call))
		return false;
	memcpy(data, inspection->data, size);
	return true;
}
