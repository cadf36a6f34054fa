#include "bpf/libbpf_calls.h"

#include <stdio.h>
#include <sys/mman.h>

__thread struct sentence *libbpf_reason;

/* The first warning is the cause, but the end of the verifier's log tells more. */
int keep_reason(enum libbpf_print_level level, const char *format, va_list arguments)
{
	AUTO_FREE char *text = NULL;

	if (level != LIBBPF_WARN || !libbpf_reason || vasprintf(&text, format, arguments) < 0)
		return 0;

	char *log_end = strstr(text, "\nprocessed ");

	if (log_end) {
		*log_end = '\0';
		*libbpf_reason =
			format_sentence("the verifier says: %s",
					strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text);
	} else if (!*libbpf_reason->text) {
		*libbpf_reason = format_sentence("%.*s", (int)strcspn(text, "\n"), text);
	}
	return 0;
}

int set_entry(const struct bpf_map *map, uint32_t index, int fd)
{
	return bpf_map_update_elem(bpf_map__fd(map), &index, &fd, BPF_ANY);
}

int set_or_delete(const struct bpf_map *map, const void *key, const void *value)
{
	if (value)
		return bpf_map_update_elem(bpf_map__fd(map), key, value, BPF_ANY);
	return bpf_map_delete_elem(bpf_map__fd(map), key);
}

int share_map(struct bpf_object *object, const struct bpf_object *owner, const char *name)
{
	return bpf_map__reuse_fd(bpf_object__find_map_by_name(object, name),
				 bpf_map__fd(bpf_object__find_map_by_name(owner, name)));
}

static bool is_scratch(const char *name)
{
	return !strcmp(name, "drafts") || !strcmp(name, "walk_states");
}

int share_maps(struct bpf_object *object, const struct bpf_object *owner)
{
	struct bpf_map *map;
	int result = 0;

	bpf_object__for_each_map(map, object) {
		struct bpf_map *shared = bpf_object__find_map_by_name(owner, bpf_map__name(map));

		if (shared && !result && !bpf_map__is_internal(map) &&
		    !is_scratch(bpf_map__name(map)))
			result = bpf_map__reuse_fd(map, bpf_map__fd(shared));
	}
	return result;
}

static size_t size_of_array(const struct bpf_map *array)
{
	return (size_t)bpf_map__value_size(array) * bpf_map__max_entries(array);
}

int map_array(const struct bpf_map *array, void **memory)
{
	void *mapped = mmap(NULL, size_of_array(array), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(array), 0);

	if (mapped == MAP_FAILED)
		return -errno;
	*memory = mapped;
	return 0;
}

void unmap_array(const struct bpf_map *array, void *memory)
{
	if (memory)
		munmap(memory, size_of_array(array));
}
