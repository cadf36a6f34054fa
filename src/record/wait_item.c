#include "record/wait_item.h"

#include "base/text.h"

void wait_item_put(struct buffer *item, const struct wait_item *wait)
{
	buffer_varint(item, wait->age);
	buffer_varint(item, wait->facts.state);
	buffer_varint(item, wait->facts.kind);
	buffer_varint(item, (uint32_t)wait->facts.waker_tid);
	buffer_string(item, wait->facts.waker);
	buffer_varint(item, wait->is_unfinished);
	buffer_varint(item, wait->length);
	buffer_varint(item, wait->facts.is_for_work);
}

struct wait_item wait_item_read(struct cursor item)
{
	struct wait_item wait = { .age = cursor_varint(&item) };
	uint64_t state = cursor_varint(&item), kind = cursor_varint(&item);

	wait.facts.state = state && state < THREAD_STATES ? state : STATE_SLEEPING;
	wait.facts.kind = kind < WAIT_KINDS ? kind : WAIT_OTHER;
	wait.facts.waker_tid = (int32_t)cursor_varint(&item);
	text_copy(wait.facts.waker, sizeof(wait.facts.waker), cursor_string(&item));
	wait.tells_end = item.left;
	wait.is_unfinished = cursor_varint(&item);
	wait.length = cursor_varint(&item);
	wait.facts.is_for_work = cursor_varint(&item) != 0;
	return wait;
}
