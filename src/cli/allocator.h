/* Fits the C library's allocator to what a command does. All of this is only advice. */
#pragma once

/* This is for a process that runs for long, and must give back what it no longer needs. */
void keep_large_blocks_off_the_heap(void);

/*
 * Loading a large file fills tens of megabytes, and with small pages a tenth of its time goes to
 * page faults. This prepares for huge ones, and gives where the heap ends. Under a limit on memory,
 * it does nothing and gives NULL.
 */
char *grow_heap_in_large_steps(void);
/* Asks for huge pages for what the heap has gained since it had this @end, and gives its new one.
 */
char *advise_new_heap(char *end);
