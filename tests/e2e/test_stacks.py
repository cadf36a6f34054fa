#!/usr/bin/env python3
"""With no option, callers are true and whole, or else marked with their cause."""
import os
import platform
import re
import shutil
import signal
import unittest
from pathlib import Path

import harness
from harness import PTOP, TESTS, WITHOUT_BPF, needs, needs_library, needs_root

OMIT, KEEP = ("-O2", "-fomit-frame-pointer"), ("-O2", "-fno-omit-frame-pointer")
on_x86 = unittest.skipUnless(platform.machine() == "x86_64", "the workload is x86-64 assembly")
START = r"^\w+;(_start;[^;]+;)?[^;[]+;main;"


@needs("gcc")
class Stacks(harness.Case):
    prefix = ()

    def record(self, *command, options=()):
        done = self.attempt(*self.prefix, PTOP, "record", "-N", *options, "--", *command)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stderr

    def run_mode(self, mode, flags, seconds=0.3, options=()):
        self.record(self.workload("stacks.c", *flags), mode, seconds, options=options)

    def run_assembly(self, mode, seconds=0.15, flags=OMIT, options=()):
        program = self.workload("assembly.c", *flags, "-fno-stack-clash-protection")
        return self.record(program, mode, seconds, options=options)

    def stacks(self, leaf="spin"):
        """Each stack with its time, up to the leaf."""
        text = self.ptop("export", "-q", "--format", "folded", "--weight", "period", "-o", "-")
        found = re.findall(rf"^(.*;{re.escape(leaf)})(?:;.*)? (\d+)$", text, re.M)
        self.assertTrue(found, text)
        return [(stack, int(period)) for stack, period in found]

    def assert_stacks(self, pattern, leaf="spin", at_least=0.95):
        """Nearly all match, and any other is marked."""
        stacks = self.stacks(leaf)
        others = [(stack, period) for stack, period in stacks if not re.search(pattern, stack)]
        self.assertLessEqual(sum(period for _, period in others), (1 - at_least) * sum(p for _, p in stacks), others)
        self.assertEqual([stack for stack, _ in others if "[broken stack]" not in stack], [])


class AnyRights:
    def test_a_frameless_leaf_has_its_caller(self):
        for flags in OMIT, KEEP:
            self.run_mode("leaf", flags, 0.6)
            self.assert_stacks(START + "outer;middle;spin$")

    def test_callers_reach_through_the_c_library(self):
        for flags in OMIT, KEEP:
            self.run_mode("sort", flags)
            self.assert_stacks(START + "sorter;.*;by_value;middle;spin$")

    def test_a_thread_is_whole(self):
        self.run_mode("thread", OMIT)
        self.assert_stacks(r"^\w+;[^[].*;in_thread;sorter;.*;by_value;middle;spin$")

    def test_a_copy_grows_for_a_large_frame(self):
        self.run_mode("large", OMIT, 1)
        self.assert_stacks(START + "large_frame;middle;spin$", at_least=0.5)

    def test_frame_pointers_go_on_where_any_copy_ends(self):
        self.run_mode("huge", KEEP)
        self.assert_stacks(r"^\w+;[^[].*main;large_frame;middle;spin$")

    def test_assembly_without_rules_has_its_caller(self):
        for flags in OMIT, KEEP:
            self.run_mode("bare", flags)
            self.assert_stacks(START + "call_bare;bare$", "bare")

    def test_a_signal_handler_has_what_it_interrupted(self):
        self.run_mode("signal", KEEP)
        self.assert_stacks(START + "signaller;.*;handler;middle;spin$")

    @on_x86
    def test_a_frame_in_a_scratch_register_has_its_caller(self):
        self.run_assembly("scratch", 0.4)
        self.assert_stacks(START + "user;scratch;routine$", "routine")

    @on_x86
    def test_an_untouched_page_stops_the_copies_only_at_first(self):
        for mode, callers in ("untouched", ""), ("page_end", "page_end;"):
            with self.subTest(mode=mode):
                said = self.run_assembly(mode, 1.2)
                self.assert_stacks(f"{START}user;{callers}untouched;spin$", at_least=0.3)
                self.assertNotIn("dwarf", said)


