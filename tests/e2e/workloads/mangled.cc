#include <ctime>

namespace shapes
{
template <typename T> struct Grid {
	volatile T total = 0;

	__attribute__((noinline)) void fill(int count)
	{
		for (int i = 0; i < count; i++)
			total = total + i;
	}
};
} // namespace shapes

int main(int argc, char **)
{
	shapes::Grid<long> grid;

	while (clock() < CLOCKS_PER_SEC / 15)
		grid.fill(argc * 200000);
}
