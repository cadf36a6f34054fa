/* Spends its time in inner(), which is inlined into outer(). */
static volatile unsigned long total;

static inline __attribute__((always_inline)) void inner(void)
{
	for (unsigned long i = 0; i < 100000000; i++)
		total += i;
}

__attribute__((noinline)) void outer(void)
{
	inner();
}

int main(void)
{
	outer();
	return 0;
}
