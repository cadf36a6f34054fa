/* The cells that the tables share, and how the screen's width is divided among them. */
#pragma once

#include "ui/view.h"

#define SHARE_WIDTH 8
#define CPUS_WIDTH 7
#define THREADS_WIDTH 8
#define KIND_WIDTH 10
#define LONGEST_WIDTH 8
#define BYTES_WIDTH 10
#define AGE_WIDTH 7

/* The widths of a table's columns; 0 for one that is not shown. */
struct layout {
	int total, samples, cpus, trend, waits, age;
	bool shows_resources;	       /* They follow the last key, as far as there is room. */
	int resource;		       /* the room that is kept for them */
	int keys[SORT_KEYS];	       /* as the scope's keys */
	const struct row_order *order; /* unless NULL, a click on a heading changes it */
};

/* Fits the scope's keys, and those of @columns that there is room for, beside @used columns. */
struct layout layout_columns(struct view *view, int used, unsigned columns);
void draw_ordering_heading(struct view *view, const struct layout *layout, struct pen *pen,
			   int width, enum alignment alignment, const char *text, unsigned order);
void draw_key_headings(struct view *view, const struct layout *layout, struct pen *pen);
void draw_key_cells(struct view *view, const struct layout *layout, const struct line *line,
		    struct pen *pen);

void draw_share(struct pen *pen, uint64_t part, uint64_t whole);
void draw_total(struct pen *pen, uint64_t part, uint64_t whole);
/* Of the column that draw_cpus() fills. */
int cpus_width(const struct scope *scope);
const char *cpus_heading(const struct scope *scope);
void draw_cpus(struct pen *pen, int width, const struct usage *usage, uint64_t period);
/* The name of a line as a node of a tree, and then its object if there is room. */
void draw_caption(const struct line *line, struct pen *pen);
const char *object_label(const char *dso);
