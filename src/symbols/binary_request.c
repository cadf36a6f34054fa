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
	if (state->symbols)
		request->known_debug = state->symbols->debug_file;
	/* A file written during the recording may not be the one that ran. Its names are saved. */
	if ((state->has_saved_names || state->saved_unknown) && recording &&
	    recording->wall_reference)
		request->recorded_before = MIN(request->recorded_before, recording->wall_reference);
}

int binary_open(const struct binary *binary)
{
	struct binary_request request;

	binary_make_request(binary, &request);
	return request_open(&request);
}

int binary_open_mapped(const struct binary *binary, const struct mapped_by *where)
{
	struct binary_request request;

	binaries_make_request(state_of(binary)->registry, &binary->identity, where, &request);
	return request_open(&request);
}

int binary_open_debug(const struct binary *binary)
{
	struct binary_request request;

	binary_make_request(binary, &request);
	request.is_urgent = request.live;

	AUTO_CLOSE int fd = request_open(&request);

	return request_open_debug(&request, fd);
}
