/*
 * liar SECONDS: spins in code whose frame pointer leads to made-up frames. x86-64 only.
 *
 * Their return addresses are the edges of its mappings and addresses that follow no call.
 * bare has no unwind rules. The rules of framed vouch for the frame pointer, and those of
 * switched for a stack pointer that points into the same lies.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUNDS 200000
#define MAX_LIES 1024
#define RECORDS 2048

struct record {
	struct record *next;
	uintptr_t return_address;
};

void bare(struct record *frame, unsigned long rounds);
void framed(struct record *frame, unsigned long rounds);
void switched(struct record *frame, unsigned long rounds);
#ifdef __x86_64__
__asm__(".globl bare, framed, switched\n"
	".type bare, @function; .type framed, @function; .type switched, @function\n"
	/* The zeroes put its true return address out of the reach of a search. */
	"bare: push %rbp; mov %rdi, %rbp; .rept 16; push $0; .endr\n"
	"1: dec %rsi; jnz 1b; add $128, %rsp; pop %rbp; ret; .size bare, . - bare\n"
	"framed: .cfi_startproc; push %rbp; .cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16\n"
	"mov %rdi, %rbp; 1: dec %rsi; jnz 1b; pop %rbp; ret; .cfi_endproc\n"
	".size framed, . - framed\n"
	"switched: .cfi_startproc; mov %rsp, %rax; lea 8(%rdi), %rsp\n"
	"1: dec %rsi; jnz 1b; mov %rax, %rsp; ret; .cfi_endproc; .size switched, . - switched");
#endif

static size_t gather_lies(uintptr_t *lies)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *rest;
	size_t count = 0;

	lies[count++] = (uintptr_t)framed + 1;
	lies[count++] = (uintptr_t)qsort + 1;
	lies[count++] = UINTPTR_MAX;
	while (maps && count + 6 <= MAX_LIES && fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, NULL, 16);

		for (int distance = -1; distance <= 1; distance++) {
			lies[count++] = start + distance;
			lies[count++] = end + distance;
		}
	}
	if (maps)
		fclose(maps);
	return count;
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 0;
	unsigned short seed[3] = { 1 };
	struct record records[RECORDS];
	uintptr_t lies[MAX_LIES];
	size_t count = gather_lies(lies);

	for (size_t i = 0; i < RECORDS; i++)
		records[i] = (struct record){ i % 8 == 7 ? NULL : &records[i + 1],
					      lies[nrand48(seed) % count] };
	while ((double)clock() / CLOCKS_PER_SEC < seconds) {
		/* Some lie within the top of the stack, some within a copy, and some beyond. */
		struct record *frame = &records[nrand48(seed) % (RECORDS >> nrand48(seed) % 10)];

		bare(frame, ROUNDS);
		framed(frame, ROUNDS);
		switched(frame, ROUNDS);
	}
	return 0;
}