@on_x86
class Assembly(Stacks):
    @needs_library("zydis")
    def test_code_without_rules_is_followed_to_its_return(self):
        for mode, leaf, callers in (("locals", "locals", ""), ("aligned", "aligned", ""), ("based", "spin", "based;"),
                                    ("frameless", "routine", "frameless;"), ("guarded", "guarded", ""),
                                    ("misruled", "misruled", ""), ("relay", "spin", "relay;jumps;")):
            for flags, unwinder in (OMIT, "libdw"), (KEEP, "libunwind"):
                with self.subTest(mode=mode, unwinder=unwinder):
                    self.run_assembly(mode, flags=flags, options=("--unwinder", unwinder))
                    self.assert_stacks(f"{START}user;{callers}{leaf}$", leaf)

    @needs_root
    @needs_library("libbpf")
    def test_a_frame_in_the_red_zone_has_its_caller(self):
        for options in (), ("--call-graph", "dwarf"), ("--unwinder", "libunwind"):
            self.run_assembly("red_zone", options=options)
            self.assert_stacks(START + "user;red_zone$", "red_zone")

    def test_a_zero_is_a_root_only_at_the_top_of_a_stack(self):
        for unwinder in "libdw", "libunwind":
            self.run_assembly("threaded", options=("--unwinder", unwinder))
            self.assert_stacks(r"^\w+;\[broken stack\];threaded$", "threaded")
            self.run_assembly("fiber", options=("--unwinder", unwinder))
            self.assert_stacks(r"^\w+;fiber_start;spin$")

    def test_frame_pointers_that_end_midway_are_marked_and_those_of_a_thread_are_not(self):
        self.run_assembly("clears", flags=KEEP, options=("--call-graph", "fp"))
        self.assert_stacks(r"^\w+;\[broken stack\];clears;spin$")
        self.run_assembly("clears", flags=KEEP)
        self.assert_stacks(START + "user;clears;spin$")
        self.run_assembly("thread", flags=KEEP, options=("--call-graph", "fp"))
        self.assert_stacks(r"^\w+;[^[]+;in_thread;spin$")

    def test_no_advice_is_given_that_cannot_help(self):
        for mode, cause in ("switches", "another stack"), ("deep", "greatest depth"):
            said = self.run_assembly(mode, 0.7)
            self.assertRegex(said, rf"stacks are broken .*{cause}.* totals too low\n")


