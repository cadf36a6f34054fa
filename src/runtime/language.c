#include "base/text.h"
#include "runtime/runtime.h"

static bool is_on(const char *const *words, enum language_list list, const char *text)
{
	if (list >= IDLE_FUNCTIONS)
		return matches_any(text, words);
	return list >= SYSTEM_FUNCTIONS ? starts_with_any(text, words) : contains_any(text, words);
}

bool languages_list(enum language_list list, const char *text)
{
	for (size_t i = 0; i < RUNTIME_KINDS; i++) {
		const char *const *words = all_runtimes[i]->language->lists[list];

		if (words && is_on(words, list, text))
			return true;
	}
	return false;
}

const struct language *compiled_language_of(const char *path)
{
	for (size_t i = 0; i < RUNTIME_KINDS; i++) {
		const struct language *language = all_runtimes[i]->language;

		if (language->source_endings && ends_with_any(path, language->source_endings))
			return language;
	}
	return NULL;
}
