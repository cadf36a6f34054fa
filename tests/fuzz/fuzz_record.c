/* Any bytes as a layout, followed by one record. */
#include "record/encode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size, false);
	AUTO(decoder_deinit) struct decoder decoder = {};
	AUTO_BUFFER struct buffer encoded = {};
	struct perf_event_attr attr = {};
	struct record record;
	uint8_t choices = cursor_u8(&input);

	decoder.swap = choices & 1;
	attr.sample_id_all = choices >> 1 & 1;
	attr.sample_type = cursor_u32(&input);
	attr.read_format = cursor_u8(&input);
	attr.branch_sample_type = cursor_u32(&input);
	attr.sample_regs_user = cursor_u8(&input);
	attr.sample_regs_intr = cursor_u8(&input);
	if (input.left < RECORD_HEADER_SIZE ||
	    record_header(input.at, decoder.swap).size != input.left)
		return 0;
	for (uint32_t event = 0; event <= (choices >> 2 & 1); event++)
		if (failed(decoder_add_layout(&decoder, &attr, event)) ||
		    failed(decoder_add_id(&decoder, encoded_id(event), event)))
			return 0;
	record_peek_time(&decoder, input.at);
	/* Encoding reads every byte that the decoded record points to. */
	if (record_decode(&decoder, input.at, &record))
		record_encode(&encoded, &record);
	return 0;
}
