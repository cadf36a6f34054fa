/* Root's default path: the samples that BPF passes on, and how their copies are kept in bounds. */
#include "live_rig.h"

#define COPY_SIZE (32 * KIB)

static void write_copy(struct rig *rig, uint16_t stride, const struct buffer *items)
{
	struct fake_sample sample = sample_now(rig, PID);

	sample.stack_bytes = COPY_SIZE;
	fake_write_output(
		rig->kernel, 0, output_for(COPY_SIZE), sample,
		(struct overflow_item){ .period = stride * MILLISECOND, .stride = stride }, items);
}

/* Plays a tenth of a second in which the copies would take so many tenths of the budget. */
static uint32_t stride_after(struct rig *rig, uint64_t tenths)
{
	write_copy(rig, tenths * COPY_BUDGET / 100 / COPY_SIZE, NULL);
	run_until(rig, (rig->kernel->now - at(0)) / MILLISECOND + 100);
	return rig->kernel->bpf.control.budget_stride;
}

static void a_spike_counts_at_once_and_is_forgotten(void **state)
{
	struct rig *rig = *state;

	rig->config.stacks = STACKS_AUTO;
	start(rig, (struct live_options){});
	run_until(rig, 110);
	assert_int_equal(stride_after(rig, 5), 1);
	assert_int_equal(stride_after(rig, 75), 8);
	for (int review = 0; review < 3; review++)
		assert_true(stride_after(rig, 5) > 1);
	assert_int_equal(stride_after(rig, 5), 1);
}

static void a_passed_sample_has_its_items_and_its_stride(void **state)
{
	static const char words[] = "server\0--password=hunter2";
	struct rig *rig = *state;
	AUTO_BUFFER struct buffer items = {};

	rig->config.stacks = STACKS_AUTO;
	start(rig, (struct live_options){});
	items_add_bytes(&items, ITEM_CMDLINE, words, sizeof(words));
	write_copy(rig, 5, &items);
	fake_write_output(rig->kernel, 0, OUTPUT_NO_STACK, sample_now(rig, PID),
			  (struct overflow_item){ .event = 7, .stride = 1 }, NULL);
	run_until(rig, 110);
	assert_int_equal(rig->session->samples, 1);
	assert_int_equal(rig->session->losses.thinned, 4);
	assert_string_equal(machine_find_process(&rig->session->machine, PID)->cmdline->text,
			    "server --password=***");
}

static void the_programs_learn_of_the_children_that_last(void **state)
{
	struct rig *rig = *state;

	assert_ok(vector_push(&rig->config.pids, PID));
	start(rig, (struct live_options){});
	for (int32_t child = PID + 1; child <= PID + 3; child++) {
		int32_t parent = child == PID + 3 ? 77 : PID;

		fake_write_record(rig->kernel, 0,
				  &(struct record){ .type = PERF_RECORD_FORK,
						    .pid = child,
						    .tid = child,
						    .time = at(1),
						    .parent = { parent, parent } });
	}
	fake_write_record(
		rig->kernel, 0,
		&(struct record){
			.type = PERF_RECORD_EXIT, .pid = PID + 2, .tid = PID + 2, .time = at(2) });
	run_until(rig, 210);
	assert_int_equal(rig->kernel->bpf.bpf.settings.takes_everyone, false);
	assert_int_equal(rig->kernel->bpf.quotas.count, 2);
	assert_true(map_get(&rig->kernel->bpf.quotas, PID) &&
		    map_get(&rig->kernel->bpf.quotas, PID + 1));
}

/* Each tick gives a plain sample, which fits its ring but is a duplicate, and one with a copy. */
static void all_that_a_second_sampler_loses_is_missing(void **state)
{
	enum { WRITTEN = 900 };
	struct rig *rig = *state;

	rig->kernel->has_bpf = false;
	rig->config.stacks = STACKS_AUTO;
	rig->config.overwrite = false;
	assert_ok(vector_push(&rig->config.pids, PID));
	start(rig, (struct live_options){});
	for (int i = 0; i < WRITTEN; i++) {
		rig->kernel->now += MICROSECOND;

		struct fake_sample sample = sample_now(rig, PID);

		sample.stack_bytes = DEFAULT_STACK_BYTES;
		fake_write_sample(rig->kernel, 1, &sample);
	}
	assert_ok(live_end(rig->session));
	assert_true(rig->session->losses.lost > WRITTEN / 2);
	assert_in_range(rig->session->samples + rig->session->losses.lost, WRITTEN - 5,
			WRITTEN + 5);
}

static size_t open_samplers(const struct rig *rig, bool with_program, bool with_stack)
{
	size_t count = 0;

	vector_for_each(event, &rig->kernel->events)
		count += event->is_open && event->attr.freq && event->place.task == ALL_TASKS &&
			 with_program == (event->program > 0) &&
			 with_stack == ((event->attr.sample_type & PERF_SAMPLE_STACK_USER) != 0);
	return count;
}

static void without_its_program_an_event_copies_no_stack_of_other_tasks(void **state)
{
	struct rig *rig = *state;

	rig->config.stacks = STACKS_AUTO;
	rig->kernel->bpf.sampler_refusal = "R1 is not a pointer";
	assert_ok(vector_push(&rig->config.pids, PID));
	start(rig, (struct live_options){ .samples_waits = true });
	assert_int_equal(open_samplers(rig, false, false), 2);
	assert_explains(rig, "Stack copies",
			"second sampler on each thread that needs them. Not by BPF: R1 is not");
	assert_explains(rig, "Interpreters", "Not by BPF: R1 is not");
	assert_explains(rig, "Waits", "By BPF");
}

static void frame_pointers_turn_off_only_the_copies(void **state)
{
	struct rig *rig = *state;

	rig->config.stacks = STACKS_FRAME_POINTER;
	start(rig, (struct live_options){ .samples_waits = true });
	assert_int_equal(open_samplers(rig, true, false), 2);
	vector_for_each(event, &rig->kernel->events)
		assert_int_equal(event->attr.sample_stack_user, 0);
	assert_true(rig->kernel->bpf.bpf.settings.takes_cmdlines);
	assert_true(rig->kernel->bpf.has_waits);
}

static void a_kernel_that_could_hang_is_named_and_keeps_its_copies(void **state)
{
	struct rig *rig = *state;

	rig->config.stacks = STACKS_AUTO;
	rig->kernel->bpf.bpf.read_refusal = "Linux 5.15";
	start(rig, (struct live_options){});
	assert_int_equal(open_samplers(rig, true, true), 2);
	assert_false(rig->kernel->bpf.bpf.settings.takes_cmdlines);
	assert_explains(rig, "Stack copies", "By BPF");
	assert_explains(rig, "Interpreters", "Not by BPF: Linux 5.15");
	assert_explains(rig, "Command lines", "Not by BPF: Linux 5.15");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_spike_counts_at_once_and_is_forgotten),
		rig_test(a_passed_sample_has_its_items_and_its_stride),
		rig_test(all_that_a_second_sampler_loses_is_missing),
		rig_test(the_programs_learn_of_the_children_that_last),
		rig_test(without_its_program_an_event_copies_no_stack_of_other_tasks),
		rig_test(frame_pointers_turn_off_only_the_copies),
		rig_test(a_kernel_that_could_hang_is_named_and_keeps_its_copies),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
