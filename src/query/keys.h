/*
 * The sort keys: what rows can be told apart by. The table in keys.c says all there is about each.
 */
#pragma once

#include "base/units.h"
#include "history/history.h"

/* The first nine are in the order of the keys 1 to 9. */
enum sort_key {
	SORT_COMM,
	SORT_PID,
	SORT_TID,
	SORT_DSO,
	SORT_SYM,
	SORT_SRCLINE,
	SORT_CPU,
	SORT_CGROUP,
	SORT_TRACE,
	SORT_STATE,
	SORT_WAIT,
	SORT_WAKER,
	SORT_CMDLINE,
	SORT_CONTAINER,
	SORT_USER,
	SORT_PPID,
	SORT_RESOURCE,
	SORT_CHAIN,
	SORT_KEYS,
	SORT_COMM_SPAN = SORT_KEYS, /* not for users: each comm of each thread by itself */
	SORT_WAKER_TID,
	ALL_SORT_KEYS,
};

/* The text of a key that does not apply to a sample. */
#define NO_VALUE "-"

#define KEY_BIT(key) (1u << (key))
/* The keys that depend on a frame; the others depend on the sample alone. */
#define FRAME_KEYS (KEY_BIT(SORT_DSO) | KEY_BIT(SORT_SYM) | KEY_BIT(SORT_SRCLINE))
#define WAKER_KEYS (KEY_BIT(SORT_WAKER) | KEY_BIT(SORT_WAKER_TID))

union key_value {
	struct string *text;
	int64_t number;
	const struct comm *comm;
};

/* The values of the keys that are not FRAME_KEYS. Those that the query lacks are zero. */
struct group {
	union key_value values[ALL_SORT_KEYS];
};

/* The values of the FRAME_KEYS. */
struct label_key {
	struct string *dso, *symbol, *srcline;
	uint64_t ordinal; /* see struct function */
};

/* What the value of a key is read from. */
struct key_source {
	const struct context_key *context;
	const struct recording *recording;
	struct string_pool *strings;
	struct trace_decoder **traces; /* made at first need, and the caller's to free */
	const char *thread_pool;       /* Unless it is NULL, it stands for the comm. */
};

enum key_kind {
	KEY_NUMBER,
	KEY_NAME,  /* a short text, whose start tells the most */
	KEY_PLACE, /* a text whose two ends tell the most */
	KEY_WORDS, /* words, of which the options tell the least */
	KEY_PROSE, /* the same, and so long that it gets the most room */
	KEY_IDENTITY,
};

struct sort_key_info {
	const char *name, *alias, *heading;
	enum key_kind kind;
	int column_rank; /* a key that is turned on goes before those of a higher rank */
	/*
	 * A text comes with a reference for the caller. NULL for the cpu, and for a frame's keys.
	 */
	struct error *(*read)(const struct key_source *source, union key_value *value);
	size_t label_offset; /* for a frame's key: of its text in struct label_key */
};

const struct sort_key_info *sort_key_info(enum sort_key key);

static inline const char *sort_key_name(enum sort_key key)
{
	return sort_key_info(key)->name;
}

static inline const char *sort_key_heading(enum sort_key key)
{
	return sort_key_info(key)->heading;
}

static inline bool sort_key_is_number(enum sort_key key)
{
	return sort_key_info(key)->kind == KEY_NUMBER;
}

static inline bool sort_key_is_text(enum sort_key key)
{
	return !sort_key_is_number(key) && sort_key_info(key)->kind != KEY_IDENTITY;
}

/* These take the values of one row. The half that @key is not in may be NULL. */
union key_value key_value(const struct group *group, const struct label_key *label,
			  enum sort_key key);
/* Unescaped. A number is formatted into @scratch. */
const char *key_text(const struct group *group, const struct label_key *label, enum sort_key key,
		     struct label *scratch);
bool glob_matches(const char *pattern, const char *name);
/* Whether the value of any of @keys contains @text, or matches it as a glob, whatever the case. */
bool keys_contain(const struct group *group, const struct label_key *label, uint32_t keys,
		  const char *text);
/* Equal values have equal hashes in any query. */
uint64_t key_hash(enum sort_key key, union key_value value);
/* The same for all values of @keys. Static functions of one name differ in it. */
uint64_t keys_identity(const struct group *group, const struct label_key *label, uint32_t keys);
int key_compare(enum sort_key key, union key_value a, union key_value b);

/* The keys of a table, in the order of its columns. */
struct sort_keys {
	enum sort_key keys[SORT_KEYS];
	size_t count;
};

#define DEFAULT_SORT_KEYS ((struct sort_keys){ { SORT_COMM, SORT_DSO, SORT_SYM }, 3 })

MUST_CHECK struct error *sort_keys_parse(struct sort_keys *keys, const char *list);
uint32_t sort_keys_mask(const struct sort_keys *keys);
void sort_keys_toggle(struct sort_keys *keys, enum sort_key key);
