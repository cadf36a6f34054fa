#include "perfdata/read_ahead.h"

#define READ_SIZE (512 * KIB)
#define MIN_READS_AHEAD 3

static struct pending_read *read_number(struct read_ahead *ahead, size_t number)
{
	return &ahead->reads[number % MAX_READS_AHEAD];
}

/*
 * The records of a whole round are passed on in one go, and the next round is best read meanwhile.
 * The sorter holds between one and two rounds.
 */
static bool is_far_enough(const struct read_ahead *ahead, const struct sorter *sorter)
{
	size_t pending = ahead->asked - ahead->taken, held = sorter->blocks.count - pending;

	return pending >= CLAMP(held, MIN_READS_AHEAD, MAX_READS_AHEAD);
}

static struct error *ask_for_more(struct read_ahead *ahead, int fd, uint64_t end,
				  struct sorter *sorter)
{
	while (!is_far_enough(ahead, sorter) && saturating_sub(end, ahead->offset) >= READ_SIZE) {
		struct pending_read *read = read_number(ahead, ahead->asked);

		TRY(sorter_new_block(sorter, READ_AHEAD_MARGIN + READ_SIZE, &read->block));
		read->request = (struct aiocb){ .aio_fildes = fd,
						.aio_offset = (off_t)ahead->offset,
						.aio_buf = read->block->bytes + READ_AHEAD_MARGIN,
						.aio_nbytes = READ_SIZE,
						.aio_sigevent.sigev_notify = SIGEV_NONE };
		if (aio_read(&read->request)) {
			read->block->open = false;
			break;
		}
		ahead->offset += READ_SIZE;
		ahead->asked++;
	}
	return NULL;
}

/* Gives NULL unless the oldest read has got all that it asked for. */
static struct block *finish_oldest(struct read_ahead *ahead)
{
	struct pending_read *read = read_number(ahead, ahead->taken++);

	while (aio_error(&read->request) == EINPROGRESS)
		aio_suspend(&(const struct aiocb *){ &read->request }, 1, NULL);
	read->block->open = aio_return(&read->request) == READ_SIZE;
	return read->block->open ? read->block : NULL;
}

struct error *read_ahead_take(struct read_ahead *ahead, struct input *input, uint64_t end,
			      struct sorter *sorter, struct block **block)
{
	*block = NULL;
	if (!input->is_file)
		return NULL;
	if (ahead->asked == ahead->taken)
		ahead->offset = input->offset;
	TRY(ask_for_more(ahead, input->fd, MIN(end, input->size), sorter));
	if (ahead->asked == ahead->taken)
		return NULL;
	*block = finish_oldest(ahead);
	if (!*block) {
		read_ahead_stop(ahead);
		return NULL;
	}
	(*block)->size = READ_AHEAD_MARGIN + READ_SIZE;
	input->offset += READ_SIZE;
	return NULL;
}

void read_ahead_stop(struct read_ahead *ahead)
{
	while (ahead->taken < ahead->asked) {
		struct block *block = finish_oldest(ahead);

		if (block)
			block->open = false;
	}
}
