#include "collect/probes/planning.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/thread.h"
#include "host/tasks.h"
#include "symbols/binary_private.h"

#define MAX_RETURN_SITES 256

/* A job may outlive the planner, so it has copies of all that the worker reads. */
struct plan_job {
	struct job job;
	struct planner *planner; /* It is NULL once nobody wants the result. */

	/* A probe is on an inode, so another copy of the same build would not do. */
	struct path paths[2];
	uint64_t expected_inode; /* The second path must lead to this. */
	struct binary_request request;
	bool has_request;
	enum probe_purpose purpose;
	text_vector names;
	uint64_t offset;
	struct planned_file planned;
};

/* Gives the function that @name means in the file, or NULL if it is of another object. */
static const char *function_in(const char *name, const char *path)
{
	const char *colon = name;

	/* Two colons in a row are part of a C++ or Rust name. */
	while ((colon = strchr(colon, ':')) && colon[1] == ':')
		colon += strspn(colon, ":");
	/* So is one after a bracket, as in an ABI tag. */
	if (!colon || strcspn(name, "([< ") < (size_t)(colon - name))
		return name;

	struct path object = path_format("%.*s", (int)(colon - name), name);
	const char *own = strchr(object.text, '/') ? path : base_name(path);

	if (!fnmatch(object.text, own, 0))
		return colon + 1;
	/* The kernel gives whole paths, so a relative one can only be matched with their end. */
	if (starts_with(object.text, "./"))
		return ends_with(path, object.text + 1) ? colon + 1 : NULL;
	if (*object.text != '/' && ends_with(path, path_format("/%s", object.text).text))
		return colon + 1;
	/* "libc" and "libc.so" are enough for libc.so.6. */
	return starts_with(own, object.text) && strchr(".-", own[strlen(object.text)]) ? colon + 1
										       : NULL;
}

static struct error *plan_by_names(struct plan_job *job, struct plan_files files)
{
	struct planned_file *planned = &job->planned;

	for (size_t i = 0; i < job->names.count; i++) {
		const char *function = function_in(job->names.items[i], planned->path.text);
		size_t before = planned->plan.functions.count;

		if (function)
			TRY(plan_calls_by_name(&planned->plan, files, function));
		planned->found_names |= (uint64_t)(planned->plan.functions.count > before) << i;
	}
	return NULL;
}

static struct error *plan_file(struct plan_job *job)
{
	struct planned_file *planned = &job->planned;
	struct probe_site site;

	if (planned->is_return_site)
		return plan_return_site(planned->file, job->offset, &site)
			       ? vector_push(&planned->plan.sites, site)
			       : NULL;

	AUTO_CLOSE int debug =
		job->has_request ? request_open_debug(&job->request, planned->file) : -1;
	struct plan_files files = { .binary = planned->file, .debug = debug };

	if (job->purpose == FOR_HEAP)
		return plan_allocator(&planned->plan, files);
	return job->names.count ? plan_by_names(job, files)
				: plan_calls_at(&planned->plan, files, job->offset);
}

static void run(struct job *generic)
{
	struct plan_job *job = CONTAINER_OF(generic, struct plan_job, job);
	struct planned_file *planned = &job->planned;
	AUTO_CLOSE int file = open_regular(job->paths[0].text);
	bool is_by_name = file < 0;
	struct stat status;

	if (is_by_name)
		file = open_regular(job->paths[1].text);
	if (file < 0 || fstat(file, &status) || !is_stored_file(file) ||
	    (is_by_name && status.st_ino != job->expected_inode))
		return;
	planned->file = file;
	planned->device = status.st_dev;
	planned->inode = status.st_ino;
	planned->refusal = plan_file(job);
	if (planned->plan.sites.count)
		file = -1;
	else
		planned->file = -1;
}

static void abandon(struct job *generic)
{
	struct plan_job *job = CONTAINER_OF(generic, struct plan_job, job);
	struct planner *planner = TAKE(job->planner);

	for (size_t i = 0; planner && i < planner->jobs.count; i++)
		if (planner->jobs.items[i] == job)
			vector_splice(&planner->jobs, i, 1, 0);
}

static void free_job(struct plan_job *job)
{
	close_in_background(job->planned.file);
	probe_plan_deinit(&job->planned.plan);
	error_free(job->planned.refusal);
	text_vector_free(&job->names);
	free(job);
}

static void finish(struct job *generic)
{
	struct plan_job *job = CONTAINER_OF(generic, struct plan_job, job);
	struct planner *planner = job->planner;

	abandon(generic);
	if (planner)
		planner->take(planner, &job->planned);
	free_job(job);
}

