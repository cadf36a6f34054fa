#include "testing.h"

#include "base/text.h"
#include "query/script_source.h"
#include "runtime_image.h"

#define JAVA_FRAMES                                                                                \
	"Shop.spin Shop.java:32;Shop.größe Shop.java:37;Shop.lambda$mix$0 Shop.java:42;"         \
	"Shop.mix Shop.java:46;Shop.serve Shop.java:177;Shop.main Shop.java:188;"
#define NODE_FRAMES                                                                                \
	"spin shop.js:18;bySize shop.js:26;sort <builtin>:0;mix shop.js:45;serve shop.js:108;"
#define RUBY_FRAMES                                                                                \
	"Object#spin shop.rb:31;block in Store::Sorting#by_size shop.rb:23;"                       \
	"Store::Sorting#by_size shop.rb:23;Object#mix shop.rb:46;Object#serve shop.rb:81;<main> "  \
	"shop.rb:84;"
#define PHP_FRAMES                                                                                 \
	"spin shop.php:19;by_size shop.php:30;usort <internal>:0;mix shop.php:54;"                 \
	"serve shop.php:101;{main} shop.php:104;"

static void load(const char *name)
{
	const char *fixtures = getenv("FIXTURES");

	image_load(fixtures ? fixtures : "../tests/fixtures", name);
}

static void assert_images(const char *const *names, const char *expected)
{
	for (; *names; names++) {
		AUTO_BUFFER struct buffer frames = {};

		load(*names);
		image_walk(image_source(), &frames);
		assert_string_equal(buffer_text(&frames), expected);
	}
}

static void the_image_of_each_version(UNUSED void **state)
{
	assert_images(WORDS("openjdk-8", "openjdk-11", "openjdk-21", "openjdk-23", "openjdk-25"),
		      JAVA_FRAMES " in main");
	assert_images(WORDS("nodejs-18", "nodejs-20", "nodejs-22", "nodejs-24"), NODE_FRAMES);
	assert_images(WORDS("ruby-system", "ruby-3.2", "ruby-3.3", "ruby-3.4", "ruby-4.0"),
		      RUBY_FRAMES);
	assert_images(WORDS("php-system", "php-8.5"), PHP_FRAMES);
}

static void assert_step(struct jit_process *process, const char *expected)
{
	AUTO_BUFFER struct buffer frames = {};

	image_step(process, &frames);
	assert_string_equal(buffer_text(&frames), expected);
}

static struct jit_process *stepped_once(const char *name, const char *frames)
{
	load(name);

	struct jit_process *process = image_process(image_source());

	assert_step(process, frames);
	return process;
}

static void code_is_read_once_in_a_poll(UNUSED void **state)
{
	for (int i = 0; i < 2; i++) {
		const char *frames = i ? NODE_FRAMES : JAVA_FRAMES;
		struct jit_process *process = stepped_once(i ? "nodejs-22" : "openjdk-21", frames);
		size_t first = image.reads;

		assert_step(process, frames);
		assert_int_equal(image.reads, first);
		process->cache.now += SECOND / 10;
		assert_step(process, frames);
		assert_true(image.reads > first);
		jit_process_free(process);
	}
}

static void change_witness(const struct cache_entry *entry, size_t number)
{
	*image_byte_at(entry->witnesses.each[number].address) ^= 1;
}

static void code_that_has_been_freed_is_not_named(UNUSED void **state)
{
	for (uint64_t polls = 1; polls < 5; polls++) {
		struct jit_process *process = stepped_once("openjdk-21", JAVA_FRAMES);

		/* From the third poll on, it is checked in a batch. */
		for (uint64_t i = 1; i < polls; i++) {
			process->cache.now += SECOND / 10;
			assert_step(process, JAVA_FRAMES);
		}
		/* A blob's first witness is the flag that its block is in use. */
		change_witness(jit_cache_find_code(&process->cache, image.head.registers[RIP]), 0);
		process->cache.now += SECOND / 10;
		assert_step(process, "cut");
		jit_process_free(process);
	}
}

static void rename_in_image(const char *from, const char *to)
{
	for (struct image_block *block = image.blocks; block < image.blocks + image.count; block++)
		for (uint8_t *at;
		     (at = memmem(block->bytes, sizeof(block->bytes), from, strlen(from)));)
			for (size_t i = 0; to[i]; i++)
				at[i] = to[i];
}

