/* Growable arrays. All zeroes is an empty vector. Growing moves the items. */
#pragma once

#include <string.h>

#include "base/error.h"

#define VECTOR(type)                                                                               \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count, capacity;                                                            \
	}

MUST_CHECK struct error *vector_grow(void *items, size_t *capacity, size_t needed,
				     size_t item_size);
void vector_trim(void *items, size_t *capacity, size_t count, size_t item_size);

#define vector_item_size(vector) sizeof(__typeof__(*(vector)->items))

/* Makes room for @needed items in all. */
#define vector_reserve(vector, needed)                                                             \
	((needed) <= (vector)->capacity ? NULL                                                     \
					: vector_grow(&(vector)->items, &(vector)->capacity,       \
						      (needed), vector_item_size(vector)))

/* Appends the value that follows @vector, and evaluates to an error. */
#define vector_push(vector, ...)                                                                   \
	({                                                                                         \
		struct error *grown_ = vector_reserve(vector, (vector)->count + 1);                \
		if (!grown_) {                                                                     \
			(vector)->items[(vector)->count] = (__VA_ARGS__);                          \
			(vector)->count++;                                                         \
		}                                                                                  \
		grown_;                                                                            \
	})

/* Appends items that are all zeroes until it has @wanted, and evaluates to an error. */
#define vector_fill(vector, wanted)                                                                \
	({                                                                                         \
		size_t wanted_ = (wanted);                                                         \
		struct error *filled_ = vector_reserve(vector, wanted_);                           \
		if (!filled_ && wanted_ > (vector)->count) {                                       \
			memset((vector)->items + (vector)->count, 0,                               \
			       (wanted_ - (vector)->count) * vector_item_size(vector));            \
			(vector)->count = wanted_;                                                 \
		}                                                                                  \
		filled_;                                                                           \
	})

/* Replaces @removed items at @index with @added unset ones. The room must have been reserved. */
#define vector_splice(vector, index, removed, added)                                               \
	do {                                                                                       \
		size_t from_ = (index) + (removed), to_ = (index) + (added);                       \
		if (from_ < (vector)->count)                                                       \
			memmove((vector)->items + to_, (vector)->items + from_,                    \
				((vector)->count - from_) * vector_item_size(vector));             \
		(vector)->count = (vector)->count + to_ - from_;                                   \
	} while (0)

#define vector_shrink(vector)                                                                      \
	vector_trim(&(vector)->items, &(vector)->capacity, (vector)->count,                        \
		    vector_item_size(vector))

#define vector_free(vector)                                                                        \
	do {                                                                                       \
		free((vector)->items);                                                             \
		(vector)->items = NULL;                                                            \
		(vector)->count = (vector)->capacity = 0;                                          \
	} while (0)

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])
#define vector_bytes(vector) ((vector)->capacity * vector_item_size(vector))

#define vector_sort(vector, compare)                                                               \
	do {                                                                                       \
		if ((vector)->count > 1)                                                           \
			qsort((vector)->items, (vector)->count, vector_item_size(vector),          \
			      compare);                                                            \
	} while (0)

#define vector_for_each(item, vector)                                                              \
	for (__auto_type item = (vector)->items; item && item < (vector)->items + (vector)->count; \
	     item++)

/* For a local vector of any type: the items pointer comes first. */
#define AUTO_VECTOR AUTO_FREE

/* The first index in [0, count) at which @is_before, an expression of @index, no longer holds. */
#define PARTITION_POINT(index, count, is_before)                                                   \
	({                                                                                         \
		size_t low_ = 0, high_ = (count);                                                  \
		while (low_ < high_) {                                                             \
			size_t index = low_ + (high_ - low_) / 2;                                  \
			if (is_before)                                                             \
				low_ = index + 1;                                                  \
			else                                                                       \
				high_ = index;                                                     \
		}                                                                                  \
		low_;                                                                              \
	})

typedef VECTOR(uint32_t) u32_vector;
typedef VECTOR(int32_t) i32_vector;
typedef VECTOR(char *) text_vector; /* owns its strings */

MUST_CHECK struct error *text_vector_add(text_vector *texts, const char *text, size_t length);
/* Adds the items of a comma-separated list, without the spaces around them. */
MUST_CHECK struct error *text_vector_split(text_vector *texts, const char *list);
/* Adds a formatted text, unless it is there already. */
MUST_CHECK PRINTF(2, 3) struct error *text_vector_note(text_vector *texts, const char *format, ...);
MUST_CHECK struct error *text_vector_copy(text_vector *to, const text_vector *from);
bool text_vector_contains(const text_vector *texts, const char *text);
void text_vector_free(text_vector *texts);

bool i32_vector_contains(const i32_vector *numbers, int32_t number);