void planner_deinit(struct planner *planner)
{
	vector_for_each(job, &planner->jobs)
		(*job)->planner = NULL;
	vector_free(&planner->jobs);
	map_deinit(&planner->seen);
}

/* The caller fills in the job and submits it. */
static struct error *new_job(struct planner *planner, const char *path, struct plan_job **result)
{
	struct plan_job *job;

	TRY(vector_reserve(&planner->jobs, planner->jobs.count + 1));
	TRY_ALLOC(job = calloc(1, sizeof(*job)));
	job->job = (struct job){ .run = run, .finish = finish, .overdue = abandon };
	job->planner = planner;
	job->purpose = planner->subject->purpose;
	job->offset = planner->subject->offset;
	job->planned.file = -1;
	job->planned.path = path_undeleted(path);

	struct error *error = text_vector_copy(&job->names, &planner->subject->names);

	if (error)
		free_job(job);
	else
		planner->jobs.items[planner->jobs.count++] = *result = job;
	return error;
}

struct error *planner_add_program(struct planner *planner, const char *path)
{
	struct plan_job *job;

	TRY(new_job(planner, path, &job));
	job->paths[0] = path_format("%s", path);
	workers_submit(planner->workers, &job->job);
	return NULL;
}

struct survey {
	struct planner *planner;
	const struct process *process;
	uint64_t return_address; /* If this is not 0, only its mapping is wanted. */
};

static struct error *submit_mapping(const struct survey *survey, const struct mmap_record *mmap,
				    const struct binary *binary)
{
	const char *proc = survey->planner->machine->host->proc;
	int32_t pid = survey->process->pid;
	struct plan_job *job;

	TRY(new_job(survey->planner, mmap->path, &job));
	job->paths[0] = path_format("%s/%d/map_files/%" PRIx64 "-%" PRIx64, proc, pid, mmap->start,
				    mmap->start + mmap->length);
	job->paths[1] = path_format("%s/%d/root%s", proc, pid, mmap->path);
	job->expected_inode = mmap->inode;
	job->has_request = binary;
	if (binary) {
		binary_make_request(binary, &job->request);
		job->request.where = process_mapped_by(survey->process, pid, mmap->start,
						       mmap->start + mmap->length);
	}
	job->planned.is_return_site = survey->return_address;
	if (survey->return_address)
		job->offset = survey->return_address - mmap->start + mmap->offset;
	workers_submit(survey->planner->workers, &job->job);
	return NULL;
}

static struct error *survey_mapping(void *context, const struct record *record)
{
	const struct survey *survey = context;
	const struct mmap_record *mmap = &record->mmap;
	const struct probe_subject *subject = survey->planner->subject;
	const struct vma *vma = space_find(&survey->process->space, mmap->start);
	uint64_t key = hash_mix(pair_key(mmap->major, mmap->minor), mmap->inode);

	if (!mmap->inode || *mmap->path != '/')
		return NULL;
	if (survey->return_address) {
		if (survey->return_address - mmap->start >= mmap->length)
			return NULL;
		key = hash_mix(key, survey->return_address - mmap->start + mmap->offset);
	} else if (!vma || (subject->binary && vma->mapping->binary != subject->binary)) {
		/* The record of a mapping that is not known yet will bring another survey. */
		return NULL;
	}
	if (map_get(&survey->planner->seen, key))
		return NULL;
	TRY(map_set(&survey->planner->seen, key, true));
	return submit_mapping(survey, mmap, vma ? vma->mapping->binary : NULL);
}

/* A process that does not answer is passed over, like one that has gone. */
static struct error *take_survey(struct survey survey)
{
	int32_t pid = survey.process->pid;
	struct error *error =
		host_scan_maps(survey.planner->machine->host, pid, pid, survey_mapping, &survey);

	if (error != error_no_memory())
		error_free(TAKE(error));
	return error;
}

struct error *planner_survey(struct planner *planner, int32_t pid)
{
	const struct process *process = machine_find_process(planner->machine, pid);

	return process ? take_survey((struct survey){ .planner = planner, .process = process })
		       : NULL;
}

struct error *planner_add_return_site(struct planner *planner, const struct process *process,
				      uint64_t address)
{
	const struct vma *vma = space_find(&process->space, address);

	if (!vma || planner->return_sites == MAX_RETURN_SITES)
		return NULL;

	uint64_t key = hash_mix(vma->mapping->serial, address);

	if (map_get(&planner->seen, key))
		return NULL;
	TRY(map_set(&planner->seen, key, true));

	size_t before = planner->jobs.count;

	TRY(take_survey((struct survey){
		.planner = planner, .process = process, .return_address = address }));
	planner->return_sites += planner->jobs.count > before;
	return NULL;
}
