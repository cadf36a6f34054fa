/* What the life of slices needs of their samples. It is for the history's own files. */
#pragma once

#include "history/history.h"

/* Frees all contexts, whatever still holds them. */
void contexts_deinit(struct history *history);
/* Lets go of what the sample holds, and leaves it in the slice. */
void slice_release_sample(struct history *history, const struct slice *slice, size_t index);
/* Samples of equal time keep their order. */
MUST_CHECK struct error *slice_sort_samples(struct slice *slice);
