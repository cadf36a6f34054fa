/* Adds a thread's Ruby frames to its sample or wait. */
#include "bpf/programs/maps.h"
#include "runtime/ruby/walk.h"

#define WALKER RUBY_WALKER
#define RUNS_IN_FIRST_THREAD false
#define walker_begin ruby_begin
#define walker_step ruby_step
#define walker_define ruby_define

#include "bpf/programs/script_walker.h"

WALKER_PROGRAMS(ruby)
