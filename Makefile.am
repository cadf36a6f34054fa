AM_CPPFLAGS = -include config.h -I$(srcdir)/src $(REQUIRED_CFLAGS) $(OPTIONAL_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow $(WERROR)
AM_LDFLAGS = -Wl,--as-needed $(FUZZER)
ARFLAGS = cr
product_libraries = libptop.a $(REQUIRED_LIBS) $(OPTIONAL_LIBS) -lm

bin_PROGRAMS = ptop
ptop_SOURCES = src/cli/main.c
ptop_LDADD = $(product_libraries)

noinst_LIBRARIES = libptop.a
libptop_a_SOURCES = \
	src/base/buffer.c src/base/buffer.h \
	src/base/build_id.c src/base/build_id.h \
	src/base/clock.h \
	src/base/cpu_set.c src/base/cpu_set.h \
	src/base/crc32.c src/base/crc32.h \
	src/base/cursor.h \
	src/base/directory.c src/base/directory.h \
	src/base/error.c src/base/error.h \
	src/base/file.c src/base/file.h \
	src/base/hash.h \
	src/base/huge.h \
	src/base/intern.c src/base/intern.h \
	src/base/linux_abi.h \
	src/base/macros.h \
	src/base/map.c src/base/map.h \
	src/base/output.c src/base/output.h \
	src/base/pool.c src/base/pool.h \
	src/base/secret_names.c src/base/secret_names.h \
	src/base/secrets.c src/base/secrets.h \
	src/base/shorten.c src/base/shorten.h \
	src/base/sink.c src/base/sink.h \
	src/base/spool.c src/base/spool.h \
	src/base/stream.c src/base/stream.h \
	src/base/suggest.c src/base/suggest.h \
	src/base/table.c src/base/table.h \
	src/base/text.c src/base/text.h \
	src/base/trusted_path.c src/base/trusted_path.h \
	src/base/units.c src/base/units.h \
	src/base/vector.c src/base/vector.h \
	src/base/when.c src/base/when.h \
	src/base/workers.c src/base/workers.h \
	src/record/annex.h \
	src/record/container.c src/record/container.h \
	src/record/decode.c \
	src/record/encode.c src/record/encode.h \
	src/record/event_names.c src/record/event_names.h \
	src/record/record.h \
	src/record/recording.c src/record/recording.h \
	src/record/sorter.c src/record/sorter.h \
	src/record/wait.c src/record/wait.h \
	src/record/wall_clock.c src/record/wall_clock.h \
	src/host/bpf.c src/host/bpf.h \
	src/host/cgroups.c src/host/cgroups.h \
	src/host/host.c src/host/host.h \
	src/host/jvm.c src/host/jvm.h \
	src/host/kernel.c src/host/kernel.h \
	src/host/tasks.c src/host/tasks.h \
	src/symbols/binary.c src/symbols/binary.h \
	src/symbols/binary_private.h \
	src/symbols/binary_request.c \
	src/symbols/code_map.c src/symbols/code_map.h \
	src/symbols/demangle.c src/symbols/demangle.h \
	src/symbols/expectations.c \
	src/symbols/explain.c \
	src/symbols/functions.c \
	src/symbols/identity.c \
	src/symbols/loading.c \
	src/symbols/registry.h \
	src/symbols/request.c src/symbols/request.h \
	src/symbols/symbol_table.c src/symbols/symbol_table.h \
	src/symbols/type.h \
	src/symbols/types.c \
	src/symbols/cache/cache.c src/symbols/cache/cache.h \
	src/symbols/cache/cache_tree.c src/symbols/cache/cache_tree.h \
	src/symbols/cache/download.c src/symbols/cache/download.h \
	src/symbols/cache/store.c \
	src/symbols/disassembly/decoders.c src/symbols/disassembly/decoders.h \
	src/symbols/disassembly/disassemble.c src/symbols/disassembly/disassemble.h \
	src/symbols/dwarf/dwarf_copy.c src/symbols/dwarf/dwarf_copy.h \
	src/symbols/dwarf/line_index.c src/symbols/dwarf/line_index.h \
	src/symbols/dwarf/line_lookup.c src/symbols/dwarf/line_lookup.h \
	src/symbols/dwarf/lines.c src/symbols/dwarf/lines.h \
	src/symbols/dwarf/source.c \
	src/symbols/dwarf/split_file.c src/symbols/dwarf/split_file.h \
	src/symbols/dwarf/split_unit.c src/symbols/dwarf/split_unit.h \
	src/symbols/elf/code_layout.c src/symbols/elf/code_layout.h \
	src/symbols/elf/debug_file.c \
	src/symbols/elf/dynamic.c src/symbols/elf/dynamic.h \
	src/symbols/elf/eh_frame.c src/symbols/elf/eh_frame.h \
	src/symbols/elf/elf_binary.c \
	src/symbols/elf/elf_reader.c src/symbols/elf/elf_reader.h \
	src/symbols/elf/elf_symbols.c src/symbols/elf/elf_symbols.h \
	src/symbols/elf/plt.c src/symbols/elf/plt.h \
	src/symbols/elf/unpack.c src/symbols/elf/unpack.h \
	src/symbols/go/pclntab.c src/symbols/go/pclntab.h \
	src/symbols/jit/jit.c src/symbols/jit/jit.h \
	src/symbols/jit/jit_binary.c \
	src/symbols/jit/jit_formats.c src/symbols/jit/jit_formats.h \
	src/symbols/kernel/kernel_binary.c \
	src/symbols/kernel/kernel_symbols.c src/symbols/kernel/kernel_symbols.h \
	src/machine/job.c src/machine/job.h \
	src/machine/machine.c src/machine/machine.h \
	src/machine/mmap.c \
	src/machine/private.h \
	src/machine/scripts.c src/machine/scripts.h \
	src/machine/space.c src/machine/space.h \
	src/machine/survey.c src/machine/survey.h \
	src/python/abi.h \
	src/python/code.c src/python/code.h \
	src/python/interpreter.c src/python/interpreter.h \
	src/python/outside.c src/python/outside.h \
	src/python/walk.h \
	src/unwind/call_site.c src/unwind/call_site.h \
	src/unwind/cut.h \
	src/unwind/expression.c src/unwind/expression.h \
	src/unwind/frame.c src/unwind/frame.h \
	src/unwind/framing.c src/unwind/framing.h \
	src/unwind/guess.c \
	src/unwind/prologue.c src/unwind/prologue.h \
	src/unwind/step_libunwind.c \
	src/unwind/step_rules.c \
	src/unwind/steppers.h \
	src/unwind/tables.c src/unwind/tables.h \
	src/unwind/unwind.c src/unwind/unwind.h \
	src/unwind/walk.c src/unwind/walk.h \
	src/history/history.c src/history/history.h \
	src/history/intake.c src/history/intake.h \
	src/history/stacks.c src/history/stacks.h \
	src/history/waits.c src/history/waits.h \
	src/capture/abilities.c \
	src/capture/capture.c src/capture/capture.h \
	src/capture/command.c src/capture/command.h \
	src/capture/copies.c \
	src/capture/counters.c \
	src/capture/event_list.c \
	src/capture/events.c src/capture/events.h \
	src/capture/internal.h \
	src/capture/kernel.c src/capture/kernel.h \
	src/capture/node.c src/capture/node.h \
	src/capture/pmu.c src/capture/pmu.h \
	src/capture/poll.c \
	src/capture/probe.c \
	src/capture/refusal.c src/capture/refusal.h \
	src/capture/ring.c src/capture/ring.h \
	src/capture/ring_sets.c \
	src/capture/roster.c src/capture/roster.h \
	src/capture/router.c src/capture/router.h \
	src/capture/sampling.c \
	src/capture/target.c \
	src/capture/tracepoints.c src/capture/tracepoints.h \
	src/capture/upkeep.c \
	src/capture/waits.c \
	src/capture/watch.c \
	src/perfdata/contents.c src/perfdata/contents.h \
	src/perfdata/counts.c src/perfdata/counts.h \
	src/perfdata/delivery.c src/perfdata/delivery.h \
	src/perfdata/description.c src/perfdata/description.h \
	src/perfdata/features_read.c \
	src/perfdata/features_write.c src/perfdata/features_write.h \
	src/perfdata/format.h \
	src/perfdata/header.c src/perfdata/header.h \
	src/perfdata/inflater.c src/perfdata/inflater.h \
	src/perfdata/input.c src/perfdata/input.h \
	src/perfdata/reader.c src/perfdata/reader.h \
	src/perfdata/tracepoints.c src/perfdata/tracepoints.h \
	src/perfdata/trailer.h \
	src/perfdata/trailer_read.c \
	src/perfdata/trailer_write.c \
	src/perfdata/writer.c src/perfdata/writer.h \
	src/session/axis.c src/session/axis.h \
	src/session/blocked.c src/session/blocked.h \
	src/session/chain.c src/session/chain.h \
	src/session/chain_walk.h \
	src/session/cuts.c src/session/cuts.h \
	src/session/duplicates.c src/session/duplicates.h \
	src/session/file.c src/session/file.h \
	src/session/glimpses.c src/session/glimpses.h \
	src/session/idle.c src/session/idle.h \
	src/session/java.c src/session/java.h \
	src/session/jobs.c src/session/jobs.h \
	src/session/live.c src/session/live.h \
	src/session/python.c src/session/python.h \
	src/session/python_chain.c \
	src/session/python_codes.c src/session/python_codes.h \
	src/session/reconcile.c src/session/reconcile.h \
	src/session/saved_chain.c \
	src/session/session.c src/session/session.h \
	src/session/stack_copies.c src/session/stack_copies.h \
	src/session/starvation.c src/session/starvation.h \
	src/session/user_chain.c \
	src/session/wait_samples.c src/session/wait_samples.h \
	src/session/waits.c src/session/waits.h \
	src/save/annex_writer.c src/save/annex_writer.h \
	src/save/dump.c src/save/dump.h \
	src/save/hits.c src/save/hits.h \
	src/save/names.c src/save/names.h \
	src/save/recorder.c src/save/recorder.h \
	src/save/replay.c src/save/replay.h \
	src/save/saver.c src/save/saver.h \
	src/query/annotation.c src/query/annotation.h \
	src/query/branch.c src/query/branch.h \
	src/query/calls.c \
	src/query/counters.c src/query/counters.h \
	src/query/diff.c src/query/diff.h \
	src/query/extract.c src/query/extract.h \
	src/query/extract_contexts.c src/query/extract_contexts.h \
	src/query/extract_stacks.c src/query/extract_stacks.h \
	src/query/extract_tasks.c src/query/extract_tasks.h \
	src/query/extractor.c src/query/extractor.h \
	src/query/jobs.c src/query/jobs.h \
	src/query/keys.c src/query/keys.h \
	src/query/memory.c src/query/memory.h \
	src/query/profile.c src/query/profile.h \
	src/query/query.c src/query/query.h \
	src/query/scan.c src/query/scan.h \
	src/query/scan_waits.c \
	src/query/standing.c src/query/standing.h \
	src/query/timeline.c src/query/timeline.h \
	src/query/totals.c \
	src/query/trace.c src/query/trace.h \
	src/query/tree.c src/query/tree.h \
	src/query/usage.c src/query/usage.h \
	src/query/waits.c src/query/waits.h \
	src/query/wakers.c src/query/wakers.h \
	src/query/window.c src/query/window.h \
	src/archive/archive.c src/archive/archive.h \
	src/archive/archiver.c src/archive/archiver.h \
	src/archive/chunk_reader.c src/archive/chunk_reader.h \
	src/archive/columns.c src/archive/columns.h \
	src/archive/folder.c src/archive/folder.h \
	src/archive/loader.c src/archive/loader.h \
	src/archive/packing.c src/archive/packing.h \
	src/archive/retention.c src/archive/retention.h \
	src/archive/segment.c src/archive/segment.h \
	src/archive/segment_writer.c src/archive/segment_writer.h \
	src/archive/thinning.c src/archive/thinning.h \
	src/export/db_export.c src/export/db_export.h \
	src/export/db_schema.c src/export/db_schema.h \
	src/export/export.c src/export/export.h \
	src/export/flames.c src/export/flames.h \
	src/export/folded.c \
	src/export/formats.h \
	src/export/gzip.c src/export/gzip.h \
	src/export/http.c src/export/http.h \
	src/export/postgresql.c \
	src/export/pprof.c \
	src/export/pprof_writer.c src/export/pprof_writer.h \
	src/export/push_profiles.c src/export/push_profiles.h \
	src/export/push_series.c src/export/push_series.h \
	src/export/pusher.c src/export/pusher.h \
	src/export/pyroscope.c src/export/pyroscope.h \
	src/export/report.c src/export/report.h \
	src/export/report_counters.c \
	src/export/report_diff.c \
	src/export/sheet.c src/export/sheet.h \
	src/export/sqlite.c \
	src/export/sqlite_file.c src/export/sqlite_file.h \
	src/export/svg.c \
	src/monitor/monitor.c src/monitor/monitor.h \
	src/monitor/trigger.c src/monitor/trigger.h \
	ui/actions.c ui/actions.h \
	ui/app.c ui/app.h \
	ui/browsing.c ui/browsing.h \
	ui/canvas.h \
	ui/columns.c ui/columns.h \
	ui/command_output.c ui/command_output.h \
	ui/dialog.c ui/dialog.h \
	ui/dispatch.c \
	ui/exporting.c ui/exporting.h \
	ui/function_bar.c ui/function_bar.h \
	ui/header.c ui/header.h \
	ui/info.c ui/info.h \
	ui/keyboard.c ui/keyboard.h \
	ui/message.c ui/message.h \
	ui/owners.c ui/owners.h \
	ui/pen.c ui/pen.h \
	ui/prompt.c ui/prompt.h \
	ui/rewind.c ui/rewind.h \
	ui/scope.c ui/scope.h \
	ui/screen.c \
	ui/sort_menu.c ui/sort_menu.h \
	ui/stack_copies.c ui/stack_copies.h \
	ui/strip.c ui/strip.h \
	ui/subject.c ui/subject.h \
	ui/terminal.c ui/terminal.h \
	ui/ui.c ui/ui.h \
	ui/view.c ui/view.h \
	ui/waiting.c ui/waiting.h \
	ui/views/annotate.c ui/views/annotate.h \
	ui/views/counters.c ui/views/counters.h \
	ui/views/diff.c ui/views/diff.h \
	ui/views/flame.c ui/views/flame.h \
	ui/views/task_tree.c ui/views/task_tree.h \
	ui/views/threads.c ui/views/threads.h \
	ui/views/top.c ui/views/top.h \
	ui/views/tree.c ui/views/tree.h \
	src/cli/buildid_cache.c \
	src/cli/buildid_list.c \
	src/cli/catalogue.c \
	src/cli/commands.h \
	src/cli/common.c \
	src/cli/counters.c \
	src/cli/diff.c \
	src/cli/export.c \
	src/cli/input_paths.c \
	src/cli/inputs.c \
	src/cli/list.c \
	src/cli/options.c src/cli/options.h \
	src/cli/outlets.c src/cli/outlets.h \
	src/cli/preferences.c src/cli/preferences.h \
	src/cli/record.c \
	src/cli/report.c \
	src/cli/sampling.c \
	src/cli/settings.c src/cli/settings.h \
	src/cli/top.c

# The BPF programs go into ptop as an array of bytes.
bpf_flags = -target bpf -std=gnu11 -O2 -g -Wall -Wextra -Wno-unused-parameter $(WERROR) -ffreestanding \
	-I$(abs_srcdir)/src $(LIBBPF_CFLAGS) $(BPF_INCLUDES)
bpf_sources = $(wildcard $(srcdir)/src/capture/bpf/*.[ch] $(srcdir)/src/python/*.h)

if HAVE_LIBBPF
src/capture/router.$(OBJEXT): router.bpf.inc
endif

router.bpf.inc: $(bpf_sources)
	$(AM_V_GEN)$(BPF_CC) $(bpf_flags) -c $(srcdir)/src/capture/bpf/router.bpf.c -o router.bpf.o
	$(AM_V_at)od -An -v -tu1 router.bpf.o | sed 's/[0-9][0-9]*/&,/g' >$@

dist_man_MANS = \
	man/ptop-buildid-cache.1 \
	man/ptop-buildid-list.1 \
	man/ptop-counters.1 \
	man/ptop-diff.1 \
	man/ptop-export.1 \
	man/ptop-list.1 \
	man/ptop-record.1 \
	man/ptop-report.1 \
	man/ptop.1 \
	man/ptop.data.5

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
dist_doc_DATA = README.md NEWS.md contrib/ptop-archive.service contrib/ptop-recorder.service

EXTRA_DIST = bootstrap contrib docs src/capture/bpf tests/bench tests/e2e tests/fixtures tests/fuzz tests/guest \
	tests/ports tests/pythons tests/run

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
	tests/unit/perfdata_testing.c tests/unit/perfdata_testing.h \
	tests/unit/recount.c tests/unit/recount.h \
	tests/unit/story.c tests/unit/story.h \
	tests/unit/symbols_fixture.c tests/unit/symbols_fixture.h \
	tests/unit/synthetic.c tests/unit/synthetic.h \
	tests/unit/testing.c tests/unit/testing.h

check_PROGRAMS = \
	tests/unit/test_archiver \
	tests/unit/test_base_containers \
	tests/unit/test_base_files \
	tests/unit/test_base_text \
	tests/unit/test_cache \
	tests/unit/test_capture \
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
	tests/unit/test_machine \
	tests/unit/test_pclntab \
	tests/unit/test_perfdata_damage \
	tests/unit/test_perfdata_read \
	tests/unit/test_perfdata_write \
	tests/unit/test_profile \
	tests/unit/test_python \
	tests/unit/test_record \
	tests/unit/test_retention \
	tests/unit/test_secrets \
	tests/unit/test_stack_copies \
	tests/unit/test_standing \
	tests/unit/test_symbols \
	tests/unit/test_trace \
	tests/unit/test_unwind \
	tests/unit/test_unwind_rules \
	tests/unit/test_usage \
	tests/unit/test_waits \
	tests/unit/test_when \
	tests/unit/test_window
endif

end_to_end_tests = \
	tests/e2e/test_archive.py \
	tests/e2e/test_binaries.py \
	tests/e2e/test_bpf_locks.py \
	tests/e2e/test_cache.py \
	tests/e2e/test_corpus.py \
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
	tests/e2e/test_screen.py \
	tests/e2e/test_screens.py \
	tests/e2e/test_snapshot.py \
	tests/e2e/test_stacks.py \
	tests/e2e/test_usage.py \
	tests/e2e/test_views.py \
	tests/e2e/test_waits.py

TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(PYTHON) -B
AM_TESTS_ENVIRONMENT = export PTOP='$(abs_builddir)/ptop' BPF_COMPILE='$(BPF_CC) $(bpf_flags)';
AM_DISTCHECK_CONFIGURE_FLAGS = --enable-werror PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)'

test-programs: ptop $(check_PROGRAMS) $(fuzz_programs)

# For clang-tidy, which runs in the source directory.
print-cflags:
	@echo -I'$(abs_builddir)' -I. -Isrc $(AM_CPPFLAGS) $(AM_CFLAGS) -DFUZZ_DIRECTORY='""'

print-bpf-flags:
	@echo $(bpf_flags)

EXTRA_PROGRAMS = $(fuzz_programs) tests/bench/scale tests/bench/week
CLEANFILES = $(EXTRA_PROGRAMS) router.bpf.inc router.bpf.o ptop-static *.deb

# Fuzzing: make fuzz [FUZZ_TARGETS='perfdata config'] [FUZZ_SECONDS=60]

fuzz_programs = \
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
	tests/fuzz/fuzz_python \
	tests/fuzz/fuzz_record \
	tests/fuzz/fuzz_secrets \
	tests/fuzz/fuzz_segment \
	tests/fuzz/fuzz_split_unit \
	tests/fuzz/fuzz_time \
	tests/fuzz/fuzz_trailer \
	tests/fuzz/fuzz_unwind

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
	rm -rf build-deb build-fuzz build-static guest ports

check-ports: ptop
	$(srcdir)/tests/ports .

# Every version of Python, from conda-forge: make check-python [PYTHONS='3.13 3.14t']

PYTHONS_DIRECTORY = $(abs_builddir)/pythons

check-python: ptop
	$(MKDIR_P) '$(PYTHONS_DIRECTORY)'
	PTOP='$(abs_builddir)/ptop' $(srcdir)/tests/pythons '$(PYTHONS_DIRECTORY)' $(PYTHONS)

# Debian's kernel on aarch64, under QEMU: make check-guest [GUEST_TESTS='NAME...']

check-guest:
	WORK='$(abs_builddir)/guest' MAKEFLAGS= $(srcdir)/tests/guest/run $(GUEST_TESTS)

# Benchmarks: make bench [BENCH='NAME...']

bench: ptop tests/bench/scale tests/bench/week
	PTOP='$(abs_builddir)/ptop' BENCH_SCALE='$(abs_builddir)/tests/bench/scale' \
		$(PYTHON) -B $(srcdir)/tests/bench/bench.py $(BENCH)

.PHONY: bench check-guest check-ports check-python deb fuzz print-bpf-flags print-cflags static \
	test-programs
