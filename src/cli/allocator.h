/* Fits the C library's allocator to what a command does. All of this is only advice. */
#pragma once

/* This is for a process that runs for long, and must give back what it no longer needs. */
void keep_large_blocks_off_the_heap(void);

/*
 * Loading a large file fills tens of megabytes, and with small pages a tenth of its time goes to
 * page faults. The first of these gives where the heap ends. The second asks for huge pages for
 * what has been added since @end, and gives the new end. Call it between the steps of the loading.
 */
char *grow_heap_in_large_steps(void);
char *advise_new_heap(char *end);
