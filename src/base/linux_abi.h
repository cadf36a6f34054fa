/*
 * The kernel's interface, whatever the age of the headers that ptop is built with. A binary may run
 * on a newer kernel than those describe, so it must know these numbers, which never change.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

/* Newer headers have these in enumerations, which a macro may cover. */
#define BPF_HELPER_FIND_VMA 180
#define PERF_COUNT_SW_CGROUP_SWITCHES 11
#define PERF_RECORD_KSYMBOL 17
#define PERF_RECORD_CGROUP 19
#define PERF_RECORD_KSYMBOL_TYPE_BPF 1
#define PERF_SAMPLE_CGROUP (1u << 21)
#define PERF_SAMPLE_WEIGHT_STRUCT (1u << 24)
#define PERF_SAMPLE_BRANCH_HW_INDEX (1u << 17)
#define READ_FORMAT_LOST (1u << 4)

#ifndef PERF_RECORD_MISC_MMAP_BUILD_ID
#define PERF_RECORD_MISC_MMAP_BUILD_ID (1 << 14)
#endif

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE (1 << 0)
#endif

#if __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#include <stdio.h>
#else
struct open_how {
	uint64_t flags, mode, resolve;
};

#define RESOLVE_NO_MAGICLINKS 0x02
#define RESOLVE_IN_ROOT 0x10
#endif

/* What ptop uses of struct perf_event_attr ends here. */
#define ATTR_SIZE (sizeof(struct perf_event_attr) < 128 ? sizeof(struct perf_event_attr) : 128)

/* The positions of its newer one-bit fields, in the word that follows read_format. */
enum attr_flag {
	ATTR_KSYMBOL = 29,
	ATTR_CGROUP = 32,
	ATTR_BUILD_ID = 34,
	ATTR_INHERIT_THREAD = 35
};

static inline uint8_t attr_flag_mask(enum attr_flag flag)
{
	return 1u << (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? flag % 8 : 7 - flag % 8);
}

static inline bool has_attr_flag(const struct perf_event_attr *attr, enum attr_flag flag)
{
	return ((const uint8_t *)(&attr->read_format + 1))[flag / 8] & attr_flag_mask(flag);
}

static inline void set_attr_flag(struct perf_event_attr *attr, enum attr_flag flag, bool is_on)
{
	uint8_t *byte = (uint8_t *)(&attr->read_format + 1) + flag / 8;

	*byte = is_on ? *byte | attr_flag_mask(flag) : *byte & ~attr_flag_mask(flag);
}

/* These are as in linux/futex.h, which musl lacks. */
enum {
	FUTEX_PLAIN_WAIT = 0,
	FUTEX_PI_LOCK = 6,
	FUTEX_BITSET_WAIT = 9,
	FUTEX_PI_LOCK2 = 13,
	FUTEX_COMMAND_MASK = 127,
	FUTEX_IS_PRIVATE = 128,
	FUTEX_OWNER_MASK = 0x3fffffff
};
