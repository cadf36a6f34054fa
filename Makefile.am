AM_CPPFLAGS = -include config.h -I$(srcdir)/src $(REQUIRED_CFLAGS) $(OPTIONAL_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow $(WERROR)
AM_LDFLAGS = -Wl,--as-needed $(FUZZER)
ARFLAGS = cr
product_libraries = libptop.a $(REQUIRED_LIBS) $(OPTIONAL_LIBS) -lm

bin_PROGRAMS = ptop
ptop_SOURCES = src/cli/main.c
ptop_LDADD = $(product_libraries)

noinst_LIBRARIES = libptop.a
libptop_a_SOURCES =
unit_tests =
end_to_end_tests =
CLEANFILES =

include src/base/local.mk
include src/record/local.mk
include src/host/local.mk
include src/symbols/local.mk
include src/probe/local.mk
include src/machine/local.mk
include src/unwind/local.mk
include src/history/local.mk
include src/runtime/local.mk
include src/callchain/local.mk
include src/capture/local.mk
include src/perfdata/local.mk
include src/session/local.mk
include src/collect/local.mk
include src/source/local.mk
include src/save/local.mk
include src/query/local.mk
include src/archive/local.mk
include src/why/local.mk
include src/export/local.mk
include src/monitor/local.mk
include ui/local.mk
include src/cli/local.mk

dist_man_MANS = \
	man/ptop-buildid-cache.1 \
	man/ptop-buildid-list.1 \
	man/ptop-calls.1 \
	man/ptop-counters.1 \
	man/ptop-diff.1 \
	man/ptop-export.1 \
	man/ptop-list.1 \
	man/ptop-record.1 \
	man/ptop-report.1 \
	man/ptop-why.1 \
	man/ptop.1 \
	man/ptop.data.5

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
dist_doc_DATA = README.md NEWS.md contrib/ptop-archive.service contrib/ptop-recorder.service

EXTRA_DIST = bootstrap contrib docs src/bpf/programs tests/bench tests/e2e tests/fixtures tests/fuzz tests/guest \
	tests/ports tests/pythons tests/run tests/runtimes

# The completions follow --program-transform-name, or they would attach to Free Pascal's ptop.
installed_name = $$(echo ptop | sed '$(transform)')
bashcompletion = "$(DESTDIR)$(bashcompletiondir)/$(installed_name)"
zshcompletion = "$(DESTDIR)$(zshcompletiondir)/_$(installed_name)"

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(bashcompletiondir)' '$(DESTDIR)$(zshcompletiondir)'
	sed "/^complete /s/ptop$$/$(installed_name)/" $(srcdir)/contrib/bash/ptop >$(bashcompletion)
	sed "1s/ptop/$(installed_name)/" $(srcdir)/contrib/zsh/_ptop >$(zshcompletion)
	chmod 644 $(bashcompletion) $(zshcompletion)

uninstall-local:
	rm -f $(bashcompletion) $(zshcompletion)

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

# One file that needs no library: make static

static:
	$(MKDIR_P) build-static
	cd build-static && '$(abs_srcdir)/configure' -q --enable-static $(STATIC_FLAGS)
	$(MAKE) -C build-static ptop
	$(STRIP) -o ptop-static build-static/ptop

# A Debian package: make deb [DEB_NAME=perftop]

DEB_NAME = ptop

deb: ptop
	rm -rf build-deb
	$(MAKE) install-strip DESTDIR='$(abs_builddir)/build-deb' prefix=/usr \
		transform='s/ptop/$(DEB_NAME)/' docdir='/usr/share/doc/$(DEB_NAME)' \
		zshcompletiondir=/usr/share/zsh/vendor-completions
	$(srcdir)/contrib/debian/pack build-deb '$(DEB_NAME)' '$(VERSION)'

# Tests

LDADD = $(check_LIBRARIES) $(product_libraries) $(CMOCKA_LIBS)

# The slowest come first, so that a parallel run ends soonest.
TESTS = $(end_to_end_tests) $(check_PROGRAMS) $(fuzz_programs)

# Its main() goes only into a program that has none: a fuzz target built without libFuzzer.
check_LIBRARIES = libreplay.a
libreplay_a_SOURCES = tests/fuzz/replay.c
libreplay_a_CPPFLAGS = $(AM_CPPFLAGS) -DFUZZ_DIRECTORY='"$(abs_srcdir)/tests/fuzz"'

if HAVE_CMOCKA
check_LIBRARIES += libtesting.a
libtesting_a_SOURCES = \
	tests/unit/code_fixture.c tests/unit/code_fixture.h \
	tests/unit/fake_kernel.c tests/unit/fake_kernel.h \
	tests/unit/live_rig.h \
	tests/unit/perfdata_testing.c tests/unit/perfdata_testing.h \
	tests/unit/python_image.h \
	tests/unit/recount.c tests/unit/recount.h \
	tests/unit/story.c tests/unit/story.h \
	tests/unit/symbols_fixture.c tests/unit/symbols_fixture.h \
	tests/unit/synthetic.c tests/unit/synthetic.h \
	tests/unit/testing.c tests/unit/testing.h

check_PROGRAMS = $(unit_tests) \
	tests/unit/test_added_events \
	tests/unit/test_allocations \
	tests/unit/test_allocator \
	tests/unit/test_archiver \
	tests/unit/test_base_containers \
	tests/unit/test_base_files \
	tests/unit/test_base_shorten \
	tests/unit/test_base_text \
	tests/unit/test_beginnings \
	tests/unit/test_blame \
	tests/unit/test_cache \
	tests/unit/test_calls \
	tests/unit/test_capture \
	tests/unit/test_chain_cache \
	tests/unit/test_command \
	tests/unit/test_disassemble \
	tests/unit/test_events \
	tests/unit/test_export \
	tests/unit/test_history \
	tests/unit/test_host \
	tests/unit/test_jit \
	tests/unit/test_kernel_symbols \
	tests/unit/test_lines \
	tests/unit/test_live \
	tests/unit/test_loading \
	tests/unit/test_machine \
	tests/unit/test_pclntab \
	tests/unit/test_perfdata_damage \
	tests/unit/test_perfdata_read \
	tests/unit/test_perfdata_write \
	tests/unit/test_probe_plan \
	tests/unit/test_profile \
	tests/unit/test_python \
	tests/unit/test_read_ahead \
	tests/unit/test_record \
	tests/unit/test_restarts \
	tests/unit/test_retention \
	tests/unit/test_runtimes \
	tests/unit/test_secrets \
	tests/unit/test_stack_copies \
	tests/unit/test_spans \
	tests/unit/test_stack_roots \
	tests/unit/test_standing \
	tests/unit/test_sums \
	tests/unit/test_symbols \
	tests/unit/test_task_groups \
	tests/unit/test_terminal \
	tests/unit/test_thread_pools \
	tests/unit/test_trace \
	tests/unit/test_unwind \
	tests/unit/test_unwind_rules \
	tests/unit/test_usage \
	tests/unit/test_waits \
	tests/unit/test_when \
	tests/unit/test_why \
	tests/unit/test_window
endif

end_to_end_tests += \
	tests/e2e/test_archive.py \
	tests/e2e/test_keys.py \
	tests/e2e/test_memory.py \
	tests/e2e/test_binaries.py \
	tests/e2e/test_bpf_locks.py \
	tests/e2e/test_blame.py \
	tests/e2e/test_cache.py \
	tests/e2e/test_calls.py \
	tests/e2e/test_corpus.py \
	tests/e2e/test_diff.py \
	tests/e2e/test_export.py \
	tests/e2e/test_faults.py \
	tests/e2e/test_fleet.py \
	tests/e2e/test_foreign.py \
	tests/e2e/test_formats.py \
	tests/e2e/test_harm.py \
	tests/e2e/test_jit.py \
	tests/e2e/test_jobs.py \
	tests/e2e/test_names.py \
	tests/e2e/test_python.py \
	tests/e2e/test_record.py \
	tests/e2e/test_report.py \
	tests/e2e/test_runtimes.py \
	tests/e2e/test_screen.py \
	tests/e2e/test_screens.py \
	tests/e2e/test_snapshot.py \
	tests/e2e/test_stacks.py \
	tests/e2e/test_usage.py \
	tests/e2e/test_views.py \
	tests/e2e/test_waits.py \
	tests/e2e/test_why.py

TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(PYTHON) -B
AM_TESTS_ENVIRONMENT = export PTOP='$(abs_builddir)/ptop' BPF_COMPILE='$(BPF_CC) $(bpf_flags)' \
	FIXTURES='$(abs_srcdir)/tests/fixtures' GOCACHE="$${GOCACHE:-$(abs_builddir)/go-cache}";
AM_DISTCHECK_CONFIGURE_FLAGS = --enable-werror PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)'

