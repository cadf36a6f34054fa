#include "runtime/hotspot/layout.h"

#include <stdio.h>

#include "base/hash.h"
#include "symbols/elf/exports.h"

#define MAX_TABLE_ENTRIES 8192
#define MAX_NAME 96
#define MAX_SPELLINGS 3

void jvm_inspect(int fd, void *file)
{
	static const char *const names[] = {
		[STRUCTS] = "gHotSpotVMStructs",
		[STRUCT_STRIDE] = "gHotSpotVMStructEntryArrayStride",
		[STRUCT_TYPE_NAME] = "gHotSpotVMStructEntryTypeNameOffset",
		[STRUCT_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
		[STRUCT_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
		[STRUCT_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
		[STRUCT_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
		[TYPES] = "gHotSpotVMTypes",
		[TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
		[TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
		[TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
		[JVM_EXPORTS] = "JNI_CreateJavaVM",
		NULL,
	};
	AUTO_ELF Elf *elf = fd < 0 ? NULL : elf_reader_open(fd);
	GElf_Sym symbols[ARRAY_SIZE(names)] = {};
	struct jvm_file *found = file;

	if (!elf)
		return;

	struct elf_symtab exports = elf_exports(elf);

	elf_find_symbols(&exports, names, symbols);

	/* Only the mapping of the code is known, so all counts from the segment of a function. */
	uint64_t distance = elf_distance_to_offset(elf, symbols[JVM_EXPORTS].st_value);

	found->support = elf_machine(elf) == EM_X86_64 ? JVM_KNOWN : JVM_UNKNOWN;
	for (size_t i = 0; i < JVM_EXPORTS; i++) {
		found->exports[i] = symbols[i].st_value + distance;
		if (!symbols[i].st_value)
			found->support = JVM_UNKNOWN;
	}
}

#define NEEDED(member, ...)                                                                        \
	{                                                                                          \
		offsetof(struct jvm_layout, member), true,                                         \
		{                                                                                  \
			__VA_ARGS__                                                                \
		}                                                                                  \
	}
#define OPTIONAL(member, ...)                                                                      \
	{                                                                                          \
		offsetof(struct jvm_layout, member), false,                                        \
		{                                                                                  \
			__VA_ARGS__                                                                \
		}                                                                                  \
	}

/* A name without a field is that of a type, and gives its size. */
static const struct {
	size_t member;
	bool is_needed;
	const char *spellings[MAX_SPELLINGS];
} rows[] = {
	NEEDED(major_version, "Abstract_VM_Version::_vm_major_version"),
	OPTIONAL(flags, "JVMFlag::flags", "Flag::flags"),
	OPTIONAL(flag_count, "JVMFlag::numFlags", "Flag::numFlags"),
	OPTIONAL(flag_size, "JVMFlag", "Flag"),
	OPTIONAL(flag_name, "JVMFlag::_name", "Flag::_name"),
	OPTIONAL(flag_address, "JVMFlag::_addr", "Flag::_addr"),
	OPTIONAL(counters, "PerfMemory::_prologue"),
	OPTIONAL(first_counter, "PerfDataPrologue::entry_offset"),
	OPTIONAL(counter_count, "PerfDataPrologue::num_entries"),
	OPTIONAL(counter_size, "PerfDataEntry::entry_length"),
	OPTIONAL(counter_name, "PerfDataEntry::name_offset"),
	OPTIONAL(counter_value, "PerfDataEntry::data_offset"),
	OPTIONAL(may_redefine, "JvmtiExport::_can_hotswap_or_post_breakpoint"),
	OPTIONAL(only_heap, "CodeCache::_heap"),
	OPTIONAL(heaps, "CodeCache::_heaps"),
	OPTIONAL(array_length, "GrowableArrayBase::_len", "GenericGrowableArray::_len"),
	OPTIONAL(array_data, "GrowableArray<int>::_data"),
	NEEDED(heap_memory, "CodeHeap::_memory"),
	NEEDED(heap_segment_map, "CodeHeap::_segmap"),
	NEEDED(heap_segment_shift, "CodeHeap::_log2_segment_size"),
	NEEDED(space_low, "VirtualSpace::_low"),
	NEEDED(space_high_boundary, "VirtualSpace::_high_boundary"),
	NEEDED(block_size, "HeapBlock"),
	NEEDED(block_is_used, "HeapBlock::Header::_used"),
	NEEDED(interpreter, "AbstractInterpreter::_code"),
	NEEDED(queue_buffer, "StubQueue::_stub_buffer"),
	NEEDED(queue_limit, "StubQueue::_buffer_limit"),
	NEEDED(call_stub_return, "StubRoutines::_call_stub_return_address"),
	NEEDED(blob_name, "CodeBlob::_name"),
	NEEDED(blob_size, "CodeBlob::_size"),
	OPTIONAL(blob_code_begin, "CodeBlob::_code_begin"),
	OPTIONAL(blob_code_offset, "CodeBlob::_code_offset"),
	NEEDED(blob_data_offset, "CodeBlob::_data_offset"),
	NEEDED(blob_frame_size, "CodeBlob::_frame_size"),
	NEEDED(blob_frame_complete, "CodeBlob::_frame_complete_offset"),
	OPTIONAL(blob_relocation_size, "CodeBlob::_relocation_size"),
	OPTIONAL(blob_mutable_data, "CodeBlob::_mutable_data"),
	OPTIONAL(blob_mutable_size, "CodeBlob::_mutable_data_size"),
	NEEDED(method, "nmethod::_method", "CompiledMethod::_method"),
	NEEDED(compile_id, "nmethod::_compile_id"),
	NEEDED(stub_offset, "nmethod::_stub_offset"),
	NEEDED(original_pc, "nmethod::_orig_pc_offset"),
	OPTIONAL(deopt_begin[0], "CompiledMethod::_deopt_handler_begin"),
	OPTIONAL(deopt_begin[1], "CompiledMethod::_deopt_mh_handler_begin"),
	OPTIONAL(deopt_offset[0], "nmethod::_deopt_handler_offset", "nmethod::_deoptimize_offset"),
	OPTIONAL(deopt_offset[1], "nmethod::_deopt_mh_handler_offset",
		 "nmethod::_deoptimize_mh_offset"),
	OPTIONAL(metadata_offset, "nmethod::_metadata_offset"),
	OPTIONAL(scopes_begin, "CompiledMethod::_scopes_data_begin"),
	OPTIONAL(scopes_offset, "nmethod::_scopes_data_offset"),
	NEEDED(pcs_offset, "nmethod::_scopes_pcs_offset"),
	OPTIONAL(dependencies_offset, "nmethod::_dependencies_offset"),
	OPTIONAL(immutable_data, "nmethod::_immutable_data"),
	OPTIONAL(immutable_size, "nmethod::_immutable_data_size"),
	NEEDED(pc_desc_size, "PcDesc"),
	NEEDED(pc_desc_offset, "PcDesc::_pc_offset"),
	NEEDED(pc_desc_scope, "PcDesc::_scope_decode_offset"),
	NEEDED(const_method, "Method::_constMethod"),
	NEEDED(const_size, "ConstMethod"),
	NEEDED(const_words, "ConstMethod::_constMethod_size"),
	NEEDED(const_flags, "ConstMethod::_flags._flags", "ConstMethod::_flags"),
	NEEDED(const_pool, "ConstMethod::_constants"),
	NEEDED(const_code_size, "ConstMethod::_code_size"),
	NEEDED(const_name, "ConstMethod::_name_index"),
	NEEDED(pool_size, "ConstantPool"),
	NEEDED(pool_holder, "ConstantPool::_pool_holder"),
	OPTIONAL(pool_source_file, "ConstantPool::_source_file_name_index"),
	NEEDED(class_name, "Klass::_name"),
	OPTIONAL(class_source_file, "InstanceKlass::_source_file_name_index"),
	OPTIONAL(class_pool, "InstanceKlass::_constants"),
	OPTIONAL(class_fields, "InstanceKlass::_fields"),
	OPTIONAL(class_field_stream, "InstanceKlass::_fieldinfo_stream"),
	NEEDED(symbol_length, "Symbol::_length"),
	NEEDED(symbol_body, "Symbol::_body"),
	NEEDED(thread_count, "Threads::_number_of_threads"),
	OPTIONAL(first_thread, "Threads::_thread_list"),
	OPTIONAL(next_thread, "JavaThread::_next"),
	OPTIONAL(thread_list, "ThreadsSMRSupport::_java_thread_list"),
	OPTIONAL(list_length, "ThreadsList::_length"),
	OPTIONAL(list_threads, "ThreadsList::_threads"),
	OPTIONAL(os_thread, "Thread::_osthread", "JavaThread::_osthread"),
	OPTIONAL(os_thread_id, "OSThread::_thread_id"),
	OPTIONAL(thread_object, "JavaThread::_threadObj"),
	OPTIONAL(stack_base, "JavaThread::_stack_base"),
	OPTIONAL(stack_size, "JavaThread::_stack_size"),
	OPTIONAL(anchor, "JavaThread::_anchor"),
	OPTIONAL(anchor_sp, "JavaFrameAnchor::_last_Java_sp"),
	OPTIONAL(anchor_pc, "JavaFrameAnchor::_last_Java_pc"),
	OPTIONAL(anchor_fp, "JavaFrameAnchor::_last_Java_fp"),
	OPTIONAL(pending_monitor, "JavaThread::_current_pending_monitor",
		 "Thread::_current_pending_monitor"),
	OPTIONAL(monitor_owner, "ObjectMonitor::_owner"),
	OPTIONAL(monitor_object, "ObjectMonitor::_object"),
	OPTIONAL(owner_id, "JavaThread::_monitor_owner_id"),
	OPTIONAL(lock_stack, "JavaThread::_lock_stack"),
	OPTIONAL(lock_stack_top, "LockStack::_top"),
	OPTIONAL(lock_stack_base, "LockStack::_base[0]"),
	OPTIONAL(thread_class,
		 "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]",
		 "SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]"),
	OPTIONAL(string_class,
		 "vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)]",
		 "SystemDictionary::_well_known_klasses[SystemDictionary::String_klass_knum]"),
	OPTIONAL(narrow_base, "CompressedOops::_base", "CompressedOops::_narrow_oop._base",
		 "Universe::_narrow_oop._base"),
	OPTIONAL(narrow_shift, "CompressedOops::_shift", "CompressedOops::_narrow_oop._shift",
		 "Universe::_narrow_oop._shift"),
};

struct search {
	struct jvm_layout *layout;
	/* The tables have thousands of names, so each is compared by its hash first. */
	uint64_t hashes[ARRAY_SIZE(rows)][MAX_SPELLINGS];
	bool is_found[ARRAY_SIZE(rows)];
};

static uint64_t hash_of(const char *name)
{
	return name ? hash_bytes(name, strlen(name)) : 0;
}

static void take(struct search *search, const char *name, uint64_t value)
{
	uint64_t hash = hash_of(name);

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		for (size_t j = 0; j < MAX_SPELLINGS; j++) {
			if (search->hashes[i][j] == hash && rows[i].spellings[j] &&
			    !strcmp(name, rows[i].spellings[j])) {
				memcpy((char *)search->layout + rows[i].member, &value,
				       sizeof(value));
				search->is_found[i] = true;
			}
		}
	}
}

/* Returns false at the entry without a name, which ends its table. */
static bool read_name(struct remote *memory, uint64_t slot, char name[MAX_NAME])
{
	uint64_t address = remote_word(memory, slot);

	*name = '\0';
	if (address)
		remote_string(memory, address, name, MAX_NAME);
	return address;
}

static void read_structs(struct remote *memory, const uint64_t *table, struct search *search)
{
	char type[MAX_NAME], field[MAX_NAME], name[2 * MAX_NAME + 2];
	uint64_t entry = table[STRUCTS];

	for (size_t i = 0;
	     i < MAX_TABLE_ENTRIES && read_name(memory, entry + table[STRUCT_TYPE_NAME], type);
	     i++, entry += table[STRUCT_STRIDE]) {
		bool is_static = remote_u32(memory, entry + table[STRUCT_IS_STATIC]);

		read_name(memory, entry + table[STRUCT_FIELD_NAME], field);
		snprintf(name, sizeof(name), "%s::%s", type, field);
		take(search, name,
		     remote_word(memory,
				 entry + table[is_static ? STRUCT_ADDRESS : STRUCT_OFFSET]));
	}
}

static void read_types(struct remote *memory, const uint64_t *table, struct search *search)
{
	uint64_t entry = table[TYPES];
	char name[MAX_NAME];

	for (size_t i = 0;
	     i < MAX_TABLE_ENTRIES && read_name(memory, entry + table[TYPE_NAME], name);
	     i++, entry += table[TYPE_STRIDE])
		take(search, name, remote_word(memory, entry + table[TYPE_SIZE]));
}

bool jvm_read_layout(struct remote *memory, const uint64_t exports[JVM_EXPORTS],
		     struct jvm_layout *layout)
{
	struct search search = { .layout = layout };
	uint32_t failures = memory->failures;
	uint64_t table[JVM_EXPORTS];

	*layout = (struct jvm_layout){};
	for (size_t i = 0; i < JVM_EXPORTS; i++)
		table[i] = remote_word(memory, exports[i]);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		for (size_t j = 0; j < MAX_SPELLINGS; j++)
			search.hashes[i][j] = hash_of(rows[i].spellings[j]);
	read_structs(memory, table, &search);
	read_types(memory, table, &search);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (rows[i].is_needed && !search.is_found[i])
			return false;
	return memory->failures == failures;
}

uint32_t jvm_read_version(struct remote *memory, const struct jvm_layout *layout)
{
	/* Up to JDK 8, which has a single heap of code, HotSpot had numbers of its own. */
	enum { HOTSPOT_OF_JDK_8 = 25 };
	uint32_t major = remote_u32(memory, layout->major_version);

	if (!layout->only_heap)
		return major;
	return major == HOTSPOT_OF_JDK_8 ? 8 : 7;
}

bool jvm_read_flag(struct remote *memory, const struct jvm_layout *layout, const char *name)
{
	uint64_t flag = remote_word(memory, layout->flags);
	uint64_t count = MIN(remote_word(memory, layout->flag_count), MAX_TABLE_ENTRIES);
	char found[MAX_NAME];

	for (; count && read_name(memory, flag + layout->flag_name, found);
	     count--, flag += layout->flag_size)
		if (!strcmp(found, name))
			return remote_u8(memory, remote_word(memory, flag + layout->flag_address));
	return false;
}

uint64_t jvm_find_counter(struct remote *memory, const struct jvm_layout *layout, const char *name)
{
	uint64_t head = remote_word(memory, layout->counters);
	uint64_t counter = head + remote_u32(memory, head + layout->first_counter);
	uint32_t count = remote_u32(memory, head + layout->counter_count);
	char found[MAX_NAME];

	for (uint32_t i = 0; i < MIN(count, MAX_TABLE_ENTRIES); i++) {
		remote_string(memory, counter + remote_u32(memory, counter + layout->counter_name),
			      found, sizeof(found));
		if (!strcmp(found, name))
			return counter + remote_u32(memory, counter + layout->counter_value);
		counter += remote_u32(memory, counter + layout->counter_size);
	}
	return 0;
}
