#include "record/wait_item.h"

#include "base/text.h"

void wait_item_put(struct buffer *item, const struct wait_item *wait)
{
	const struct wait_facts *facts = &wait->facts;

	buffer_varint(item, wait->age);
	buffer_varint(item, facts->state);
	buffer_varint(item, facts->kind);
	buffer_varint(item, (uint32_t)facts->waker.tid);
	buffer_string(item, facts->waker.name);
	buffer_varint(item, wait->is_unfinished);
	buffer_varint(item, wait->length);
	buffer_varint(item, facts->is_for_work);
	buffer_varint(item, facts->ending);
	buffer_varint(item, (uint32_t)facts->waker.pid);
	buffer_varint(item, (uint32_t)facts->holder.pid);
	buffer_varint(item, (uint32_t)facts->holder.tid);
	buffer_string(item, facts->holder.name);
	buffer_varint(item, facts->queue_cpu);
	buffer_varint(item, facts->futex);
	buffer_varint(item, facts->may_be_condition);
	buffer_string(item, facts->call);
	buffer_string(item, facts->resource ? facts->resource : "");
}

/* An item of ptop 0.1.0 tells only the waker's name and tid. */
static enum wait_ending ending_by_waker(const struct other_thread *waker)
{
	if (waker->tid)
		return ENDED_BY_THREAD;
	return strcmp(waker->name, INTERRUPT_WAKER) ? ENDING_UNKNOWN : ENDED_BY_INTERRUPT;
}

struct wait_item wait_item_read(struct cursor item)
{
	struct wait_item wait = { .age = cursor_varint(&item) };
	struct wait_facts *facts = &wait.facts;
	uint64_t state = cursor_varint(&item), kind = cursor_varint(&item);

	facts->state = state && state < STATE_UNKNOWN ? state : STATE_SLEEPING;
	facts->kind = kind < WAIT_KINDS ? kind : WAIT_OTHER;
	facts->waker.tid = (int32_t)cursor_varint(&item);
	text_copy(facts->waker.name, sizeof(facts->waker.name), cursor_string(&item));
	wait.tells_end = item.left;
	wait.is_unfinished = cursor_varint(&item);
	wait.length = cursor_varint(&item);
	facts->is_for_work = cursor_varint(&item) != 0;

	uint64_t ending = item.left ? cursor_varint(&item) : ending_by_waker(&facts->waker);

	facts->ending = ending < WAIT_ENDINGS ? ending : ENDING_UNKNOWN;
	facts->waker.pid = (int32_t)cursor_varint(&item);
	facts->holder.pid = (int32_t)cursor_varint(&item);
	facts->holder.tid = (int32_t)cursor_varint(&item);
	text_copy(facts->holder.name, sizeof(facts->holder.name), cursor_string(&item));
	facts->queue_cpu = cursor_varint(&item);
	facts->futex = cursor_varint(&item);
	facts->may_be_condition = cursor_varint(&item) != 0;
	text_copy(facts->call, sizeof(facts->call), cursor_string(&item));
	facts->resource = cursor_string(&item);
	if (strnlen(facts->resource, MAX_RESOURCE) == MAX_RESOURCE)
		facts->resource = NULL;
	return wait;
}
