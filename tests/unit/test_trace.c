#include "testing.h"

#include <endian.h>

#include "query/trace.h"

#define EVENT_ID 7
#define KERNEL_STRINGS "0x1234 : \"idle\"\n"

static const char fields[] =
	"name: tick\nID: 7\nformat:\n"
	"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
	"\tfield:int count;\toffset:4;\tsize:4;\tsigned:1;\n"
	"\tfield:__data_loc char[] who;\toffset:8;\tsize:4;\tsigned:0;\n"
	"\tfield:const char * why;\toffset:16;\tsize:8;\tsigned:0;\n\n";

struct payload {
	uint16_t type, unused;
	uint32_t count, who, padding;
	uint64_t why;
	char text[8];
};

static const struct payload sound = {
	.type = EVENT_ID, .count = 4, .who = 4 << 16 | 24, .why = 0x1234, .text = "cc1"
};

struct fixture {
	struct recording recording;
	struct trace_decoder *decoder;
	struct string_pool strings;
	struct buffer text;
};

static void put_u32(struct buffer *out, uint32_t value, bool swap)
{
	buffer_u32(out, swap ? bswap_32(value) : value);
}

static void begin(struct fixture *fixture, const char *print, bool swap)
{
	struct buffer *data = &fixture->recording.tracing_data;
	struct path format = path_format("%sprint fmt: %s\n", fields, print);

#ifndef HAVE_TRACEEVENT
	print_message("built without libtraceevent\n");
	skip();
#endif
	*fixture = (struct fixture){};
	buffer_string(data, "\027\010Dtracing0.6");
	buffer_u8(data, swap != (BYTE_ORDER == BIG_ENDIAN));
	buffer_u8(data, 8);
	put_u32(data, 4096, swap);
	buffer_string(data, "header_page");
	buffer_u64(data, 0);
	buffer_string(data, "header_event");
	buffer_u64(data, 0);
	put_u32(data, 0, swap);
	put_u32(data, 1, swap);
	buffer_string(data, "test");
	put_u32(data, 1, swap);
	buffer_u64(data, swap ? bswap_64(strlen(format.text)) : strlen(format.text));
	buffer_puts(data, format.text);
	put_u32(data, 0, swap);
	put_u32(data, strlen(KERNEL_STRINGS), swap);
	buffer_puts(data, KERNEL_STRINGS);
	assert_ok(trace_decoder_new(&fixture->recording, &fixture->decoder));
}

static void end(struct fixture *fixture)
{
	trace_decoder_free(fixture->decoder);
	recording_deinit(&fixture->recording);
	string_pool_deinit(&fixture->strings);
	buffer_deinit(&fixture->text);
}

static const char *decode(struct fixture *fixture, uint64_t id, struct payload bytes, size_t size)
{
	struct event event = { .attr = { .type = PERF_TYPE_TRACEPOINT, .config = id } };
	AUTO(string_drop) struct string *payload = NULL;

	assert_ok(string_intern_bytes(&fixture->strings, &bytes, size, &payload));
	fixture->text.size = 0;
	trace_decode(fixture->decoder, &event, payload, &fixture->text);
	return buffer_text(&fixture->text);
}

#define PRINT_ALL "\"count=%d who=%s why=%s\", REC->count, __get_str(who), REC->why"

static void prints_fields_in_both_byte_orders(void **state)
{
	struct payload swapped = { .type = bswap_16(sound.type),
				   .count = bswap_32(sound.count),
				   .who = bswap_32(sound.who),
				   .text = "cc1" };
	struct fixture fixture;

	(void)state;
	begin(&fixture, PRINT_ALL, false);
	assert_string_equal(decode(&fixture, EVENT_ID, sound, sizeof(sound)),
			    "count=4 who=cc1 why=idle");
	end(&fixture);
	begin(&fixture, "\"count=%d who=%s\", REC->count, __get_str(who)", true);
	assert_string_equal(decode(&fixture, EVENT_ID, swapped, sizeof(swapped)),
			    "count=4 who=cc1");
	end(&fixture);
}

static void explains_payloads_that_do_not_fit(void **state)
{
	struct payload astray = sound;
	struct fixture fixture;

	(void)state;
	begin(&fixture, PRINT_ALL, false);
	assert_non_null(strstr(decode(&fixture, EVENT_ID + 1, sound, sizeof(sound)), "no format"));
	for (size_t size = 0; size < offsetof(struct payload, text); size++)
		assert_non_null(strstr(decode(&fixture, EVENT_ID, sound, size), "does not fit"));
	astray.who = UINT32_MAX;
	assert_string_equal(decode(&fixture, EVENT_ID, astray, sizeof(astray)),
			    "count=4 who= why=idle");
	end(&fixture);
}

/* Whether dividing by zero traps depends on the processor and on the library's version. */
static void outlives_a_crash_of_the_library(void **state)
{
	struct payload zero = sound;
	struct fixture fixture;

	(void)state;
	zero.count = 0;
	begin(&fixture, "\"share=%d\", 100 / REC->count", false);
	assert_true(*decode(&fixture, EVENT_ID, zero, sizeof(zero)));
	assert_string_equal(decode(&fixture, EVENT_ID, sound, sizeof(sound)), "share=25");
	end(&fixture);
}

static void outlives_damaged_formats(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (int round = 0; round < 100; round++) {
		struct fixture fixture;
		struct buffer *data = &fixture.recording.tracing_data;

		begin(&fixture, PRINT_ALL, false);
		data->data[random_below(&seed, data->size)] = (char)random_next(&seed);
		assert_true(*decode(&fixture, EVENT_ID, sound, sizeof(sound)));
		end(&fixture);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(prints_fields_in_both_byte_orders),
		cmocka_unit_test(explains_payloads_that_do_not_fit),
		cmocka_unit_test(outlives_a_crash_of_the_library),
		cmocka_unit_test(outlives_damaged_formats),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
