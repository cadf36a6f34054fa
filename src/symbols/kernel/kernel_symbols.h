/* The symbols of the kernel and its modules, from kallsyms. */
#pragma once

#include "symbols/request.h"
#include "symbols/symbol_table.h"

/* The symbol that a kernel's offsets count from, given its path. */
const char *kernel_reference(const char *path);
/* The name in brackets that the kernel has for a module: [a_b] for /lib/a-b.ko.xz. */
struct path kernel_module_name(const char *path);
bool is_module_path(const char *path);

/* /proc/kallsyms, if it describes the code that @request asks for and shows addresses. Or -1. */
int kallsyms_open_running(const struct binary_request *request, struct finding *finding);
/* Leaves @table empty, and says why in @finding, if neither /proc nor the cache has the list. */
MUST_CHECK struct error *kallsyms_read(const struct binary_request *request,
				       struct symbol_table *table, struct finding *finding);
