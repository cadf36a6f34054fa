#include "collect/idle.h"

#include "base/text.h"

#define MAX_ADDRESSES 65536

enum role { ROLE_UNNAMED = 1, ROLE_IDLING, ROLE_ENTERS_INTERRUPT, ROLE_OTHER };

static enum role role_of_name(const char *name)
{
	static const char *const entries[] = {
		"asm_common_interrupt",
		"asm_sysvec_",
		"asm_exc_xen_hypervisor_callback",
		"xen_do_hypervisor_callback",
		"fred_extint",
		"common_interrupt",
		"apic_timer_interrupt",
		"smp_apic_timer_interrupt",
		"do_IRQ",
		"el1_interrupt",
		"el1_irq",
		"el1h_64_irq",
		"gic_handle_irq",
		"handle_riscv_irq",
		"do_io_irq",
		"do_ext_irq",
		"handle_irq_event",
		"__do_softirq",
		"handle_softirqs",
		"do_softirq",
		"irq_exit",
		"__irq_exit_rcu",
		"flush_smp_call_function_queue",
		NULL,
	};
	static const char *const idling[] = {
		"idle",	     "halt",  "mwait",	  "cstate",	      "snooze",
		"cede",	     "hcall", "sched_op", "local_irq_enable", "cpu_startup_entry",
		"cpu_relax", NULL
	};

	if (starts_with_any(name, entries))
		return ROLE_ENTERS_INTERRUPT;
	if (contains_any(name, idling))
		return ROLE_IDLING;
	return ROLE_OTHER;
}

void idle_filter_deinit(struct idle_filter *filter)
{
	if (filter->kernel)
		binary_unuse(TAKE(filter->kernel));
	map_deinit(&filter->roles);
}

static struct error *find_role(struct idle_filter *filter, uint64_t address, enum role *role)
{
	const struct function *function;

	if ((*role = map_get(&filter->roles, address)))
		return NULL;

	const struct mapping *mapping = machine_find_kernel_code(filter->machine, address).mapping;

	*role = ROLE_UNNAMED;
	if (!mapping || mapping->binary->identity.kind != BINARY_KERNEL)
		return NULL;
	if (!filter->kernel) {
		filter->kernel = mapping->binary;
		binary_use(filter->kernel, NULL);
	}
	TRY(binary_function_at(mapping->binary, mapping_offset_of(mapping, address), 0, false,
			       &function));
	if (function->kind == FUNCTION_PENDING)
		return NULL;
	if (function->kind == FUNCTION_NAMED)
		*role = role_of_name(function->name->text);
	if (filter->roles.count == MAX_ADDRESSES)
		map_deinit(&filter->roles);
	return map_set(&filter->roles, address, *role);
}

struct error *idle_sample_is_work(struct idle_filter *filter, const struct record *record,
				  bool *is_work)
{
	struct cursor chain = record->sample.chain;
	enum role role;

	*is_work = false;
	/* In a pid namespace, the tasks outside it have pid 0 too. */
	if (record_cpumode(record) != PERF_RECORD_MISC_KERNEL)
		return NULL;

	uint64_t hash = hash_mix(hash_bytes(chain.at, chain.left), record->sample.ip);

	if (hash == filter->idling_hash)
		return NULL;
	TRY(find_role(filter, record->sample.ip, &role));

	bool has_names = role != ROLE_UNNAMED;

	if (!chain.left) {
		*is_work = role > ROLE_IDLING;
		return NULL;
	}
	while (role != ROLE_ENTERS_INTERRUPT && chain.left) {
		uint64_t address = cursor_u64(&chain);

		if (address < PERF_CONTEXT_MAX)
			TRY(find_role(filter, address, &role));
	}
	*is_work = role == ROLE_ENTERS_INTERRUPT;
	if (!*is_work && has_names)
		filter->idling_hash = hash;
	return NULL;
}
