#!/usr/bin/env python3
"""Who holds the memory. workloads/pages.c and blocks.c have the truths."""
import collections
import glob
import gzip
import os
import re
import signal
import subprocess
from pathlib import Path

from harness import PTOP, TESTS, WITHOUT_BPF, Case, Terminal, main, needs, needs_library, needs_root

PYTHON = "/usr/bin/python3"
MB = 2 ** 20
C_FORMS = "malloc calloc realloc reallocarray aligned_alloc memalign posix_memalign".split()
CXX_FORMS = "new new_array new_nothrow new_aligned".split()


class Bytes(Case):
    event = None

    def held(self, *options):
        """Megabytes by function."""
        rows = self.table("report", "-e", self.event, "-s", "sym", *options)
        return collections.Counter({row["sym"]: int(row["period"]) / MB for row in rows})

    def assert_holds(self, function, megabytes, *options, others=2.5, delta=0.12):
        held = self.held(*options)
        self.assertAlmostEqual(held.pop(function, 0), megabytes, delta=delta * megabytes, msg=held)
        self.assertLess(sum(held.values()), others, held)


@needs_root
@needs_library("libbpf")
class Pages(Bytes):
    event = "memory"

    def record(self, mode, *options):
        self.ptop("record", "-N", "--memory", *options, "--", self.workload("pages.c"), mode)

    def test_each_way_of_becoming_resident_is_charged_and_churn_is_not(self):
        for mode in "touch", "huge", "populate", "read", "remap":
            with self.subTest(mode):
                self.record(mode)
                self.assert_holds("keep", 32, "--fold-libraries")

    def test_copies_after_a_fork_and_reads_of_untouched_memory_are_no_growth(self):
        for mode in "fork", "zero":
            with self.subTest(mode):
                self.record(mode)
                self.assert_holds("keep", 32)

    def test_a_mapped_file_is_a_row_of_its_own(self):
        self.record("file")
        held = self.held()
        self.assertAlmostEqual(held["[mapped files and shared memory]"], 16, delta=2, msg=held)
        self.assertEqual(held["map_file"] + held["read_pages"], 0)

    def test_what_is_given_back_counts_only_in_the_windows_that_end_before(self):
        self.record("release")
        self.assertEqual(self.held()["keep"], 0)
        self.assertGreater(max(self.held("--time", f"0,{tenths / 10}")["keep"] for tenths in range(8, 40, 3)), 28)

    def test_a_huge_page_that_is_mostly_given_back_no_longer_counts_whole(self):
        for mode in "trim", "split":
            with self.subTest(mode):
                self.record(mode)
                self.assertLessEqual(self.held()["keep"], 4)

    def test_a_child_that_has_exited_holds_nothing(self):
        self.record("child")
        self.assertEqual(self.held()["keep"], 0)
        self.assertGreater(self.held("--time", "0,0.6")["keep"], 4)

    def test_archives_exports_and_perf_have_the_same_bytes(self):
        self.record("touch", "--archive", "days", "-o", "perf.data")
        kept = self.held()["keep"]
        self.assertEqual(self.held("-i", "days")["keep"], kept)
        self.assert_holds("keep", 32, "-i", "days", "-i", "perf.data")
        folded = self.ptop("export", "-e", "memory", "--format", "folded", "-o", "-")
        self.assertEqual(sum(int(line.split()[-1]) for line in folded.splitlines() if ";keep " in line), kept * MB)
        self.ptop("export", "-e", "memory", "-o", "memory.pb.gz", "--format", "pprof")
        self.assertIn(b"bytes", gzip.decompress(Path("memory.pb.gz").read_bytes()))
        script = self.call("perf", "script", "-F", "event,period,ip,sym")
        self.assertEqual(sum(int(found[1]) for sample in script.split("\n\n") if " keep\n" in sample
                             and (found := re.match(r"\s*(\d+) +memory:", sample))), kept * MB)

    def test_the_file_of_a_killed_recorder_knows_its_event(self):
        recorder = self.recorder("-N", "--memory", "-p", self.spawn(self.workload("blocks.c"), "leak").pid)
        self.wait_until(lambda: "leak_sessions" in self.attempt(PTOP, "report", "-e", "memory", "-i",
                                                                *Path().glob("*.partial")).stdout, "a page")
        self.finish(recorder, signal.SIGKILL, -signal.SIGKILL)
        self.assertEqual(self.held("-i", *Path().glob("*.partial")).most_common(1)[0][0], "leak_sessions")

    def under_limit(self):
        """A command's prefix that gives it 64 MB."""
        first = re.findall(r"^\S+ (\S+) cgroup rw\S*,memory\b", Path("/proc/mounts").read_text(), re.M)
        group = Path(first[0], f"ptop-test-{os.getpid()}") if first else self.cgroup()
        if first:
            group.mkdir()
            self.addCleanup(group.rmdir)
        limit = group / ("memory.limit_in_bytes" if first else "memory.max")
        if not limit.exists() or len(Path("/proc/swaps").read_text().splitlines()) > 1:
            self.skipTest("cgroups have no limit on memory")
        self.addCleanup(self.wait_until, lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
        limit.write_text("64M")
        return f"echo $$ >{group}/cgroup.procs; exec"

    def test_an_oom_kill_fires_the_trigger_and_keeps_what_grew(self):
        victim = f"{self.under_limit()} {self.workload('pages.c')} oom"
        done = self.attempt(PTOP, "record", "-N", "--trigger", "oom", "--", "sh", "-c", f"sleep 1; sh -c '{victim}'; sleep 3")
        self.assertEqual(done.stderr.count("the trigger fired"), 1, done.stderr)
        [saved] = glob.glob("perf.data*")
        self.assertRegex(self.attempt(PTOP, "report", "-i", saved).stderr, r"the OOM killer ended pages \(pid \d+\) at")
        self.assertEqual([(row["comm"], row["samples"]) for row in self.table("report", "-i", saved, "-e", "oom-kill", "-s", "comm")],
                         [("pages", "1")])
        self.assert_holds("keep", 62, "-i", saved)

    @needs(PYTHON)
    def test_python_is_charged_by_its_own_functions(self):
        self.ptop("record", "-N", "--memory", "--duration", 2.5, "--", PYTHON, TESTS / "e2e/workloads/cache.py")
        held = self.held("--time", "1,2.5")
        self.assertGreater(sum(held[name] for name in held if name.startswith(("remember", "render"))), 0.8 * sum(held.values()), held)

    @needs("setpriv")
    def test_without_bpf_it_is_refused_with_the_reason(self):
        done = self.attempt(*WITHOUT_BPF, PTOP, "record", "--memory", "--", "true")
        self.assertEqual(done.returncode, 1)
        self.assertIn("following pages needs BPF", done.stderr)

    @needs("setpriv")
    def test_without_bpf_an_archive_goes_on_and_says_so(self):
        done = self.attempt(*WITHOUT_BPF, PTOP, "record", "--archive", "days", "--off-cpu", "--memory", "--", "sleep", 0.2)
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.stderr, "following pages needs BPF.*only the resident size")
        self.assertIn("sleep", self.seconds("-i", "days", "-e", "offcpu-time", key="comm"))


