#include "collect/probes/cost.h"

#include <fcntl.h>
#include <link.h>
#include <math.h>

#include "base/file.h"

#define ROUNDS 5
#define HITS_IN_A_ROUND 64

#if defined(__x86_64__)
#define EMULATED_CODE "push %rbp\n pop %rbp\n ret\n"
#define STEPPED_CODE "ret\n"
#elif defined(__aarch64__)
#define EMULATED_CODE "ret\n"
#define STEPPED_CODE "add x9, x9, 0\n ret\n"
#endif

#ifdef EMULATED_CODE

/* Each begins with an instruction that the kernel deals with in that way. */
void ptop_emulated_hit(void);
void ptop_stepped_hit(void);
__asm__(".pushsection .text\n"
	".balign 16\n"
	".globl ptop_emulated_hit, ptop_stepped_hit\n"
	".hidden ptop_emulated_hit, ptop_stepped_hit\n"
	"ptop_emulated_hit:\n" EMULATED_CODE "ptop_stepped_hit:\n" STEPPED_CODE ".popsection\n");

/* Turns an address into its offset in the file. The program is the first object that is listed. */
static int find_offset(struct dl_phdr_info *program, UNUSED size_t size, void *data)
{
	uint64_t *place = data, address = *place - program->dlpi_addr;

	for (size_t i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &program->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			*place = address - segment->p_vaddr + segment->p_offset;
	}
	return true;
}

static struct probe_point point_at(void (*function)(void))
{
	struct probe_point point = { .offset = (uintptr_t)function, .cookie.only_counts = true };

	dl_iterate_phdr(find_offset, &point.offset);
	return point;
}

static uint64_t time_hits(void (*function)(void))
{
	uint64_t rounds[ROUNDS];

	for (size_t round = 0; round < ROUNDS; round++) {
		uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);

		for (size_t hit = 0; hit < HITS_IN_A_ROUND; hit++)
			function();
		rounds[round] = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
	}
	qsort(rounds, ROUNDS, sizeof(*rounds), compare_times);
	/* A real hit takes a quarter longer, as it runs all of the program and finds colder caches.
	 */
	return rounds[ROUNDS / 2] * 5 / 4 / HITS_IN_A_ROUND;
}

struct error *measure_hit_costs(struct probes *probes, struct hit_costs *costs)
{
	struct probe_point both[] = { point_at(ptop_emulated_hit), point_at(ptop_stepped_hit) };
	probe_points points = { .items = both, .count = ARRAY_SIZE(both) };
	AUTO_CLOSE int file = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	struct probe_link *link;

	if (file < 0)
		return error_system(errno, "cannot open ptop's own program");
	TRY(probes->ops->attach(probes, file, &points, getpid(), MAX_PROBED_PROCESSES, &link));
	costs->emulated = time_hits(ptop_emulated_hit);
	costs->stepped = time_hits(ptop_stepped_hit);
	probes->ops->detach(probes, link);
	return NULL;
}

#else

struct error *measure_hit_costs(UNUSED struct probes *probes, UNUSED struct hit_costs *costs)
{
	return error_new("ptop probes only x86-64 and aarch64 code");
}

#endif

void recent_use_add(struct recent_use *recent, struct probe_use use)
{
	if (recent->parts->elapsed >= BUDGET_PERIOD / BUDGET_PARTS) {
		memmove(recent->parts + 1, recent->parts,
			sizeof(recent->parts) - sizeof(*recent->parts));
		*recent->parts = (struct probe_use){};
	}
	probe_use_add(recent->parts, use);
}

static struct probe_use scale_use(struct probe_use use, double factor)
{
	return (struct probe_use){ .elapsed = llround((double)use.elapsed * factor),
				   .cpu_time = llround((double)use.cpu_time * factor),
				   .cost = llround((double)use.cost * factor),
				   .calls = llround((double)use.calls * factor),
				   .hits = llround((double)use.hits * factor) };
}

struct probe_use use_in_last_period(const struct recent_use *recent)
{
	struct probe_use sum = {};

	for (size_t i = 0; i < BUDGET_PARTS; i++) {
		struct probe_use part = recent->parts[i];
		uint64_t room = BUDGET_PERIOD - sum.elapsed;

		/* After a late reading, one part can be longer than the whole period. */
		if (part.elapsed > room) {
			probe_use_add(&sum, scale_use(part, (double)room / (double)part.elapsed));
			break;
		}
		probe_use_add(&sum, part);
	}
	return sum;
}

bool exceeds_budget(const struct recent_use *recent, double budget)
{
	struct probe_use sum = use_in_last_period(recent);

	return probe_use_paid_share(sum) * (double)sum.elapsed > budget * BUDGET_PERIOD;
}