class Default(AnyRights, Stacks):
    def test_copies_come_back_when_frame_pointers_stop_being_enough(self):
        self.run_mode("turn", KEEP, 2)
        self.assert_stacks(START + "(outer|sorter;.*;by_value);middle;spin$", at_least=0.85)

    def test_a_fiber_is_whole(self):
        for flags in OMIT, KEEP:
            self.run_mode("fiber", flags)
            self.assert_stacks(r"^\w+;[^[;]+;in_fiber;outer;middle;spin$")

    def test_recursion_beyond_the_kernels_limit_is_whole_or_marked(self):
        self.run_mode("deep", KEEP)
        self.assert_stacks(START + "(descend;){300}middle;spin$", at_least=0.5)
        if Path("/proc/sys/kernel/perf_event_max_stack").read_text().strip() == "127":
            self.run_mode("deep", KEEP, 0.5, options=("--call-graph", "fp"))
            self.assert_stacks(r"^\w+;\[broken stack\];descend;")
            self.assertIn("perf_event_max_stack", self.attempt(PTOP, "report", "--children").stderr)

    def test_a_dwarf_recording_is_not_told_to_use_dwarf(self):
        self.run_mode("large", OMIT, 0.5, options=("--call-graph", "dwarf"))
        said = self.attempt(PTOP, "report", "--children").stderr
        self.assertIn("where the copy of the stack ends", said)
        self.assertNotRegex(said, r"frame pointers|dwarf(?!,)")

    @needs("perf")
    def test_a_file_holds_no_copy_and_perf_shows_the_callers(self):
        self.run_mode("leaf", OMIT)
        self.assertNotRegex(self.call("perf", "evlist", "-v"), "STACK_USER|REGS_USER")
        self.assertRegex(self.call("perf", "script", "-F", "ip,sym"), r"spin\n.* middle\n.* outer\n.* main\n")

    @needs("perf")
    def test_a_chain_of_one_frame_in_perfs_file_is_marked(self):
        for event in "cpu-clock:u", "cpu-clock:up":
            self.call("perf", "record", "-q", "-N", "-g", "-e", event, "-o", "perf.data",
                      self.workload("stacks.c", *OMIT), "leaf", 0.2)
            self.assert_stacks(r"^\w+;\[broken stack\];spin$")

    @on_x86
    def test_made_up_frames_do_no_harm_and_are_no_callers_of_code_without_rules(self):
        liar = self.workload("liar.c", "-O2")
        for method in "auto", "dwarf,1024", "fp":
            for unwinder in "libdw", "libunwind":
                self.record(liar, 0.15, options=("-F", 10000, "--call-graph", method, "--unwinder", unwinder))
                self.assertTrue(self.stacks("framed") and self.stacks("switched"))
                if method != "fp":
                    self.assert_stacks(r";(\[broken stack\]|main);bare$", "bare", at_least=1)

    @needs("musl-gcc")
    @needs_library("zydis")
    def test_musl_is_whole(self):
        self.call("musl-gcc", *OMIT, TESTS / "e2e/workloads/stacks.c", "-o", "musl")
        self.record("./musl", "leaf", 0.3)
        self.assert_stacks(r"^musl;[^[]*main;outer;middle;spin$")
        self.record("./musl", "sort", 0.3)
        self.assert_stacks(r"^musl;[^[]*main;sorter;.*;by_value;middle;spin$", at_least=0.95 if platform.machine() == "x86_64" else 0)

    @needs("go")
    def test_stripped_go_has_names_lines_and_callers(self):
        for mode in "exe", "pie":
            self.go_workload("spin.go", f"-buildmode={mode}", "-ldflags=-s -w", name=mode)
            self.record(f"./{mode}")
            self.assert_stacks(r"^\w+;runtime.goexit[^;]*;runtime.main;main.main;main.middle;main.spin$", "main.spin")
            lines = self.shares(key="srcline")
            self.assertGreater(lines["spin.go:8"] + lines["spin.go:9"], 80)

    @needs("go")
    def test_go_has_its_callers_in_assembly_and_when_blocked(self):
        self.go_workload("hashes.go", "-ldflags=-s -w")
        start = r"^\w+;runtime.goexit;runtime.main;main.main;"
        self.record("./hashes")
        self.assert_stacks(start + "main.sign;.*md5.block$", "crypto/md5.block")
        blocked = self.spawn("./hashes", "blocks")
        self.wait_until(Path("ready").exists, "the program")
        self.ptop("record", "-q", "-N", "--off-cpu", "-p", blocked.pid, "--duration", 0.3)
        waits = self.ptop("export", "-q", "-e", "offcpu-time", "--format", "folded", "-o", "-")
        self.assertRegex(waits, "(?m)" + start + "main.receive;.*syscall.Syscall")
        self.assertRegex(waits, r"(?m)^\w+;runtime.mstart;.*runtime.sysmon;")
        self.assertNotIn("[broken stack]", waits)

    @needs("go")
    @needs("ld.lld")
    def test_stripped_go_that_lld_linked_has_names(self):
        self.go_workload("cgo.go", "-buildmode=pie", "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld", cgo=True)
        self.record("./cgo")
        self.assert_stacks(r"^\w+;runtime.goexit;runtime.main;main.main;main.spin$", "main.spin")

    @needs("go")
    def test_preempted_go_skips_no_caller(self):
        self.go_workload("preempted.go", "-ldflags=-s -w")
        self.record("./preempted", options=("-F", 10000))
        stacks = self.ptop("export", "-q", "--format", "folded", "-o", "-").splitlines()
        self.assertTrue([stack for stack in stacks if "main.middle;main.spin" in stack])
        self.assertTrue([stack for stack in stacks if stack.startswith("preempted;runtime.mcall;")])
        self.assertEqual([stack for stack in stacks if "main.spin" in stack and "main.middle;main.spin" not in stack
                          and "[broken stack]" not in stack], [])

    @needs_root
    @needs_library("libbpf")
    @needs("unshare")
    def test_short_processes_on_the_whole_machine(self):
        program = self.workload("stacks.c", *OMIT)
        self.call(*harness.OWN_PID_NAMESPACE, PTOP, "record", "-N", "-a", "--", "sh", "-c",
                  f"for i in $(seq 40); do {program} leaf 0.005; done")
        self.assert_stacks(START + "outer;middle;spin$")

    @needs_root
    @needs_library("libbpf")
    def test_shares_stay_true_when_the_rings_have_no_room_for_copies(self):
        program = self.workload("stacks.c", *OMIT)
        recorder = self.recorder("-N", "--snapshot", "-F", 10000, "--", "sh", "-c",
                                 f"{program} large 0.5; {program} bare 0.5; echo >done; exec sleep 60")
        self.wait_until(Path("done").exists, "the work")
        recorder.send_signal(signal.SIGUSR2)
        self.wait_until(Path("perf.data").exists, "the save")
        self.assert_stacks(START + "large_frame;middle;spin$", at_least=0.7)
        seconds = self.seconds()
        self.assertAlmostEqual(seconds["spin"] / seconds["bare"], 1, delta=0.25)

    @needs_root
    @needs_library("libbpf")
    def test_beyond_the_budget_fewer_samples_are_kept_and_each_is_whole(self):
        program = self.workload("stacks.c", *OMIT)
        self.record("sh", "-c", f"{program} large 2 & {program} leaf 1; wait", options=("-F", 5000))
        self.assert_stacks(START + "(large_frame|outer);middle;spin$", at_least=0.85)
        seconds = self.seconds()
        self.assertAlmostEqual(seconds["spin"], 3, delta=0.4)
        # The less of a CPU the workloads get, the less they exceed the budget, which is by the clock.
        self.assertLess(int(self.table("report", "-s", "sym")[0]["samples"]), 0.9 * seconds["spin"] * 5000)
        folded = self.ptop("export", "-q", "--format", "folded", "-o", "-")
        outer = sum(int(line.split()[-1]) for line in folded.splitlines() if ";outer;" in line)
        self.assertAlmostEqual(outer / 5000, 1, delta=0.2)