/* Interpreted frames show it first, as compiled code keeps its classes from being unloaded. */
static void a_class_in_the_place_of_an_unloaded_one_has_its_own_name(UNUSED void **state)
{
	struct jit_process *process = stepped_once("openjdk-21", JAVA_FRAMES);
	AUTO_BUFFER struct buffer frames = {};

	process->cache.now += 2 * SECOND;
	assert_step(process, JAVA_FRAMES);
	rename_in_image("Shop", "Shoe");
	++*image_byte_at(jvm_of(process)->unloaded_classes);
	process->cache.now += SECOND / 10;
	/* Which of the two the sample was in cannot be told. */
	image_step(process, &frames);
	assert_true(ends_with(buffer_text(&frames), "cut"));
	assert_null(strstr(buffer_text(&frames), ".main"));
	process->cache.now += SECOND;
	image_step(process, &frames);
	assert_true(ends_with(buffer_text(&frames), ";Shoe.main Shoe.java:188;"));
	jit_process_free(process);
}

static void a_process_that_has_gone_is_named_only_by_what_held_just_before(UNUSED void **state)
{
	struct jit_process *process = stepped_once("nodejs-20", NODE_FRAMES);

	image.failure = ESRCH;
	process->cache.now += SECOND / 10;
	assert_step(process, NODE_FRAMES);
	process->cache.now += 2 * SECOND;
	assert_step(process, "cut");
	jit_process_free(process);
}

static void a_jvm_that_is_starting_is_read_later_and_a_newer_one_never(UNUSED void **state)
{
	struct jit_process *process = stepped_once("openjdk-25", JAVA_FRAMES);
	struct jvm_layout layout = jvm_of(process)->layout;
	uint64_t interpreter;

	jit_process_free(process);
	memcpy(&interpreter, image_byte_at(layout.interpreter), WORD);
	memset(image_byte_at(layout.interpreter), 0, WORD);
	process = image_process(image_source());
	assert_step(process, "unread");
	memcpy(image_byte_at(layout.interpreter), &interpreter, WORD);
	process->cache.now += SECOND / 10;
	assert_step(process, JAVA_FRAMES);
	jit_process_free(process);

	*image_byte_at(layout.major_version) = NEWEST_JDK + 1;
	process = image_process(image_source());
	assert_step(process, "unread");
	assert_int_equal(jvm_of(process)->state, JVM_IS_UNKNOWN);
	jit_process_free(process);
}

/* The stack's words are what a late read makes doubtful, and no change to one may name another. */
static void a_damaged_stack_gives_no_function_that_was_not_on_it(UNUSED void **state)
{
	uint64_t seed = 26;
	size_t cuts = 0;

	for (int round = 0; round < 400; round++) {
		const char *whole = round % 2 ? NODE_FRAMES : JAVA_FRAMES;
		AUTO_BUFFER struct buffer frames = {};
		uint64_t word = random_next(&seed) >> random_below(&seed, 64);

		load(round % 2 ? "nodejs-24" : "openjdk-25");
		memcpy(image.head.stack + random_below(&seed, 64) * WORD, &word, WORD);

		struct jit_process *process = image_process(image_source());

		image_step(process, &frames);
		cuts += ends_with(buffer_text(&frames), "cut");
		for (uint32_t i = 0; i < process->walk.shown_count; i++)
			assert_non_null(strstr(whole, process->walk.shown[i].function->name));
		jit_process_free(process);
	}
	assert_in_range(cuts, 10, 200);
}

/* The pid of this source is a pipe, and each read waits until that is closed. */
static bool read_late(const struct remote_source *source, UNUSED uint64_t address, void *to,
		      UNUSED size_t size)
{
	return read(source->pid, to, 1) > 0;
}

static void read_a_word(struct jit_process *process)
{
	remote_word(&process->memory, 4 * KIB);
}

static void a_worker_keeps_the_state_of_a_process_that_does_not_answer(UNUSED void **state)
{
	struct host host = {};
	struct machine machine = { .host = &host };
	struct runtimes all = { .machine = &machine };
	struct jit_runtime jit = { .runtime.all = &all };
	struct process target = { .pid = getpid(), .serial = 1 };
	struct jit_process *process;
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	assert_ok(workers_new(&host.workers));
	/* The first call is late, and the second is refused while that one is. */
	for (size_t states = 0; states < 2; states++) {
		assert_ok(jit_process_of(&jit.runtime, &v8_ops, &target, &process));
		process->memory.source =
			(struct remote_source){ .read = read_late, .pid = ends[0] };
		assert_ok(jit_call(&jit.runtime, &process, read_a_word));
		assert_null(process);
		assert_int_equal(jit.processes.count, states);
	}
	close(ends[1]);
	while (workers_wait(host.workers, true))
		;
	workers_free(host.workers);
	jit_deinit(&jit.runtime);
	close(ends[0]);
}

