/*
 * Any changes to the memory, the stack and the registers of a captured Java, Node, Ruby or PHP. A
 * walk would not get far in bytes that were all random.
 */
#include "../unit/runtime_image.h"

static const char *const names[] = { "openjdk-8",  "openjdk-11",  "openjdk-21", "openjdk-23",
				     "openjdk-25", "nodejs-18",	  "nodejs-20",	"nodejs-22",
				     "nodejs-24",  "ruby-system", "ruby-3.2",	"ruby-4.0",
				     "php-system", "php-8.5" };

static uint8_t *word_numbered(uint32_t number)
{
	enum { WORDS_OF_BLOCK = REMOTE_BLOCK_SIZE / WORD };

	switch (number % 8) {
	case 0:
		return (uint8_t *)&image.head
			.registers[number / 8 % ARRAY_SIZE(image.head.registers)];
	case 1:
		return image.head.stack + number / 8 % WORDS_OF_BLOCK * WORD;
	default:
		return image.blocks[number / 8 / WORDS_OF_BLOCK % image.count].bytes +
		       number / 8 % WORDS_OF_BLOCK * WORD;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor changes = cursor_over(data, size, false);
	AUTO_BUFFER struct buffer frames = {};

	image_load(FUZZ_DIRECTORY "/../fixtures", names[cursor_u8(&changes) % ARRAY_SIZE(names)]);
	while (changes.left) {
		uint8_t *word = word_numbered(cursor_u32(&changes)), how = cursor_u8(&changes);

		/* A word from elsewhere is often a pointer, and so makes cycles and mixes up types.
		 */
		if (how % 2)
			memmove(word, word_numbered(cursor_u32(&changes)), WORD);
		else
			word[how / 2 % WORD] = cursor_u8(&changes);
	}
	image_walk(image_source(), &frames);
	return 0;
}