@needs_root
@needs("setpriv")
class WithoutBpf(AnyRights, Stacks):
    prefix = WITHOUT_BPF

    def test_two_samplers_count_once(self):
        self.run_mode("leaf", OMIT, 0.5)
        self.assertAlmostEqual(self.seconds()["spin"], 0.5, delta=0.15)

    def test_a_thread_that_switches_often_is_spared(self):
        done = self.attempt(*self.prefix, PTOP, "record", "-N", "--duration", 2, "--", self.workload("pingpong.c"))
        self.assertIn("stack copies slow a thread", done.stderr)


@needs_root
@needs("setpriv")
class OrdinaryUser(AnyRights, Stacks):
    def record(self, *command, options=()):
        if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
            self.skipTest("perf_event_paranoid is not at its default")
        os.chown(".", 54321, 54321)
        done = self.attempt("setpriv", "--reuid=54321", "--regid=54321", "--clear-groups",
                            shutil.copy(PTOP, "./ptop"), "record", "-N", *options, "--", *command)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stderr

    def test_a_rate_that_ptop_has_lowered_brings_no_warning(self):
        said = self.record(self.workload("stacks.c", *OMIT), "large", 2)
        self.assertLess(int(self.table("report", "-s", "sym")[0]["samples"]), 1500)
        self.assertNotIn("cover only", said)


if __name__ == "__main__":
    harness.main()