static void a_cycle_of_frames_ends(UNUSED void **state)
{
	AUTO_BUFFER struct buffer frames = {};
	uint64_t frame;

	load("php-8.5");
	frame = image.head.registers[R14];
	memcpy(image_byte_at(frame + 6 * WORD), &frame, WORD);
	image_walk(image_source(), &frames);
	assert_true(ends_with(buffer_text(&frames), "cut"));
}

static void unknown_versions_have_no_layout(UNUSED void **state)
{
	struct script_layout layout;

	assert_true(script_layout_of(script_ops_of(&ruby_runtime), 304, &layout));
	assert_false(script_layout_of(script_ops_of(&ruby_runtime), 401, &layout));
	assert_false(script_layout_of(script_ops_of(&php_runtime), 20210902, &layout));
	assert_false(script_layout_of(script_ops_of(&php_runtime), 0, &layout));
}

static void a_function_is_known_in_its_source(UNUSED void **state)
{
	char *texts[] = { "class Cart {",
			  "    long total(long sum,",
			  "               long tax)",
			  "    {",
			  "        return total(sum + tax);",
			  "    }",
			  "  def self.empty?",
			  "    true",
			  "  rescue",
			  "    false",
			  "  end",
			  "  constructor(size) {}" };
	const text_vector lines = { .items = texts, .count = ARRAY_SIZE(texts) };

	assert_int_equal(script_header_before(&lines, 5, "com.shop.Cart.total"), 2);
	assert_int_equal(script_header_before(&lines, 5, "com.shop.Cart.lambda$total$0"), 5);
	assert_int_equal(script_header_before(&lines, 5, "com.shop.Cart.tot"), 0);
	assert_int_equal(script_block_end(&lines, 2), 6);
	assert_true(script_begins_at(&lines, 2, "Store\\Cart::total"));
	assert_true(script_begins_at(&lines, 7, "Store::Cart.empty?"));
	assert_true(script_begins_at(&lines, 8, "block in Store::Cart#total"));
	assert_true(script_begins_at(&lines, 12, "Cart"));
	assert_false(script_begins_at(&lines, 7, "Store::Cart#total"));
	assert_int_equal(script_block_end(&lines, 7), 11);
}

static void utf_16_has_its_pairs_joined(UNUSED void **state)
{
	static const uint16_t units[] = { 'a', 0xd835, 0xdc65, 0xf6 };
	AUTO_BUFFER struct buffer text = {};

	text_from_units(&text, cursor_over(units, sizeof(units), false), 2);
	assert_string_equal(text.data, "a𝑥ö");
}

/* The name of this method of Cart is @size letters x, and its path has as much room left. */
static void assert_code_names(const struct runtime_ops *runtime, size_t size, const char *before,
			      const char *mark)
{
	struct code_definition code = { .name_size = size,
					.scope_size = strlen("Cart"),
					.path_size = size + MAX_CODE_PATH - MAX_CODE_NAME,
					.name_width = 1,
					.path_width = 1,
					.scope = "Cart" };
	AUTO_BUFFER struct buffer name = {};
	AUTO_BUFFER struct buffer path = {};

	memset(code.name, 'x', sizeof(code.name));
	memset(code.path, 'x', sizeof(code.path));
	runtime->interpreter->format.name(&code, &name, &path);
	assert_true(starts_with(name.data, format_label("%s%sx", before, mark).text));
	assert_int_equal(strlen(name.data), strlen(before) + strlen(mark) + code.name_size);
	assert_true(starts_with(path.data, format_label("%sx", mark).text));
	assert_int_equal(strlen(path.data), strlen(mark) + code.path_size);
}

static void an_interpreters_name_that_has_lost_its_start_is_marked(UNUSED void **state)
{
	for (size_t size = MAX_CODE_NAME - 1; size <= MAX_CODE_NAME; size++) {
		const char *mark = size == MAX_CODE_NAME ? CUT_MARK : "";

		assert_code_names(&python_runtime, size, "", mark);
		assert_code_names(&ruby_runtime, size, "Cart#", mark);
		assert_code_names(&php_runtime, size, "Cart::", mark);
	}
}