test-programs: ptop $(check_PROGRAMS) $(fuzz_programs)

# For clang-tidy, which runs in the source directory.
print-cflags:
	@echo -I'$(abs_builddir)' -I. -Isrc $(AM_CPPFLAGS) $(AM_CFLAGS) -DFUZZ_DIRECTORY='""'

print-bpf-flags:
	@echo $(bpf_flags)

EXTRA_PROGRAMS = $(fuzz_programs) tests/bench/scale tests/bench/week tests/unit/capture_python \
	tests/unit/capture_runtime
CLEANFILES += $(EXTRA_PROGRAMS) ptop-static *.deb

# Fuzzing: make fuzz [FUZZ_TARGETS='perfdata config'] [FUZZ_SECONDS=60]

fuzz_programs = \
	tests/fuzz/fuzz_btf \
	tests/fuzz/fuzz_config \
	tests/fuzz/fuzz_demangle \
	tests/fuzz/fuzz_elf \
	tests/fuzz/fuzz_events \
	tests/fuzz/fuzz_jitdump \
	tests/fuzz/fuzz_kallsyms \
	tests/fuzz/fuzz_limits \
	tests/fuzz/fuzz_maps \
	tests/fuzz/fuzz_pclntab \
	tests/fuzz/fuzz_perf_map \
	tests/fuzz/fuzz_perfdata \
	tests/fuzz/fuzz_probe_plan \
	tests/fuzz/fuzz_proc_tables \
	tests/fuzz/fuzz_python \
	tests/fuzz/fuzz_record \
	tests/fuzz/fuzz_runtimes \
	tests/fuzz/fuzz_secrets \
	tests/fuzz/fuzz_segment \
	tests/fuzz/fuzz_split_unit \
	tests/fuzz/fuzz_time \
	tests/fuzz/fuzz_trailer \
	tests/fuzz/fuzz_unwind

