/* This object has no program. It owns the maps that the others share. */
#include "bpf/programs/maps.h"
