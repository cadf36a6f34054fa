#include "base/vector.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

struct error *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	size_t wanted = MAX(needed, *capacity + *capacity / 2 + 4);
	void *old, *grown;

	memcpy(&old, items, sizeof(old));
	TRY_ALLOC(grown = reallocarray(old, wanted, item_size));
	memcpy(items, &grown, sizeof(grown));
	*capacity = wanted;
	return NULL;
}

void vector_trim(void *items, size_t *capacity, size_t count, size_t item_size)
{
	void *old, *trimmed;

	if (!count || count == *capacity)
		return;
	memcpy(&old, items, sizeof(old));
	trimmed = reallocarray(old, count, item_size);
	if (!trimmed)
		return;
	memcpy(items, &trimmed, sizeof(trimmed));
	*capacity = count;
}

struct error *text_vector_add(text_vector *texts, const char *text, size_t length)
{
	char *copy;

	TRY(vector_reserve(texts, texts->count + 1));
	TRY_ALLOC(copy = strndup(text, length));
	texts->items[texts->count++] = copy;
	return NULL;
}

struct error *text_vector_split(text_vector *texts, const char *list)
{
	while (*list) {
		list += strspn(list, " \t");

		size_t span = strcspn(list, ","), length = span;

		while (length && isspace((unsigned char)list[length - 1]))
			length--;
		if (length)
			TRY(text_vector_add(texts, list, length));
		list += span + (list[span] == ',');
	}
	return NULL;
}

struct error *text_vector_note(text_vector *texts, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return text_vector_contains(texts, text) ? NULL
						 : text_vector_add(texts, text, sizeof(text));
}

struct error *text_vector_copy(text_vector *to, const text_vector *from)
{
	vector_for_each(text, from)
		TRY(text_vector_add(to, *text, strlen(*text)));
	return NULL;
}

bool text_vector_contains(const text_vector *texts, const char *text)
{
	vector_for_each(item, texts)
		if (!strcmp(*item, text))
			return true;
	return false;
}

void text_vector_free(text_vector *texts)
{
	vector_for_each(text, texts)
		free(*text);
	vector_free(texts);
}

bool i32_vector_contains(const i32_vector *numbers, int32_t number)
{
	vector_for_each(item, numbers)
		if (*item == number)
			return true;
	return false;
}
