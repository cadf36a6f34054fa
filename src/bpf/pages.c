/* Loads the programs that follow the pages of processes. */
#include "bpf/loader_private.h"
#include "pages.skel.inc"

static struct error *load_pages(struct loader *loader, uint32_t event, int cgroup)
{
	struct pages_bpf *pages;

	TRY_LIBBPF(result_of(pages = loader->pages = pages_bpf__open()));
	loader->bpf.settings.is_of_cgroup = cgroup >= 0;
	TRY_LOAD(loader, pages, event, REPORTER_OF_PAGES);
	if (cgroup >= 0)
		TRY_LIBBPF(set_entry(pages->maps.cgroups, 0, cgroup));
	TRY_LIBBPF(map_array(pages->maps.tracked, (void **)&loader->tracked_pages));
	TRY(walkers_follow(&loader->walkers, REPORTER_OF_PAGES,
			   (struct caller){ .object = pages->obj }));
	/* No page is chosen before ptop has set the interval, so none can be freed unseen. */
	TRY_LIBBPF(pages_bpf__attach(pages));
	return NULL;
}

struct error *attach_pages(struct bpf *bpf, uint32_t event, int cgroup,
			   struct tracked_set **tracked)
{
	struct error *error = load_pages(loader_of(bpf), event, cgroup);

	if (error)
		close_pages(loader_of(bpf));
	*tracked = loader_of(bpf)->tracked_pages;
	return error;
}

void detach_pages(struct bpf *bpf)
{
	if (loader_of(bpf)->pages)
		pages_bpf__detach(loader_of(bpf)->pages);
}

void close_pages(struct loader *loader)
{
	if (!loader->pages)
		return;
	walkers_leave(&loader->walkers, REPORTER_OF_PAGES);
	unmap_array(loader->pages->maps.tracked, TAKE(loader->tracked_pages));
	pages_bpf__destroy(TAKE(loader->pages));
}
