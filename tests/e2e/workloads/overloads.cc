// Two overloads whose names are far wider than a terminal, and differ only at the very end.
#include <ctime>
#include <map>
#include <string>
#include <vector>

static volatile unsigned long total;

template <typename Table> struct Index {
	__attribute__((noinline)) void probe(int rounds)
	{
		for (int i = 0; i < rounds; i++)
			total += i; // the hot line
	}

	__attribute__((noinline)) void probe(long rounds)
	{
		for (long i = 0; i < rounds; i++)
			total ^= i;
	}
};

int main()
{
	Index<std::map<std::string, std::vector<std::string>>> index;

	while (clock() < CLOCKS_PER_SEC / 2) {
		index.probe(3000000);
		index.probe(1000000L);
	}
}