@needs_root
@needs_library("libbpf")
@needs_library("zydis")
class Blocks(Bytes):
    event = "heap"
    maxDiff = None

    def probe(self, program, mode, *options, preload=None):
        env = {**self.env, "LD_PRELOAD": preload} if preload else self.env
        target = self.spawn(program, mode, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=env)
        self.wait_until(lambda: "pipe" in Path(f"/proc/{target.pid}/wchan").read_text(), "the target to start")
        recorder = self.recorder("-N", "--heap", "-p", target.pid, *options)
        self.wait_until(lambda: "is called" in Path("log").read_text() or recorder.poll(), "the probes")
        self.order(target, ".")
        self.finish(recorder)
        target.stdin.close()
        self.assertEqual(target.wait(), 0)

    def assert_forms(self, program, forms, preload=None):
        self.probe(program, "forms", "--probe-budget", 100, preload=preload)
        rows = self.table("report", "-e", "heap", "-s", "sym", "--children")
        whole = sum(int(row["period"]) for row in rows) / MB
        totals = {row["sym"]: round(float(row["total"]) / 100 * whole, 1) for row in rows if re.match("keep_|lend_", row["sym"])}
        self.assertEqual(totals, {f"keep_{form}": 1 for form in forms})

    def in_cxx(self):
        return self.built("g++", "-xc++", "-std=c++17")

    def built(self, compiler, *flags):
        self.call(compiler, *flags, "-O2", "-g", "-D_GNU_SOURCE", "-w", TESTS / "e2e/workloads/blocks.c", "-o", "blocks")
        return "./blocks"

    def assert_allocator(self, pattern):
        libraries = glob.glob(f"/usr/lib/*/{pattern}")
        if not libraries:
            self.skipTest(f"{pattern} is not installed")
        self.assert_forms(self.in_cxx(), C_FORMS + CXX_FORMS, libraries[0])

    def test_glibc(self):
        self.assert_forms(self.in_cxx(), C_FORMS + CXX_FORMS)

    def test_glibc_linked_in(self):
        self.assert_forms(self.built("gcc", "-static"), C_FORMS)

    @needs("musl-gcc")
    def test_musl(self):
        self.assert_forms(self.built("musl-gcc"), C_FORMS)

    def test_jemalloc(self):
        self.assert_allocator("libjemalloc.so.2")

    def test_tcmalloc(self):
        self.assert_allocator("libtcmalloc_minimal.so.4")

    def test_mimalloc(self):
        self.assert_allocator("libmimalloc.so.2")

    def test_a_busy_allocator_is_probed_in_bursts_that_find_the_leak(self):
        self.probe(self.workload("blocks.c"), "busy")
        self.assertRegex(Path("log").read_text(), "go to bursts")
        held = self.held()
        self.assertGreater(held["leak_sessions"], 0.85 * sum(held.values()), held)
        self.assertIn("from bursts of probing", self.ptop("report", "-e", "heap"))

    def test_what_bursts_miss_by_slowing_the_program_is_a_row(self):
        self.probe(self.workload("blocks.c"), "paced")
        held = self.held()
        self.assertGreater(held["leak_sessions"] + held["[unexplained growth]"], 8, held)
        self.assertLess(held.total(), 30, held)

    def test_a_buffer_has_its_last_size_also_after_a_realloc_has_failed(self):
        self.probe(self.workload("blocks.c"), "resize", "--probe-budget", 100)
        self.assertEqual(self.held()["grow"], 4)

    def test_an_exec_frees_all_blocks(self):
        self.probe(self.workload("blocks.c"), "exec", "--probe-budget", 100)
        self.assertEqual(self.held()["leak_sessions"], 0)

    def test_an_archive_knows_of_frees_after_the_range(self):
        self.probe(self.workload("blocks.c"), "forms", "--probe-budget", 100, "--archive", "days", "-o", "perf.data")
        self.assertEqual(self.held("-i", "days"), self.held())
        self.assertEqual([name for name in self.held("-i", "days", "--time", "0,0.4") if "lend" in name], [])

    @needs(PYTHON)
    def test_a_cache_in_python_is_told_from_its_garbage(self):
        target = self.spawn(PYTHON, TESTS / "e2e/workloads/cache.py")
        self.wait_until(lambda: "sleep" in Path(f"/proc/{target.pid}/wchan").read_text(), "the target to start")
        self.ptop("record", "-N", "--heap", "-p", target.pid, "--duration", 2)
        held = self.held()
        self.assertGreater(held["remember"], 0.9 * sum(held.values()), held)

    def test_the_whole_machine_is_never_probed(self):
        self.refused(2, "choose those with -p", "record", "--heap", "--call-graph", "fp", "--no-cmdlines")

    @needs("tmux")
    def test_from_the_hint_to_the_leak_on_the_screen(self):
        target = self.spawn(self.workload("blocks.c"), "leak")
        terminal = Terminal(self, PTOP, "-N", "-p", target.pid, size=(80, 24))
        terminal.wait(r"blocks \(\d+\) has grown by [\d.]+ MB in \d+(\.\d)?s; R shows where")
        terminal.press("R")
        terminal.wait(r"Bytes +Age[^$]* [KM]B .*leak_sessions")
        terminal.wait("in a shared heap")
        self.assertNotIn("PROBING", terminal.screen())
        terminal.press("R")
        terminal.wait(r"Probe the allocator\?[^$]*times a second")
        terminal.press("Enter")
        terminal.wait(r"heap.*PROBING[^$]* [KM]B .*leak_sessions")
        terminal.press("R")
        terminal.wait_gone("PROBING")
        terminal.press("S")
        terminal.wait("saved")
        self.assertEqual(self.held().most_common(1)[0][0], "leak_sessions")


if __name__ == "__main__":
    main()
