/* Any bytes as an ELF file, in which probes are planned. */
#include <sys/mman.h>

#include "base/file.h"
#include "probe/plan.h"

#define OFFSETS_TRIED 4

static void check_plan(const struct probe_plan *plan, size_t file_size)
{
	size_t entries = 0;

	if (plan->functions.count > MAX_PROBED_FUNCTIONS || plan->sites.count > MAX_PROBE_SITES)
		abort();
	vector_for_each(site, &plan->sites) {
		if (site->offset >= file_size || site->function >= plan->functions.count)
			abort();
		for (const struct probe_site *other = plan->sites.items; other < site; other++)
			if (other->offset == site->offset)
				abort();
		entries += !!(site->roles & PROBE_ENTRY);
	}
	if (entries != plan->functions.count)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(probe_plan_deinit) struct probe_plan plan = {};
	AUTO_CLOSE int fd = memfd_create("binary", MFD_CLOEXEC);
	struct plan_files files = { .binary = fd, .debug = -1 };
	struct probe_site site;

	if (fd < 0 || failed(write_all(fd, "binary", data, size)))
		return 0;
	error_free(plan_allocator(&plan, files));
	error_free(plan_calls_by_name(&plan, files, "work"));
	for (size_t i = 0; i < OFFSETS_TRIED; i++) {
		uint64_t offset = size * i / OFFSETS_TRIED;

		error_free(plan_calls_at(&plan, files, offset));
		if (plan_return_site(fd, offset, &site) && site.offset >= size)
			abort();
	}
	check_plan(&plan, size);
	return 0;
}
