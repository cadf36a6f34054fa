/* Decoding, encoding and ordering records, and the names of events. */
#include "record/container.h"
#include "record/encode.h"
#include "record/event_names.h"
#include "record/sorter.h"
#include "testing.h"

static void add_events(struct decoder *decoder, uint64_t sample_type, uint32_t count)
{
	struct perf_event_attr attr = { .sample_type = sample_type,
					.read_format = ENCODED_READ_FORMAT,
					.sample_regs_user = 0x5,
					.sample_regs_intr = 0x7,
					.sample_period = 77,
					.sample_id_all = true };

	for (uint32_t event = 0; event < count; event++) {
		assert_ok(decoder_add_layout(decoder, &attr, event));
		assert_ok(decoder_add_id(decoder, encoded_id(event), event));
	}
}

/* Checks what all records have. The result points into @bytes. */
static struct record round_trip(const struct decoder *decoder, struct buffer *bytes,
				struct record record)
{
	struct record got;

	record.pid = 10;
	record.tid = 11;
	record.cpu = 3;
	record.time = 123456789;
	record.layout = &decoder->layouts.items[1];
	bytes->size = 0;
	record_encode(bytes, &record);
	assert_int_equal(record_header(bytes->data, false).size, bytes->size);
	assert_int_equal(bytes->size % sizeof(uint64_t), 0);
	assert_int_equal(record_peek_time(decoder, bytes->data), record.time);
	assert_true(record_decode(decoder, bytes->data, &got));
	assert_true(got.type == record.type && got.pid == 10 && got.tid == 11 && got.cpu == 3);
	assert_int_equal(got.time, record.time);
	assert_ptr_equal(got.layout, record.layout);
	return got;
}

static void a_sample_survives_encoding(void **state)
{
	AUTO(decoder_deinit) struct decoder decoder = {};
	AUTO_BUFFER struct buffer bytes = {};
	const uint64_t chain[] = { PERF_CONTEXT_USER, 0x1000, 0x2000 };
	struct record record = { .type = PERF_RECORD_SAMPLE,
				 .sample = { .ip = 0x1000,
					     .period = 5,
					     .cgroup = 9,
					     .chain = cursor_over(chain, sizeof(chain), false),
					     .raw = cursor_over("abcde", 5, false) } };

	(void)state;
	add_events(&decoder, ENCODED_SAMPLE_TYPE | ENCODED_OPTIONS, 2);

	struct sample_record got = round_trip(&decoder, &bytes, record).sample;

	assert_true(got.ip == 0x1000 && got.period == 5 && got.cgroup == 9);
	assert_int_equal(got.chain.left, sizeof(chain));
	assert_memory_equal(got.chain.at, chain, sizeof(chain));
	assert_memory_equal(got.raw.at, "abcde", 5);

	bytes.data[RECORD_HEADER_SIZE] = 99;
	assert_false(record_decode(&decoder, bytes.data, &record));
}

/* With one event, a sample that ends with its call chain is decoded by a shorter way. */
static void one_event_decodes_as_several_do(UNUSED void **state)
{
	static const uint64_t fields[] = { PERF_SAMPLE_IP,	  PERF_SAMPLE_TID,
					   PERF_SAMPLE_TIME,	  PERF_SAMPLE_ADDR,
					   PERF_SAMPLE_CPU,	  PERF_SAMPLE_PERIOD,
					   PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_CGROUP,
					   PERF_SAMPLE_WEIGHT };
	size_t with_chains = 0, refused = 0;
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		AUTO(decoder_deinit) struct decoder one = {};
		AUTO(decoder_deinit) struct decoder several = {};
		uint64_t words[12], type = 0;
		struct perf_event_header header = {
			.type = PERF_RECORD_SAMPLE,
			.size = sizeof(*words) * (1 + random_below(&seed, ARRAY_SIZE(words))),
		};
		struct record a, b;

		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			type |= random_below(&seed, 2) * fields[i];
		/* A length of 2^61 and a little would wrap around to a small number of bytes. */
		for (size_t i = 1; i < ARRAY_SIZE(words); i++)
			words[i] = random_below(&seed, 4) | (uint64_t)!random_below(&seed, 8) << 61;
		memcpy(words, &header, sizeof(header));
		add_events(&one, type, 1);
		add_events(&several, type, 2);

		bool is_whole = record_decode(&several, words, &b);

		assert_int_equal(record_decode(&one, words, &a), is_whole);
		refused += !is_whole;
		if (!is_whole)
			continue;
		assert_int_equal(record_peek_time(&one, words), b.time);
		assert_true(a.pid == b.pid && a.tid == b.tid && a.cpu == b.cpu && a.time == b.time);
		assert_true(a.sample.ip == b.sample.ip && a.sample.period == b.sample.period);
		assert_int_equal(a.sample.cgroup, b.sample.cgroup);
		assert_int_equal(a.sample.chain.left, b.sample.chain.left);
		assert_true(!a.sample.chain.left || a.sample.chain.at == b.sample.chain.at);
		with_chains += a.sample.chain.left != 0;
	}
	assert_true(with_chains > 1000 && refused > 1000);
}