runtime_image = tests/unit/runtime_image.c tests/unit/runtime_image.h
tests_unit_test_runtimes_SOURCES = tests/unit/test_runtimes.c $(runtime_image)
tests_unit_capture_runtime_SOURCES = tests/unit/capture_runtime.c $(runtime_image)
tests_fuzz_fuzz_runtimes_SOURCES = tests/fuzz/fuzz_runtimes.c $(runtime_image)
tests_fuzz_fuzz_runtimes_CPPFLAGS = $(libreplay_a_CPPFLAGS)

FUZZ_TARGETS = $(fuzz_programs:tests/fuzz/fuzz_%$(EXEEXT)=%)
FUZZ_SECONDS = 300
FUZZ_CC = clang
fuzz_cflags = -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

build-fuzz/Makefile:
	@test '$(srcdir)' != . || { echo 'make fuzz needs a build outside the sources:' \
		'make distclean; ./bootstrap; make -C build fuzz' >&2; exit 1; }
	$(MKDIR_P) build-fuzz
	cd build-fuzz && '$(abs_srcdir)/configure' -q CC='$(FUZZ_CC)' CFLAGS='$(fuzz_cflags)'

fuzz: build-fuzz/Makefile
	$(MAKE) -C build-fuzz FUZZER=-fsanitize=fuzzer $(FUZZ_TARGETS:%=tests/fuzz/fuzz_%)
	$(srcdir)/tests/fuzz/run build-fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

distclean-local:
	rm -rf build-deb build-fuzz build-static go-cache guest ports

check-ports: ptop
	$(srcdir)/tests/ports .

# Every version of Python, from conda-forge: make check-python [PYTHONS='3.13 3.14t']

PYTHONS_DIRECTORY = $(abs_builddir)/pythons

check-python: ptop
	$(MKDIR_P) '$(PYTHONS_DIRECTORY)'
	PTOP='$(abs_builddir)/ptop' $(srcdir)/tests/pythons test '$(PYTHONS_DIRECTORY)' $(PYTHONS)

# The images hold the paths of the standard library, so the interpreters are put in a neutral place.
python-images: tests/unit/capture_python
	$(MKDIR_P) /tmp/py
	CAPTURE_PYTHON='$(abs_builddir)/tests/unit/capture_python' \
		$(srcdir)/tests/pythons capture /tmp/py $(PYTHONS)

# Every version of Java, Node, Ruby and PHP, likewise: make check-runtimes [RUNTIMES='openjdk-8 ruby-3.4']

RUNTIMES_DIRECTORY = $(abs_builddir)/runtimes

check-runtimes: ptop
	$(MKDIR_P) '$(RUNTIMES_DIRECTORY)'
	PTOP='$(abs_builddir)/ptop' $(srcdir)/tests/runtimes test '$(RUNTIMES_DIRECTORY)' $(RUNTIMES)

runtime-images: tests/unit/capture_runtime
	$(MKDIR_P) /tmp/rt
	CAPTURE_RUNTIME='$(abs_builddir)/tests/unit/capture_runtime' \
		$(srcdir)/tests/runtimes capture /tmp/rt $(RUNTIMES)

# Debian's kernel on aarch64, under QEMU: make check-guest [GUEST_TESTS='NAME...']

check-guest:
	WORK='$(abs_builddir)/guest' MAKEFLAGS= $(srcdir)/tests/guest/run $(GUEST_TESTS)

# Benchmarks: make bench [BENCH='NAME...']

bench: ptop tests/bench/scale tests/bench/week
	PTOP='$(abs_builddir)/ptop' BENCH_SCALE='$(abs_builddir)/tests/bench/scale' \
		$(PYTHON) -B $(srcdir)/tests/bench/bench.py $(BENCH)

# The score of ptop why on planted incidents: make bench-why [BENCH='CASE...']

bench-why: ptop
	set -f; PTOP='$(abs_builddir)/ptop' $(PYTHON) -B $(srcdir)/tests/bench/incidents.py $(BENCH)

.PHONY: bench bench-why check-guest check-ports check-python check-runtimes deb fuzz \
	print-bpf-flags print-cflags python-images runtime-images static test-programs
