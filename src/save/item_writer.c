#include "save/item_writer.h"

#include "base/shorten.h"
void item_writer_deinit(struct item_writer *writer)
{
	buffer_deinit(&writer->bytes);
	buffer_deinit(&writer->item);
	buffer_deinit(&writer->steps);
	map_deinit(&writer->script_numbers);
}

void items_add_cmdline(struct item_writer *writer, const struct string *user,
		       const struct string *cmdline)
{
	buffer_string(&writer->item, string_text(user));
	if (cmdline)
		text_abridge(&writer->item, cmdline->text, MAX_SAVED_CMDLINE);
	items_add(&writer->bytes, ITEM_USER_CMDLINE, &writer->item);
}

void items_add_rss(struct item_writer *writer, uint64_t age, uint64_t before, uint64_t after)
{
	buffer_varint(&writer->item, age);
	buffer_varint(&writer->item, before);
	buffer_varint(&writer->item, after);
	items_add(&writer->bytes, ITEM_RSS, &writer->item);
}

void items_add_wait(struct item_writer *writer, const struct wait_item *wait)
{
	wait_item_put(&writer->item, wait);
	items_add(&writer->bytes, ITEM_WAIT, &writer->item);
}

void items_add_allocation(struct item_writer *writer, struct allocation_item allocation)
{
	allocation_item_put(&writer->item, allocation);
	items_add(&writer->bytes, ITEM_ALLOCATION, &writer->item);
}

void items_add_call(struct item_writer *writer, struct call_item call)
{
	call_item_put(&writer->item, call);
	items_add(&writer->bytes, ITEM_CALL, &writer->item);
}

static void put_step(struct item_writer *writer, enum chain_step kind, uint64_t value)
{
	buffer_varint(&writer->steps, value * CHAIN_STEP_KINDS + kind);
}

static struct error *put_script(struct item_writer *writer, const struct frame_key *frame)
{
	const struct script_function *script = frame->script;
	uint64_t number = map_get(&writer->script_numbers, script->serial);

	if (!number) {
		number = writer->script_numbers.count + 1;
		TRY(map_set(&writer->script_numbers, script->serial, number));
		buffer_varint(&writer->item, number - 1);
		buffer_varint(&writer->item, script->first_line);
		buffer_string(&writer->item, script->path->text);
		buffer_string(&writer->item, script->function.name->text);
		buffer_varint(&writer->item, script->digest);
		items_add(&writer->bytes, ITEM_SCRIPT_FUNCTION, &writer->item);
	}
	put_step(writer, CHAIN_SCRIPT, number - 1);
	buffer_varint(&writer->steps, frame->offset);
	return NULL;
}

/* Moves @native past the next frame that is @wanted. */
static void put_native(struct item_writer *writer, const struct stacks *stacks, uint32_t wanted,
		       uint32_t *native)
{
	uint64_t skipped = 0;

	for (; *native && stack_frame(stacks, *native) != wanted; skipped++)
		*native = stack_caller(stacks, *native);
	if (skipped)
		put_step(writer, CHAIN_SKIP, skipped);
	put_step(writer, CHAIN_TAKE, *native != 0);
	*native = *native ? stack_caller(stacks, *native) : 0;
}

struct error *items_add_shown_chain(struct item_writer *writer, const struct stacks *stacks,
				    uint32_t shown, uint32_t native, size_t room)
{
	/* One chain must not have a number for two functions. */
	if (writer->script_numbers.count > MAX_SCRIPT_NUMBERS - room / 2)
		map_deinit(&writer->script_numbers);
	for (; shown; shown = stack_caller(stacks, shown)) {
		uint32_t id = stack_frame(stacks, shown);
		const struct frame_key *frame = &frame_at(stacks, id)->key;
		const struct script_function *script =
			frame_is_script(frame) ? frame->script : NULL;
		size_t needed = script ? script->path->length + script->function.name->length : 0;

		if (writer->bytes.size + writer->steps.size + needed > room) {
			put_step(writer, CHAIN_CUT, CUT_AT_LIMIT);
			break;
		}
		if (script)
			TRY(put_script(writer, frame));
		else if (frame->kind == FRAME_BROKEN)
			put_step(writer, CHAIN_CUT, frame_cut(frame));
		else
			put_native(writer, stacks, id, &native);
	}
	items_add(&writer->bytes, ITEM_SHOWN_CHAIN, &writer->steps);
	return buffer_check(&writer->bytes);
}
