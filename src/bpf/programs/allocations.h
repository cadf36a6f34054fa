/* Samples allocations by their bytes, and keeps track of the chosen ones until they are freed. */
#pragma once

#include "bpf/allocation_abi.h"
#include "bpf/programs/cmdline.h"
#include "bpf/programs/report_walkers.h"

#define SITE_SLOTS 8192
/* An epoch is about an eighth of a second, in which a site gets at most about so many samples. */
#define EPOCH_BITS 27
#define SAMPLES_PER_EPOCH 32
#define STRATUM_BITS 32
/* However busy its site is, an allocation of so many of the least intervals is a sample. */
#define ALWAYS_CHOSEN 32

/* What has been allocated lately from one place. Places that share a slot count as one. */
struct site {
	__u64 position; /* Each stratum of this has one sample. */
	__u64 epoch, bytes, earlier_bytes;
};

/* NOLINTBEGIN(misc-definitions-in-headers): each object has its own. */
DEFINE_MAP(sites, BPF_MAP_TYPE_ARRAY, SITE_SLOTS, __u32, struct site);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, TRACKED_SETS);
	__type(key, __u32);
	__type(value, struct tracked_set);
} tracked SEC(".maps");
/* NOLINTEND(misc-definitions-in-headers) */

struct choice {
	__u64 bytes; /* It is 0 if the allocation is no sample. */
	bool is_thinned;
	__u64 small_page;
};

static __always_inline __u64 interval_of(struct site *site, __u64 least)
{
	__u64 epoch = bpf_ktime_get_ns() >> EPOCH_BITS;

	if (site->epoch != epoch) {
		site->earlier_bytes = site->epoch + 1 == epoch ? site->bytes : 0;
		site->bytes = 0;
		site->epoch = epoch;
	}

	__u64 recent = site->bytes > site->earlier_bytes ? site->bytes : site->earlier_bytes;

	return recent / SAMPLES_PER_EPOCH > least ? recent / SAMPLES_PER_EPOCH : least;
}

/* Whether the point that is chosen in the stratum of @position lies in the @step from @from. */
static __always_inline bool has_point(__u64 position, __u64 salt, __u64 from, __u64 step)
{
	__u64 stratum = position >> STRATUM_BITS;
	__u64 point = stratum << STRATUM_BITS | (__u32)mix(mix(salt, stratum), settings.began);

	return point - from < step;
}

/*
 * Takes one byte at random in each interval of what a place allocates. So a place's sum is nearly
 * exact, and no pattern in the program can fall in step with the choice. Each place has its own
 * interval, so that a busy loop does not crowd out a slow leak. That interval depends only on the
 * past, which keeps the estimate unbiased.
 */
static __always_inline struct choice choose_allocation(__u64 place, __u64 size)
{
	__u32 slot = place % SITE_SLOTS;
	struct site *site = array_entry(&sites, slot);
	__u64 least = settings.reporter < REPORTERS ? control.least_interval[settings.reporter] : 0;

	if (!site || !least || !size)
		return (struct choice){};

	__u64 interval = interval_of(site, least), from = site->position;

	site->bytes += size;
	if (size >= interval || size >= ALWAYS_CHOSEN * least)
		return (struct choice){ .bytes = size };

	/* The shifts keep the product within 64 bits, for any interval up to a terabyte. */
	__u64 step = (size << (STRATUM_BITS - 8)) / (interval >> 8), to = from + step;
	__u64 points = has_point(from, slot, from, step);

	site->position = to;
	if (to >> STRATUM_BITS != from >> STRATUM_BITS)
		points += has_point(to, slot, from, step);
	return (struct choice){ .bytes = points * interval, .is_thinned = interval > least };
}

/* It is never 0, and tells nothing of the address. */
static __always_inline __u64 key_of(__u64 owner, __u64 address)
{
	return mix(mix(settings.began, owner), address) | 1ull << 63;
}

static __always_inline struct tracked_set *set_of(__u64 key)
{
	return array_entry(&tracked, key % TRACKED_SETS);
}

/* Gives TRACKED_WAYS if the set has no such key. */
static __always_inline __u64 find_way(const struct tracked_set *set, __u64 key)
{
	__u64 way = 0;

	while (way < TRACKED_WAYS && set->keys[way] != key)
		way++;
	return way;
}

static __always_inline void release_way(struct tracked_set *set, __u64 way,
					enum release_cause cause)
{
	volatile struct tracked_set *shared = set;

	/* The barrier keeps the mask, which shows the verifier the bound. */
	asm volatile("" : "+r"(way));
	way %= TRACKED_WAYS;
	shared->released_at[way] = bpf_ktime_get_ns() / RELEASE_CAUSES * RELEASE_CAUSES + cause;
	shared->keys[way] = 0;
}

/* Gives the way that has had the key, or TRACKED_WAYS. */
static __always_inline __u64 release(__u64 key, enum release_cause cause)
{
	struct tracked_set *set = set_of(key);
	__u64 way = set ? find_way(set, key) : TRACKED_WAYS;

	if (set && way < TRACKED_WAYS)
		release_way(set, way, cause);
	return way;
}

/* Takes back a release of a moment ago, unless the slot has been taken since. */
static __always_inline void retain(__u64 key, __u64 way)
{
	volatile struct tracked_set *set = set_of(key);

	asm volatile("" : "+r"(way));
	if (set && way < TRACKED_WAYS && !set->keys[way])
		set->keys[way] = key;
}

/* Gives false if its set is full. If two CPUs take one slot at once, the first looks freed. */
static __always_inline bool track(__u64 key, struct allocation_report *report)
{
	struct tracked_set *set = set_of(key);
	__u64 way = set ? find_way(set, 0) : TRACKED_WAYS;
	volatile struct tracked_set *shared = set;

	if (!set || way == TRACKED_WAYS)
		return false;
	asm volatile("" : "+r"(way));
	way %= TRACKED_WAYS;
	report->slot = key % TRACKED_SETS * TRACKED_WAYS + way;
	report->taken_at = bpf_ktime_get_ns();
	shared->taken_at[way] = report->taken_at;
	shared->keys[way] = key;
	return true;
}

/* The current task has made the allocation. */
static __always_inline int report_allocation(void *context, void *walkers, __u64 key,
					     struct choice choice, struct stack_quota quota)
{
	void *task = bpf_get_current_task_btf();
	const void *mm = kernel_pointer(task, TASK_MM);
	struct allocation_report report = { .is_thinned = choice.is_thinned,
					    .small_page = choice.small_page };
	struct draft *draft = take_draft();

	if (!draft)
		return 0;
	if (!track(key, &report)) {
		count_lost_report();
		draft->is_taken = false;
		return 0;
	}
	begin_draft(draft, current_process_id(task), choice.bytes);
	choose_output(draft, task, mm, quota);
	*(struct allocation_report *)next_item(draft) = report;
	end_item(draft, ITEM_ALLOCATION_REPORT, sizeof(report));
	add_cmdline(draft, mm);
	call_walkers(context, walkers, 0);
	return finish_report(context, draft);
}