/* Gives the address of the first @size bytes of the image that are these. */
static uint64_t find_in_image(const void *bytes, size_t size)
{
	for (struct image_block *block = image.blocks; block < image.blocks + image.count;
	     block++) {
		const uint8_t *at = memmem(block->bytes, sizeof(block->bytes), bytes, size);

		if (at)
			return block->address + (at - block->bytes);
	}
	fail();
	return 0;
}

static void a_java_threads_name_that_is_cut_is_marked(UNUSED void **state)
{
	for (size_t length = MAX_THREAD_NAME; length <= MAX_THREAD_NAME + 1; length++) {
		AUTO_BUFFER struct buffer frames = {};

		load("openjdk-25");

		/* An array has its length right before its bytes. */
		uint64_t array = find_in_image("\4\0\0\0main", 8);

		*image_byte_at(array) = length;
		for (size_t i = 0; i < MAX_THREAD_NAME; i++)
			*image_byte_at(array + 4 + i) = 'x';
		image_walk(image_source(), &frames);

		const char *name = strrchr(buffer_text(&frames), ' ') + 1;

		assert_int_equal(strspn(name, "x"), MAX_THREAD_NAME);
		assert_string_equal(name + MAX_THREAD_NAME,
				    length > MAX_THREAD_NAME ? CUT_MARK : "");
	}
}

static void a_java_methods_name_that_is_cut_is_marked(UNUSED void **state)
{
	AUTO_BUFFER struct buffer frames = {};

	load("openjdk-21");

	/* A symbol has its hash in 4 bytes, then its length and its text. */
	uint64_t symbol = find_in_image("\4\0spin", 6) - 4;
	uint64_t slot = find_in_image(&symbol, sizeof(symbol));
	uint64_t longer = image.blocks[image.count - 1].address + REMOTE_BLOCK_SIZE;

	/* New blocks that are all x make a symbol with a length of 0x7878. */
	for (uint64_t at = longer; at < longer + 0x8000; at += REMOTE_BLOCK_SIZE) {
		image.blocks[image.count].address = at;
		memset(image.blocks[image.count++].bytes, 'x', REMOTE_BLOCK_SIZE);
	}
	memcpy(image_byte_at(slot), &longer, sizeof(longer));
	image_walk(image_source(), &frames);
	assert_true(starts_with(buffer_text(&frames), "Shop.xxx"));
	assert_non_null(strstr(buffer_text(&frames), "xxx" CUT_MARK " Shop.java:32;"));
}

static void a_text_of_v8_that_is_cut_is_marked(UNUSED void **state)
{
	struct jit_process *process = stepped_once("nodejs-22", NODE_FRAMES);
	/* A string has its map and its hash in the 12 bytes before its length. */
	uint64_t string = find_in_image("\6\0\0\0bySize", 10) - 12 + 1;
	char text[sizeof("bySize")];

	v8_read_text(v8_of(process), string, text, sizeof(text));
	assert_string_equal(text, "bySize");
	v8_read_text(v8_of(process), string, text, sizeof(text) - 1);
	assert_string_equal(text, "by" CUT_MARK);
	jit_process_free(process);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_image_of_each_version),
		cmocka_unit_test(code_is_read_once_in_a_poll),
		cmocka_unit_test(code_that_has_been_freed_is_not_named),
		cmocka_unit_test(a_class_in_the_place_of_an_unloaded_one_has_its_own_name),
		cmocka_unit_test(a_process_that_has_gone_is_named_only_by_what_held_just_before),
		cmocka_unit_test(a_jvm_that_is_starting_is_read_later_and_a_newer_one_never),
		cmocka_unit_test(a_damaged_stack_gives_no_function_that_was_not_on_it),
		cmocka_unit_test(a_worker_keeps_the_state_of_a_process_that_does_not_answer),
		cmocka_unit_test(a_cycle_of_frames_ends),
		cmocka_unit_test(unknown_versions_have_no_layout),
		cmocka_unit_test(a_function_is_known_in_its_source),
		cmocka_unit_test(utf_16_has_its_pairs_joined),
		cmocka_unit_test(an_interpreters_name_that_has_lost_its_start_is_marked),
		cmocka_unit_test(a_java_threads_name_that_is_cut_is_marked),
		cmocka_unit_test(a_java_methods_name_that_is_cut_is_marked),
		cmocka_unit_test(a_text_of_v8_that_is_cut_is_marked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
