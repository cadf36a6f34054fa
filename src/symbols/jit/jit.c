#include "symbols/jit/jit.h"

#define MAX_READ_AT_ONCE GIB
/* Entries looked at in one refresh. A line of a real map takes some dozens. */
#define MAX_SEARCHED (128 * MIB)

struct jit *jit_new(int32_t pid, uint64_t not_before)
{
	struct jit *jit = malloc(sizeof(*jit));

	if (jit)
		*jit = (struct jit){ .files = jit_files_new(pid, not_before) };
	return jit;
}

void jit_free(struct jit *jit)
{
	if (!jit)
		return;
	jit_files_finish(&jit->files);
	code_map_deinit(&jit->code);
	free(jit->dump_path);
	free(jit);
}

static void look_again(struct jit *jit)
{
	jit->files.next_look = 0;
	jit->files.is_finished = false;
}

struct error *jit_set_dump(struct jit *jit, const char *path, uint64_t inode)
{
	if (jit->dump_path)
		return NULL;
	TRY_ALLOC(jit->dump_path = strdup(path));
	jit->mapped_inode = inode;
	look_again(jit);
	return NULL;
}

/* Files that pile entries on one address would take quadratic time, so they are given up on. */
static const struct code_entry *search(struct jit *jit, uint64_t address, uint64_t time,
				       uint64_t *searched)
{
	struct code_map *map = &jit->code;

	if (*searched > MAX_SEARCHED)
		code_map_close(map, jit->files.read_at);
	if (map->is_full)
		return NULL;
	return code_map_entry(map, code_map_search(map, address, time, searched));
}

static bool is_known(struct jit *jit, const struct announced_code *code, const char *name,
		     uint64_t *searched)
{
	const struct code_entry *entry = search(jit, code->entry.start, UINT64_MAX, searched);

	return entry && entry->start == code->entry.start && entry->size == code->entry.size &&
	       !strncmp(code_map_name(&jit->code, entry), name, code->name_length) &&
	       !code_map_name(&jit->code, entry)[code->name_length];
}

static struct error *add_moved(struct jit *jit, const struct announced_code *code,
			       uint64_t *searched)
{
	const struct code_entry *moved =
		search(jit, code->moved_from, code->entry.latest, searched);

	if (!moved)
		return NULL;

	AUTO_FREE char *name = strdup(code_map_name(&jit->code, moved));

	TRY_ALLOC(name);
	return code_map_add(&jit->code, code->entry, name, strlen(name));
}

static struct error *add_announced(struct jit *jit, const struct jit_look *look, uint64_t *searched)
{
	vector_for_each(code, &look->announced) {
		const char *name = look->names.data + code->name;

		if (code->has_moved)
			TRY(add_moved(jit, code, searched));
		else if (!code->may_be_known || !is_known(jit, code, name, searched))
			TRY(code_map_add(&jit->code, code->entry, name, code->name_length));
	}
	return NULL;
}

static void disown_descriptors(struct jit_files *files)
{
	files->tmp_fd = files->map_fd = files->dump_fd = -1;
}

static void discard_look(void *data)
{
	struct jit_look *look = data;

	jit_files_finish(&look->files);
	vector_free(&look->announced);
	buffer_deinit(&look->names);
	error_free(TAKE(look->error));
}

static struct error *take_look(struct jit *jit, struct jit_look *look, uint64_t *searched)
{
	struct error *error = add_announced(jit, look, searched);

	jit->files = look->files;
	jit->answer = JIT_ANSWERED;
	disown_descriptors(&look->files);
	if (!error)
		error = TAKE(look->error);
	discard_look(look);
	return error;
}

struct error *jit_refresh(struct jit *jit, struct jit_look *look, bool thorough,
			  struct workers *workers, struct late_result *late)
{
	struct worker_call call = { .run = jit_files_look,
				    .data = look,
				    .size = sizeof(*look),
				    .discard = discard_look,
				    .key = jit->files.pid,
				    .late = late };
	uint64_t looks_left = thorough || !look->live ? MAX_READ_AT_ONCE / MAX_READ_PER_LOOK : 1;
	uint64_t searched = 0;

	if (jit->dump_path)
		look->dump_path = path_format("%s", jit->dump_path);
	look->mapped_inode = jit->mapped_inode;
	do {
		look->files = jit->files;
		if (!workers_call(workers, call)) {
			jit->answer = late->job ? JIT_LATE : JIT_OVERDUE;
			if (late->job)
				disown_descriptors(&jit->files);
			return NULL;
		}
		TRY(take_look(jit, look, &searched));
	} while (jit->files.is_behind && --looks_left);
	if (!look->live)
		jit_files_finish(&jit->files);
	return NULL;
}

struct error *jit_take_late(struct jit *jit, struct jit_look *look)
{
	uint64_t searched = 0, now = clock_now();

	if (!look) {
		jit->answer = JIT_OVERDUE;
		return NULL;
	}
	/* A line of a map has no time, and may have been written while the look was waiting. */
	vector_for_each(code, &look->announced)
		if (code->entry.latest > code->entry.earliest)
			code->entry.latest = MAX(code->entry.latest, now);
	TRY(take_look(jit, look, &searched));
	if (jit->dump_path && !*look->dump_path.text)
		look_again(jit);
	return NULL;
}

struct dump_reading {
	struct path path;
	uint64_t inode, offset, size;
	bool is_read;
	uint8_t bytes[];
};

static void read_dump(void *data)
{
	struct dump_reading *reading = data;
	AUTO_CLOSE int fd = open_regular(reading->path.text);
	struct stat status;

	reading->is_read = !fstat(fd, &status) && status.st_ino == reading->inode &&
			   read_exactly(fd, reading->bytes, reading->size, reading->offset);
}

bool jit_read_dump(const struct jit *jit, struct workers *workers, uint64_t offset, void *bytes,
		   size_t size)
{
	const struct jit_files *files = &jit->files;
	AUTO_FREE struct dump_reading *reading = calloc(1, sizeof(*reading) + size);
	struct worker_call call = { .run = read_dump,
				    .data = reading,
				    .size = sizeof(*reading) + size,
				    .key = files->pid };

	if (!reading || !files->dump_inode)
		return false;
	*reading = (struct dump_reading){ .path = files->dump_fd >= 0
							  ? path_of_fd(files->dump_fd)
							  : path_format("%s", jit->dump_path),
					  .inode = files->dump_inode,
					  .offset = offset,
					  .size = size };
	if (!workers_call(workers, call) || !reading->is_read)
		return false;
	memcpy(bytes, reading->bytes, size);
	return true;
}
