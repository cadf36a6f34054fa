/* Finds the processes that run HotSpot, and has their frames and threads read. */
#include "base/text.h"
#include "record/items.h"
#include "runtime/hotspot/jvm.h"
#include "runtime/hotspot/unread.h"

/* A thread that another renames does not tell the kernel, so its name is read again after this. */
#define NAME_LIFE (10 * SECOND)
/* A new thread gets its name after a moment. One that has none is tried less and less often. */
#define NAME_RETRY_TIME (50 * MILLISECOND)

struct hotspot_image {
	struct runtime_image image;
	struct jvm_file file; /* It is read when a live process first needs it. */
};

static bool is_likely(const char *name)
{
	return !strcmp(name, "libjvm.so");
}

static struct error *give_up(struct runtime_instance *instance, uint32_t version)
{
	struct label name = version ? format_label("Java %u", version) : format_label("This Java");

	instance->is_unreadable = true;
	return text_vector_note(
		instance->image->runtime->all->notes,
		"%s is shown by its native frames, as ptop reads only HotSpot %d to %d "
		"on x86-64; J or --attach-jvm asks it for its names",
		name.text, OLDEST_JDK, NEWEST_JDK);
}

/* After an upgrade of the JDK, the file can be reached only through its mapping. */
static bool inspect(struct hotspot_image *image, const struct process *process)
{
	const struct vma *vma = space_next(&process->space, 0);

	while (vma && vma->mapping->binary != image->image.binary)
		vma = space_next(&process->space, vma->end);
	if (!vma)
		return false;

	struct mapped_by where =
		process_mapped_by(process, process->pid, vma->mapping->start, vma->mapping->end);

	return binary_inspect(image->image.binary, &where, jvm_inspect, &image->file,
			      sizeof(image->file));
}

/* Gives NULL if the JVM cannot be read now. */
static struct error *find_jvm(struct runtime_instance *instance, const struct process *process,
			      struct jit_process **result)
{
	struct hotspot_image *image = CONTAINER_OF(instance->image, struct hotspot_image, image);
	struct runtime *runtime = image->image.runtime;
	struct jvm_file *file = &image->file;

	*result = NULL;
	if (!runtime->is_read || instance->is_unreadable)
		return NULL;
	if (file->support == JVM_UNREAD && !inspect(image, process))
		return NULL;
	if (file->support == JVM_UNREAD) {
		instance->is_unreadable = true;
		return NULL;
	}
	if (file->support == JVM_UNKNOWN)
		return give_up(instance, 0);
	TRY(jit_process_of(runtime, &jvm_ops, process, result));
	if (*result && jvm_of(*result)->state == JVM_IS_UNKNOWN)
		return give_up(instance, jvm_of(TAKE(*result))->version);
	for (size_t i = 0; *result && i < JVM_EXPORTS; i++)
		jvm_of(*result)->exports[i] = instance->base + file->exports[i];
	return NULL;
}

static struct error *tell_of_loops(struct runtime *runtime, struct jvm *jvm)
{
	if (jvm->state != JVM_IS_READY || jvm->polls_in_all_loops || jvm->has_all_positions ||
	    TAKE_OR(jvm->has_told_of_loops, true))
		return NULL;
	return text_vector_note(
		runtime->all->notes,
		"Java 8 and the Serial and Parallel collectors record no position in counted "
		"loops, so an inlined one may count for its caller; -XX:+DebugNonSafepoints mends "
		"that");
}

static struct error *step(struct runtime_instance *instance, const struct runtime_step *step,
			  enum step_result *result)
{
	struct jit_process *process;
	struct cursor item;

	TRY(find_jvm(instance, step->process, &process));
	if (!process)
		return NULL;
	TRY(tell_of_loops(instance->image->runtime, jvm_of(process)));
	items_find(step->record->sample.items, ITEM_LAST_FRAME, &item);
	cursor_copy(&item, &jvm_of(process)->last_frame, sizeof(struct jit_frame));
	return jit_step(instance, &process, step, result);
}

static void amend(struct runtime_instance *instance, struct runtime_chain *chain)
{
	if (chain->stepped && chain->stepped->count)
		jit_amend(instance, chain);
	else
		cut_unread_java(instance, chain);
}

/* The answers are all zeroes if the JVM cannot be read. */
static struct error *inquire(struct runtime_instance *instance, struct thread *thread,
			     void (*read)(struct jit_process *process),
			     struct thread_inquiry *answers)
{
	struct jit_process *process;

