libptop_a_SOURCES += \
	src/bpf/abi.h \
	src/bpf/allocation_abi.h \
	src/bpf/kernel_fields.c src/bpf/kernel_fields.h \
	src/bpf/loader.h \
	src/bpf/probe_abi.h \
	src/bpf/probes.h \
	src/bpf/usercopy.c src/bpf/usercopy.h

if HAVE_LIBBPF
libptop_a_SOURCES += \
	src/bpf/libbpf_calls.c src/bpf/libbpf_calls.h \
	src/bpf/loader.c src/bpf/loader_private.h \
	src/bpf/pages.c \
	src/bpf/probes.c \
	src/bpf/uprobes.c src/bpf/uprobes.h \
	src/bpf/walkers.c src/bpf/walkers.h
else
libptop_a_SOURCES += src/bpf/stub.c
endif

bpf_flags = -target bpf -std=gnu11 -O2 -g -Wall -Wextra -Wno-unused-parameter $(WERROR) -ffreestanding \
	-I$(abs_srcdir)/src $(LIBBPF_CFLAGS) $(BPF_INCLUDES)
bpf_headers = $(wildcard $(srcdir)/src/bpf/programs/*.h) \
	$(addprefix $(srcdir)/src/,bpf/abi.h bpf/allocation_abi.h bpf/probe_abi.h \
		record/item_types.h record/probe_types.h record/wait_types.h \
		runtime/interpreter/abi.h runtime/interpreter/walk.h runtime/php/walk.h runtime/ruby/walk.h \
		runtime/python/abi.h runtime/python/thread_name.h runtime/python/walk.h)
bpf_skeletons = pages.skel.inc peek.skel.inc php.skel.inc probes.skel.inc python.skel.inc \
	ruby.skel.inc sampler.skel.inc shared.skel.inc waits.skel.inc

$(patsubst %,src/bpf/%.$(OBJEXT),loader pages probes walkers): $(bpf_skeletons)

# Linking drops the DWARF, which would be most of what goes into ptop.
$(bpf_skeletons): %.skel.inc: $(srcdir)/src/bpf/programs/%.bpf.c $(bpf_headers)
	$(AM_V_GEN)$(BPF_CC) $(bpf_flags) -c $< -o $*.bpf.o
	$(AM_V_at)$(BPFTOOL) gen object $*.linked.o $*.bpf.o
	$(AM_V_at)$(BPFTOOL) gen skeleton $*.linked.o name $*_bpf >$@.part && mv $@.part $@

CLEANFILES += $(bpf_skeletons) *.bpf.o *.linked.o
