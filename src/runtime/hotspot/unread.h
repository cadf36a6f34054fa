/*
 * The stacks of a JVM that ptop does not read, such as one in a recording of perf's, go by frame
 * pointers. Unless HotSpot is told to keep those, it uses their register for other things or leaves
 * it alone. In the second case a chain looks whole but skips callers, so such chains are cut.
 */
#pragma once

#include "runtime/runtime.h"

void cut_unread_java(struct runtime_instance *instance, struct runtime_chain *chain);
