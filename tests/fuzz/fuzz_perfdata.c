/* Any bytes as a perf.data file. */
#include <sys/mman.h>

#include "base/file.h"
#include "perfdata/reader.h"

/* A small compressed input can rightly hold gigabytes. */
#define MAX_READS 64

static struct error *check_record(void *context, const struct record *record)
{
	const struct recording *recording = context;

	if (record->layout->event >= recording->events.count)
		abort();
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
	AUTO(recording_deinit) struct recording recording = {};
	AUTO(contents_deinit) struct contents contents = {};
	AUTO(text_vector_free) text_vector notes = {};
	struct perfdata_reader *reader;
	bool done = false;

	if (failed(write_all(fd, "the input", data, size)) ||
	    failed(perfdata_open(path_format("/proc/self/fd/%d", fd).text, &recording, &contents,
				 &notes, &reader)))
		return 0;
	for (int reads = 0; reads < MAX_READS && !done; reads++)
		if (failed(perfdata_read(reader, check_record, &recording, &done)))
			break;
	perfdata_close(reader);
	return 0;
}
