#include "collect/huge_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/file.h"

#define CHECKS_PER_SLICE 256
#define FRAME_NUMBER_MASK ((UINT64_C(1) << 55) - 1)

static struct bpf *bpf_of(const struct allocations *pages)
{
	return capture_bpf(pages->collector.all->capture);
}

static bool read_entry(int fd, uint64_t index, uint64_t *entry)
{
	return pread(fd, entry, sizeof(*entry), (off_t)(index * sizeof(*entry))) == sizeof(*entry);
}

/* Touches a page, and compares its frame number with the structure that BPF has seen for it. */
static uint64_t find_page_array(struct bpf *bpf)
{
	volatile struct bpf_control *control = bpf->control;
	size_t size = bpf->settings.page_size;
	AUTO_CLOSE int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t frame = 0;

	if (page == MAP_FAILED)
		return 0;
	/* A sanitizer must get its own pages for this one first. */
	*(volatile char *)page = 1;
	madvise(page, size, MADV_DONTNEED);
	control->noted_page = 0;
	control->noted_thread = (uint32_t)syscall(SYS_gettid);
	*(volatile char *)page = 1;
	control->noted_thread = 0;
	read_entry(pagemap, (uintptr_t)page / size, &frame);
	munmap(page, size);
	frame &= FRAME_NUMBER_MASK;
	if (!frame || !control->noted_page)
		return 0;
	return control->noted_page - frame * bpf->settings.offsets[PAGE_STRUCT_SIZE];
}

void huge_pages_init(struct huge_pages *huge, const struct allocations *pages)
{
	*huge = (struct huge_pages){ .map_counts = -1,
				     .page_array = find_page_array(bpf_of(pages)) };
	if (huge->page_array)
		huge->map_counts = open("/proc/kpagecount", O_RDONLY | O_CLOEXEC);
}

void huge_pages_deinit(struct huge_pages *huge)
{
	if (huge->page_array)
		close_fd(&huge->map_counts);
}

static bool is_unmapped(const struct huge_pages *huge, const struct allocations *pages,
			const struct allocation *allocation)
{
	uint64_t size = bpf_of(pages)->settings.offsets[PAGE_STRUCT_SIZE], count;

	return read_entry(huge->map_counts, (allocation->small_page - huge->page_array) / size,
			  &count) &&
	       !count && allocation_is_held(pages, allocation);
}

struct error *huge_pages_check(struct huge_pages *huge, struct allocations *pages)
{
	if (huge->map_counts < 0 || pages->now < huge->checked_at + SLICE_LENGTH)
		return NULL;
	huge->checked_at = pages->now;
	for (size_t left = pages->held.count, reads = 0; left && reads < CHECKS_PER_SLICE; left--) {
		size_t index = huge->next_checked++ % pages->held.count;
		struct allocation *allocation = &pages->held.items[index];

		if (!allocation->small_page || allocation->released_at)
			continue;
		reads++;
		/* A page is also unmapped for a moment before it is freed, or while it is moved. */
		if (!is_unmapped(huge, pages, allocation))
			allocation->unmapped_at = 0;
		else if (!allocation->unmapped_at)
			allocation->unmapped_at = pages->now;
		else if (allocation->unmapped_at < pages->now)
			TRY(allocations_end_one(pages, index, allocation->unmapped_at, FATE_FREED));
	}
	return NULL;
}
