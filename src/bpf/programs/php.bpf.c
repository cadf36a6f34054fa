/* Adds a thread's PHP frames to its sample or wait. */
#include "bpf/programs/maps.h"
#include "runtime/php/walk.h"

#define WALKER PHP_WALKER
#define RUNS_IN_FIRST_THREAD true
#define walker_begin php_begin
#define walker_step php_step
#define walker_define php_define

#include "bpf/programs/script_walker.h"

WALKER_PROGRAMS(php)
