/*
 * Where a JVM keeps what. HotSpot publishes the offsets of its fields and the addresses of its
 * variables in two tables, so no offset is written down here.
 */
#pragma once

#include "runtime/remote.h"

#define OLDEST_JDK 8
#define NEWEST_JDK 25

/* These are the exported variables that lead to the tables and describe their entries. */
enum jvm_export {
	STRUCTS,
	STRUCT_STRIDE,
	STRUCT_TYPE_NAME,
	STRUCT_FIELD_NAME,
	STRUCT_IS_STATIC,
	STRUCT_OFFSET,
	STRUCT_ADDRESS,
	TYPES,
	TYPE_STRIDE,
	TYPE_NAME,
	TYPE_SIZE,
	JVM_EXPORTS
};

enum jvm_support { JVM_UNREAD, JVM_UNKNOWN, JVM_KNOWN };

struct jvm_file {
	enum jvm_support support;
	uint64_t exports[JVM_EXPORTS]; /* They count from where the file's offset 0 would lie. */
};

/* This is a binary_inspector for a struct jvm_file. */
void jvm_inspect(int fd, void *file);

/* Each member is an offset, a size or a variable's address. One that this JDK lacks is 0. */
struct jvm_layout {
	uint64_t major_version;
	uint64_t flags, flag_count, flag_size, flag_name, flag_address;

	uint64_t counters, first_counter, counter_count, counter_size, counter_name, counter_value;
	uint64_t may_redefine;

	uint64_t only_heap, heaps, array_length, array_data;
	uint64_t heap_memory, heap_segment_map, heap_segment_shift, space_low, space_high_boundary;
	uint64_t block_size, block_is_used;
	uint64_t interpreter, queue_buffer, queue_limit, call_stub_return;

	uint64_t blob_name, blob_size, blob_code_begin, blob_code_offset, blob_data_offset;
	uint64_t blob_frame_size, blob_frame_complete, blob_relocation_size;
	uint64_t blob_mutable_data, blob_mutable_size;
	uint64_t method, compile_id, stub_offset, original_pc, deopt_begin[2], deopt_offset[2];
	uint64_t metadata_offset, scopes_begin, scopes_offset, pcs_offset, dependencies_offset;
	uint64_t immutable_data, immutable_size;
	uint64_t pc_desc_size, pc_desc_offset, pc_desc_scope;

	uint64_t const_method, const_size, const_words, const_flags, const_pool, const_code_size,
		const_name;
	uint64_t pool_size, pool_holder, pool_source_file;
	uint64_t class_name, class_source_file, class_pool, class_fields, class_field_stream;
	uint64_t symbol_length, symbol_body;

	uint64_t thread_count, first_thread, next_thread, thread_list, list_length, list_threads;
	uint64_t os_thread, os_thread_id, thread_object, stack_base, stack_size;
	uint64_t anchor, anchor_sp, anchor_pc, anchor_fp;
	uint64_t pending_monitor, monitor_owner, monitor_object, owner_id;
	uint64_t lock_stack, lock_stack_top, lock_stack_base;
	uint64_t thread_class, string_class, narrow_base, narrow_shift;
};

/* @exports are addresses in the process. Returns false unless all that a walk needs was found. */
bool jvm_read_layout(struct remote *memory, const uint64_t exports[JVM_EXPORTS],
		     struct jvm_layout *layout);
/* Gives the JDK's number, as in 17. */
uint32_t jvm_read_version(struct remote *memory, const struct jvm_layout *layout);
/* Tells whether a boolean -XX flag is set. */
bool jvm_read_flag(struct remote *memory, const struct jvm_layout *layout, const char *name);
/* Gives the address of one of the counters that jstat reads, or 0. */
uint64_t jvm_find_counter(struct remote *memory, const struct jvm_layout *layout, const char *name);