static void other_records_survive_encoding(void **state)
{
	AUTO(decoder_deinit) struct decoder decoder = {};
	AUTO_BUFFER struct buffer bytes = {};
	struct record got = { .type = PERF_RECORD_MMAP2,
			      .misc = PERF_RECORD_MISC_MMAP_BUILD_ID,
			      .mmap = { .start = 1,
					.length = 2,
					.offset = 3,
					.build_id = build_id_from("12345678", 8),
					.executable = true,
					.path = "/8 bytes" } };

	(void)state;
	add_events(&decoder, ENCODED_SAMPLE_TYPE, 2);
	got = round_trip(&decoder, &bytes, got);
	assert_true(got.mmap.executable && got.mmap.offset == 3 && got.mmap.build_id.size == 8);
	assert_string_equal(got.mmap.path, "/8 bytes");
	got = round_trip(&decoder, &bytes, (struct record){ PERF_RECORD_COMM, .comm = "sh" });
	assert_string_equal(got.comm, "sh");
	got = round_trip(&decoder, &bytes, (struct record){ PERF_RECORD_FORK, .parent = { 1, 2 } });
	assert_true(got.parent.pid == 1 && got.parent.tid == 2);
	got = round_trip(&decoder, &bytes, (struct record){ PERF_RECORD_LOST, .lost = 40 });
	assert_int_equal(got.lost, 40);
	got = round_trip(&decoder, &bytes,
			 (struct record){ PERF_RECORD_KSYMBOL, .ksymbol = { 8, 9, 1, "bpf" } });
	assert_true(got.ksymbol.address == 8 && got.ksymbol.length == 9 && got.ksymbol.flags == 1);
	got = round_trip(&decoder, &bytes,
			 (struct record){ PERF_RECORD_CGROUP, .cgroup = { 4, "/a" } });
	assert_string_equal(got.cgroup.path, "/a");
}

static void fields_of_no_interest_are_stepped_over(void **state)
{
	const uint64_t words[] = {
		0xa,  0xadd, 0x51,	    /* ip, address, stream */
		1,    0,     0,	   0,	    /* one branch */
		2,    0x11,  0x22,	    /* user registers */
		16,   0x33,  0x44, 8,	    /* a stack, half filled */
		0xe1, 0xe2,		    /* weight, data source */
		2,    0,     0,	   0, 0xe3, /* interrupt registers, physical address */
		0xc9,
	};
	AUTO(decoder_deinit) struct decoder decoder = {};
	AUTO_BUFFER struct buffer bytes = {};
	struct record got;

	(void)state;
	add_events(&decoder,
		   PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_STREAM_ID |
			   PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER |
			   PERF_SAMPLE_STACK_USER | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC |
			   PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP,
		   1);
	for (size_t count = 0; count <= ARRAY_SIZE(words); count++) {
		bytes.size = 0;
		record_begin(&bytes, PERF_RECORD_SAMPLE, 0);
		buffer_add(&bytes, words, count * sizeof(*words));
		record_end(&bytes, 0);
		if (count < 14)
			assert_false(record_decode(&decoder, bytes.data, &got));
	}
	assert_true(record_decode(&decoder, bytes.data, &got));
	assert_true(got.tid == NO_TASK && got.cpu == NO_CPU && got.sample.period == 77);
	assert_int_equal(got.sample.registers.left, 16);
	assert_int_equal(got.sample.stack.left, 8);
	assert_int_equal(cursor_u64(&got.sample.stack), 0x33);
	assert_int_equal(got.sample.cgroup, 0xc9);
}

static void a_group_shares_its_times(void **state)
{
	const uint64_t words[] = { 3, 100, 50, 7, 1, 8, 2 };
	struct counter_reader reader = counter_reader_over(cursor_over(words, sizeof(words), false),
							   ENCODED_READ_FORMAT | PERF_FORMAT_GROUP);

	(void)state;
	assert_true(next_counter(&reader) && reader.counter.value == 7 && reader.id == 1);
	assert_true(next_counter(&reader) && reader.counter.value == 8 && reader.id == 2);
	assert_true(reader.counter.enabled == 100 && reader.counter.running == 50);
	assert_false(next_counter(&reader));
}

