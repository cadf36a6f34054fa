#include "why/stall_kinds.h"

#include "session/wait_site.h"

/* Some locks look to the kernel like a condition or a poll, and only the stack tells. */
#define LOCKING_FUNCTIONS                                                                          \
	WORDS("java.util.concurrent.locks.*Lock.lock*", "ObjectMonitor::[Ee]nter*",                \
	      "LockAcquire*", "LWLockAcquire*", "ProcSleep", "*Mutex*::lock*",                     \
	      "*RwLock*::*_contended")
/* Nor can the kernel tell a client that waits for a job or for news from one that awaits a reply.
 */
#define SUBSCRIBING_FUNCTIONS                                                                      \
	WORDS("*[Bb][lrzLRZ][Pp]op*", "*[Bb][lL][Mm]ove*", "*xread*", "*[Ss]ubscri*",              \
	      "*[Pp]ub[Ss]ub*", "*[Dd]equeue*", "*[Ll]ong[_Pp]*oll*", "*retrieve_work*",           \
	      "*notifies*", "*Consumer.poll", "*start_consuming", "WalReceiverMain", "*dbus*")

static struct error *is_under(const struct stacks *stacks, uint32_t stack, const char *const *globs,
			      bool *is_found)
{
	struct frame_origin origin;

	for (*is_found = false; stack && !*is_found; stack = stack_caller(stacks, stack)) {
		TRY(frame_origin(frame_at(stacks, stack_frame(stacks, stack)), &origin));
		*is_found = matches_any(origin.name, globs);
	}
	return NULL;
}

/* Ruby's locks and queues have no frames of their own. Its innermost exported function tells. */
static struct error *is_in_ruby_mutex(const struct stacks *stacks, uint32_t native_stack,
				      bool *is_in)
{
	struct frame_origin origin = { .name = "" };

	for (; native_stack &&
	       (!starts_with(origin.name, "rb_") || starts_with(origin.name, "rb_native_"));
	     native_stack = stack_caller(stacks, native_stack))
		TRY(frame_origin(frame_at(stacks, stack_frame(stacks, native_stack)), &origin));
	*is_in = is_among(origin.name, WORDS("rb_mutex_lock", "rb_mutex_synchronize"));
	return NULL;
}

static struct error *is_under_lock(const struct stacks *stacks, struct span_site site,
				   const struct wait_facts *facts, bool *is_lock)
{
	struct frame *leaf = frame_at(stacks, stack_frame(stacks, site.stack));
	struct frame_origin origin;

	TRY(is_under(stacks, site.stack, LOCKING_FUNCTIONS, is_lock));
	if (*is_lock || facts->kind != WAIT_LOCK)
		return NULL;
	TRY(frame_origin(leaf, &origin));
	/* These languages have their conditions and queues in their libraries, and only locks not.
	 */
	*is_lock = frame_is_script(&leaf->key) && origin.origin == CODE_OF_PROGRAM &&
		   matches_any(leaf->key.script->path->text,
			       WORDS("*.py", "*.java", "*.kt", "*.scala"));
	return *is_lock ? NULL : is_in_ruby_mutex(stacks, native_stack_of(site), is_lock);
}

static enum stall stall_by_facts(const struct wait_facts *facts)
{
	if (facts->kind == WAIT_CPU)
		return strcmp(facts->resource, QUOTA_RESOURCE) ? ON_CPU : ON_QUOTA;
	if (facts->kind == WAIT_GIL)
		return ON_GIL;
	if (facts->kind == WAIT_DISK || facts->kind == WAIT_FAULT)
		return ON_DISK;
	if (wait_is_for_lock(*facts))
		return ON_LOCK;
	if (starts_with_any(facts->resource, WORDS("tcp ", "unix ")) &&
	    !strstr(facts->resource, " listen ") && !facts->is_for_work)
		return ON_PEER;
	return NO_STALL;
}

/* An address may be the waiting thread's own, and a poll's file says nothing of a lock above it. */
static bool is_telling(enum stall stall, const char *resource)
{
	if (stall == ON_LOCK)
		return starts_with_any(resource, WORDS("lock ", "/", "...")) &&
		       !starts_with(resource, "lock 0x");
	return *resource && (stall == ON_PEER || stall == ON_DISK);
}

static struct error *learn_site(struct stall_site *site, struct scan *scan,
				const struct scanned *wait)
{
	const struct history *history = &site->key.session->history;
	struct wait_facts facts = context_wait(&site->key.session->recording, wait->context);
	bool is_lock = false, is_subscribed = false;
	struct string *resource;

	if (is_of_ptop(wait->context->comm))
		return NULL;
	TRY(recognize_condition(history, wait->entry->site, &facts));
	site->stall = stall_by_facts(&facts);
	if (!site->stall && facts.kind != WAIT_IDLE)
		TRY(is_under_lock(&history->stacks, wait->entry->site, &facts, &is_lock));
	if (site->stall == ON_PEER)
		TRY(is_under(&history->stacks, site->key.stack, SUBSCRIBING_FUNCTIONS,
			     &is_subscribed));
	site->stall = is_lock ? ON_LOCK : is_subscribed ? NO_STALL : site->stall;
	if (!is_telling(site->stall, facts.resource))
		return NULL;
	TRY(scan_intern(scan, facts.resource, &resource));
	site->resource = resource->text;
	return NULL;
}

struct error *stall_of(struct table *sites, struct scan *scan, const struct scanned *wait,
		       struct stall_site *answer)
{
	struct stall_site_key key = { wait->source->session, wait->entry->site.context,
				      wait->entry->site.stack, wait->entry->site.native_stack };
	uint32_t known = sites->count, number;

	TRY(table_intern(sites, &key, &number));
	if (number == known)
		TRY(learn_site(table_at(sites, number), scan, wait));
	*answer = *(struct stall_site *)table_at(sites, number);
	return NULL;
}
