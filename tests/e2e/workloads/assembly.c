/*
 * assembly MODE SECONDS: spins in the kinds of hand-written x86-64 code that libraries have. Each
 * is called by user(), which main() calls.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ROUNDS 300000
#define NOINLINE __attribute__((noinline))
#define FUNCTION(name, code)                                                                       \
	void name(long rounds, void (*callback)(long));                                            \
	__asm__(".globl " #name "; .type " #name ", @function; " #name ": " code "; .size " #name  \
		", . - " #name)
#define LOOP "1: dec %rdi; jnz 1b;"

#ifdef __x86_64__
/* These have no unwind rules. The first is like a codec's, and leaves a decoy among its locals. */
FUNCTION(locals, "push %rbx; push %rbp; sub $200, %rsp; mov 216(%rsp), %rax; mov %rax, 8(%rsp);"
		 "xor %ebp, %ebp;" LOOP "add $200, %rsp; pop %rbp; pop %rbx; ret");
/* libjpeg-turbo keeps the old stack pointer in an aligned slot. */
FUNCTION(aligned, "push %rbp; mov %rsp, %rax; sub $4, %rsp; and $-32, %rsp; mov %rax, (%rsp);"
		  "mov %rsp, %rbp; lea -256(%rbp), %rsp; xor %eax, %eax;" LOOP
		  "mov %rbp, %rsp; pop %rsp; pop %rbp; ret");
/* OpenBLAS keeps it in a preserved register. */
FUNCTION(based, "push %rbx; mov %rsp, %rbx; sub $512, %rsp; and $-64, %rsp; call *%rsi;"
		"mov %rbx, %rsp; pop %rbx; ret");
/* x264 calls routines of its own from an empty frame. */
FUNCTION(routine, LOOP "ret");
FUNCTION(frameless, "call routine; ret");
/* The shortest path leads through a call that never returns, and on into the next function. */
FUNCTION(dies, "ud2");
FUNCTION(guarded, "sub $24, %rsp; lea .Ldecoy(%rip), %rax; mov %rax, (%rsp);" LOOP
		  "test %rdi, %rdi; jnz 2f; add $24, %rsp; ret; 2: call dies");
FUNCTION(next_one, "ret; call *%rax; .Ldecoy: ret");
/* No path to a return can be followed, and the frame pointer is that of a caller further out. */
FUNCTION(jumps, "sub $24, %rsp; call *%rsi; lea 1f(%rip), %rax; jmp *%rax; 1: add $24, %rsp; ret");
FUNCTION(relay, "push %rbx; call jumps; pop %rbx; ret");

/* OpenSSL's AES-GCM has its frame in a scratch register, and its SHA-2 in the red zone. */
FUNCTION(scratch, ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax; sub $128, %rsp;"
		  "and $-128, %rsp; call routine; mov %rax, %rsp; .cfi_def_cfa_register %rsp; ret;"
		  ".cfi_endproc");
FUNCTION(red_zone, ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax; sub $1024, %rsp;"
		   "and $-256, %rsp; mov %rax, -8(%rsp);"
		   ".cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8; xor %eax, %eax;" LOOP
		   "mov -8(%rsp), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc");
/* The rules of these two lead to a zero, as LuaJIT's do. Only the first has a plain return. */
FUNCTION(misruled, ".cfi_startproc; push $0;" LOOP "pop %rax; ret; .cfi_endproc");
FUNCTION(threaded, ".cfi_startproc; push $0;" LOOP "pop %rax; pop %rax; jmp *%rax; .cfi_endproc");
/* OCaml 5 calls C on another stack. */
FUNCTION(switches,
	 ".cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16;"
	 "mov %rsp, %rbx; .cfi_def_cfa_register %rbx; lea other_stack + 32768(%rip), %rsp;"
	 "call *%rsi; mov %rbx, %rsp; .cfi_def_cfa_register %rsp; pop %rbx;"
	 ".cfi_def_cfa_offset 8; ret; .cfi_endproc");
/* Some libraries of fibers put a zero at the top of each stack. */
FUNCTION(fiber_start, ".cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; call *%rsi;"
		      "jmp .Lback; .cfi_endproc");
FUNCTION(fiber, "push %rbx; mov %rsp, %rbx; lea other_stack + 32768(%rip), %rsp; push $0;"
		"jmp fiber_start; .Lback: mov %rbx, %rsp; pop %rbx; ret");
/* It calls back with a frame pointer of zero. */
FUNCTION(clears, ".cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;"
		 "xor %ebp, %ebp; call *%rsi; pop %rbp; .cfi_def_cfa_offset 8; ret; .cfi_endproc");

__attribute__((aligned(16))) char other_stack[65536];

NOINLINE static void spin(long rounds)
{
	for (volatile long i = 0; i < rounds; i++)
		continue;
	clock();
}

NOINLINE static void untouched(long rounds, void (*callback)(long))
{
	char line[32768];

	line[0] = 0;
	callback(rounds);
	__asm__ volatile("" : : "r"(line) : "memory");
}

/* The untouched pages begin a few words above the leaf, so that a copy gets very little. */
NOINLINE static void page_end(long rounds, void (*callback)(long))
{
	char *padding = alloca(((uintptr_t)__builtin_frame_address(0) - 32) % 4096);

	untouched(rounds, callback);
	__asm__ volatile("" : : "r"(padding) : "memory");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
NOINLINE static void descend(long rounds, int depth)
{
	if (depth)
		descend(rounds, depth - 1);
	else
		spin(rounds);
	__asm__ volatile("");
}

static void deep(long rounds, __attribute__((unused)) void (*callback)(long))
{
	descend(rounds, 1500);
}

static void *in_thread(void *unused)
{
	spin(10 * ROUNDS);
	__asm__ volatile("");
	return unused;
}

static void thread(__attribute__((unused)) long rounds,
		   __attribute__((unused)) void (*callback)(long))
{
	pthread_t other;

	if (!pthread_create(&other, NULL, in_thread, NULL))
		pthread_join(other, NULL);
}

NOINLINE static void user(void (*function)(long, void (*)(long)))
{
	function(ROUNDS, spin);
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
#define MODE(name)                                                                                 \
	{                                                                                          \
#name, name                                                                        \
	}
	static const struct {
		const char *name;
		void (*function)(long, void (*)(long));
	} modes[] = { MODE(locals),   MODE(aligned),   MODE(based),    MODE(frameless),
		      MODE(guarded),  MODE(scratch),   MODE(red_zone), MODE(misruled),
		      MODE(threaded), MODE(switches),  MODE(fiber),    MODE(clears),
		      MODE(deep),     MODE(untouched), MODE(thread),   MODE(relay),
		      MODE(page_end) };

	for (size_t i = 0; argc == 3 && i < sizeof(modes) / sizeof(*modes); i++)
		while (!strcmp(argv[1], modes[i].name) &&
		       (double)clock() / CLOCKS_PER_SEC < strtod(argv[2], NULL))
			user(modes[i].function);
	return 0;
}
#endif