struct stamped {
	uint64_t time, serial;
};

static void queue_block(struct sorter *sorter, uint64_t earliest, uint64_t *serial, uint64_t *seed)
{
	struct block *block;

	assert_ok(sorter_new_block(sorter, 50 * sizeof(struct stamped), &block));
	for (uint64_t left = random_below(seed, 50); left; left--) {
		struct stamped item = { earliest + random_below(seed, 30), ++*serial };
		void *bytes = memcpy(block->bytes + block->size, &item, sizeof(item));

		block->size += sizeof(item);
		assert_ok(sorter_queue(sorter, block, bytes, item.time));
	}
	block->open = false;
}

static void the_sorter_is_stable_and_reuses_its_blocks(void **state)
{
	AUTO(sorter_deinit) struct sorter sorter = {};
	uint64_t seed = 1, serial = 0, taken = 0;
	struct stamped last = {}, item;

	(void)state;
	for (uint64_t now = 0; now <= 5000; now += 10) {
		if (now < 4900)
			queue_block(&sorter, now + 1, &serial, &seed);
		assert_ok(sorter_sort(&sorter));
		for (const void *bytes; (bytes = sorter_take(&sorter, now)); last = item, taken++) {
			memcpy(&item, bytes, sizeof(item));
			assert_true(item.time > last.time ||
				    (item.time == last.time && item.serial > last.serial));
		}
		sorter_recycle(&sorter);
		assert_in_range(sorter.blocks.count, 0, 3);
	}
	assert_int_equal(taken, serial);
	assert_int_equal(sorter.block_bytes, 0);
}

static void generic_events_go_by_their_names(void **state)
{
	struct generic_event event, found;

	(void)state;
	for (size_t i = 0; generic_event_at(i, &event); i++) {
		struct perf_event_attr attr = { .type = event.type, .config = event.config };

		assert_string_equal(event_name_of(&attr).text, event.name.text);
		assert_true(generic_event_find(event.name.text, &found));
		assert_true(found.type == event.type && found.config == event.config);
	}
	assert_true(generic_event_find("Page-Fault", &found));
	assert_false(generic_event_find("page", &found));

	struct perf_event_attr raw = {
		.type = PERF_TYPE_RAW, .config = 0xc4, .exclude_user = 1, .precise_ip = 1
	};

	assert_string_equal(event_name_of(&raw).text, "rc4:kp");
}

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"

static void containers_are_named_as_their_tools_name_them(UNUSED void **state)
{
	static const char *const names[][2] = {
		{ "/", "" },
		{ "/system.slice/nginx.service", "nginx.service" },
		{ "/lxc.payload.web/system.slice/nginx.service", "web/nginx.service" },
		{ "/lxc/101/ns/system.slice/nginx.service", "101/nginx.service" },
		{ "/machine.slice/systemd-nspawn@web.service/payload/system.slice/nginx.service",
		  "systemd-nspawn@web.service/nginx.service" },
		{ "/machine.slice/machine-web.scope/payload/init.scope",
		  "machine-web.scope/init.scope" },
		{ "/user.slice/user-1000.slice/user@1000.service/app.slice/dbus.service",
		  "user@1000.service/dbus.service" },
		{ "/system.slice/docker-" ID ".scope", "0123456789ab" },
		{ "/docker/" ID "/system.slice/nginx.service", "0123456789ab" },
		{ "/kubepods/burstable/pod12345678-9abc-def0-1234-56789abcdef0/" ID,
		  "pod-12345678/0123456789ab" },
		{ "/machine.slice/machine-libpod_pod_" POD ".slice/libpod-" ID ".scope/container",
		  "pod-fedcba98/0123456789ab" },
		{ "/libpod_parent/" POD "/libpod-" ID, "pod-fedcba98/0123456789ab" },
		{ "/libpod_parent/libpod-" ID, "0123456789ab" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO_BUFFER struct buffer name = {};

		container_of_cgroup(&name, names[i][0]);
		assert_string_equal(buffer_text(&name), names[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sample_survives_encoding),
		cmocka_unit_test(one_event_decodes_as_several_do),
		cmocka_unit_test(other_records_survive_encoding),
		cmocka_unit_test(fields_of_no_interest_are_stepped_over),
		cmocka_unit_test(a_group_shares_its_times),
		cmocka_unit_test(the_sorter_is_stable_and_reuses_its_blocks),
		cmocka_unit_test(generic_events_go_by_their_names),
		cmocka_unit_test(containers_are_named_as_their_tools_name_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