	*answers = (struct thread_inquiry){};
	TRY(find_jvm(instance, thread->process, &process));
	if (!process)
		return NULL;
	jvm_of(process)->inquiry = (struct thread_inquiry){ .tid = thread_inner_tid(thread) };
	TRY(jit_call(instance->image->runtime, &process, read));
	if (process)
		*answers = jvm_of(process)->inquiry;
	return NULL;
}

static struct error *walk(struct runtime_instance *instance, struct thread *thread,
			  UNUSED struct blocked_at blocked, struct buffer *items)
{
	struct thread_inquiry answers;

	TRY(inquire(instance, thread, jvm_read_last_frame, &answers));
	if (answers.last_frame.sp)
		items_add_bytes(items, ITEM_LAST_FRAME, &answers.last_frame,
				sizeof(answers.last_frame));
	return NULL;
}

static struct error *find_lock(struct runtime_instance *instance, struct thread *thread,
			       struct runtime_lock *lock)
{
	struct thread_inquiry answers;

	TRY(inquire(instance, thread, jvm_read_monitor, &answers));
	*lock = answers.monitor;
	return NULL;
}

/*
 * The kernel's name is of the sample's moment, and Java's is read later. So that one only completes
 * a name that the kernel has cut short, or replaces one that the thread has merely inherited.
 */
static struct error *name_thread(struct runtime_instance *instance, struct thread *thread,
				 const struct record *record, struct buffer *name)
{
	const struct thread *leader = machine_find_thread(thread->process->machine, record->pid);
	const struct string *kernels =
		thread->kernels_name ? thread->kernels_name : thread->newest->name;
	bool is_inherited = leader && kernels == leader->newest->name;
	struct runtime_thread *known = &thread->runtime;
	struct thread_inquiry answers;

	if (thread == leader || (!is_inherited && kernels->length < TASK_COMM_SIZE - 1) ||
	    (known->named_comm == string_hash(kernels) && record->time < known->name_due))
		return NULL;
	TRY(inquire(instance, thread, jvm_read_thread_name, &answers));
	known->named_comm = string_hash(kernels);

	uint64_t retry_time = CLAMP(saturating_sub(record->time, thread->newest->start),
				    NAME_RETRY_TIME, NAME_LIFE);

	known->name_due = record->time + (*answers.name ? NAME_LIFE : retry_time);
	if (*answers.name && (is_inherited || starts_with(answers.name, kernels->text)))
		buffer_string(name, answers.name);
	return NULL;
}

static const struct language java = {
	.name = "Java",
	.lists[SYSTEM_FUNCTIONS] = WORDS("java.", "javax.", "jdk.", "sun.", "com.sun.", "scala.",
					 "kotlin.", "kotlinx.", "clojure."),
	.lists[LIBRARY_FUNCTIONS] = WORDS(
		"jakarta.", "org.apache.", "org.springframework.", "org.hibernate.", "org.eclipse.",
		"org.postgresql.", "org.slf4j.", "com.google.", "com.fasterxml.", "com.mysql.",
		"com.zaxxer.", "io.netty.", "io.grpc.", "io.vertx.", "ch.qos.", "reactor."),
	.lists[IDLE_FUNCTIONS] =
		WORDS("java.util.concurrent.ThreadPoolExecutor.getTask",
		      "java.util.concurrent.ForkJoinPool.awaitWork", "java.lang.ref.Reference*",
		      "java.util.TimerThread.mainLoop", "sun.nio.ch.SelectorImpl.select"),
	.lists[STUCK_FUNCTIONS] =
		WORDS("java.util.concurrent.locks.*Lock.lock*", "java.util.concurrent.*Future*.get",
		      "java.util.concurrent.*Future.join", "java.util.concurrent.*Queue.put",
		      "java.util.concurrent.Semaphore.acquire*"),
	.lists[SLEEP_FUNCTIONS] = WORDS("java.lang.Thread.sleep*"),
	.source_endings = WORDS(".java", ".kt", ".scala", ".groovy"),
	.source_folders = WORDS("src/", "src/main/java/", "src/main/kotlin/", "src/main/scala/"),
};

const struct runtime_ops hotspot_runtime = { .language = &java,
					     .size = sizeof(struct jit_runtime),
					     .image_size = sizeof(struct hotspot_image),
					     .is_likely = is_likely,
					     .walk = walk,
					     .step = step,
					     .name_thread = name_thread,
					     .find_lock = find_lock,
					     .amend = amend,
					     .poll = jit_poll,
					     .deinit = jit_deinit };
