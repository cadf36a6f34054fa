#include "perfdata/contents.h"

void contents_deinit(struct contents *contents)
{
	vector_for_each(entry, &contents->build_ids)
		free(entry->path);
	vector_for_each(binary, &contents->binaries) {
		vector_for_each(name, &binary->names)
			free((char *)name->name);
		vector_free(&binary->names);
		free((char *)binary->identity.path);
	}
	vector_for_each(reading, &contents->readings)
		free(reading->changes);
	vector_free(&contents->build_ids);
	vector_free(&contents->binaries);
	vector_free(&contents->readings);
	vector_free(&contents->losses);
	vector_free(&contents->gaps);
	vector_free(&contents->pauses);
	*contents = (struct contents){};
}
