#!/usr/bin/env python3
"""Timed calls, and that probes leave a program as it was. workloads/timed.* have the truths."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import PTOP, TESTS, Case, Terminal, main, needs, needs_library, needs_root

WORKLOADS = TESTS / "e2e/workloads"
# A busy machine must not make the guard end a test.
UNLIMITED = ("--probe-budget", 100)


@needs_root
@needs_library("libbpf")
@needs_library("zydis")
class Calls(Case):
    def timed(self):
        return self.workload("timed.cc", "-O2")

    def record(self, function, *command):
        """Gives the function's figures. The program must print what it does without probes."""
        self.assertEqual(self.ptop("record", "-N", *UNLIMITED, "--calls", function, "--", *command), self.call(*command))
        [row] = self.table("calls")
        return {name: int(value) if value.isdigit() else value for name, value in row.items()}

    def assert_calls(self, row, calls, slow, untimed=0):
        """The slow ones take 20 ms. Any other may be held up by chance, but few are."""
        self.assertEqual((row["calls"], row["untimed"], row["unfinished"]), (calls, untimed, 0))
        found = sum(int(row["calls"]) for row in self.table("calls", "--slower-than", "20ms"))
        self.assertTrue(slow <= found <= slow + calls // 10, f"{found} of {slow} slow calls")
        self.assertLess(row["p50"], 10e6)

    def test_calls_that_return_in_any_way_are_all_timed(self):
        for mode, calls, slow in (("plain", 100, 10), ("tail", 100, 10), ("cold", 100, 10), ("recursive", 500, 50),
                                  ("loops", 100, 0), ("vector", 100, 0), ("forked", 400, 40)):
            with self.subTest(mode):
                self.assert_calls(self.record(mode, self.timed(), mode), calls, slow)

    def test_calls_that_never_return_are_counted_without_a_time(self):
        for mode in "throws", "jumps":
            with self.subTest(mode):
                self.assert_calls(self.record(mode, self.timed(), mode), 100, 5, untimed=25)

    def test_an_indirect_tail_call_is_timed_once_its_caller_is_known(self):
        self.assert_calls(self.record("indirect", self.timed(), "indirect"), 100, 10, untimed=1)

    def test_a_fiber_is_in_its_call_while_the_other_one_runs(self):
        # Ten calls sleep. Of the second fiber's sleeps, all but the last hold up another call.
        self.assert_calls(self.record("yields", self.timed(), "yields"), 100, 14)

    def test_forks_are_told_since_a_first_call_can_be_missed(self):
        self.record("forked", self.timed(), "forked")
        self.assertIn("4 were forked", self.attempt(PTOP, "calls").stderr)
        self.record("plain", self.timed(), "plain")
        self.assertEqual(self.attempt(PTOP, "calls").stderr, "")

    def test_a_call_that_runs_on_is_unfinished_and_one_that_has_thrown_is_not(self):
        self.assertEqual(self.record("stuck", self.timed(), "stuck")["unfinished"], 1)
        self.assertRegex(self.ptop("calls"), r"unfinished after \d\.\d+s")
        row = self.record("escapes", self.timed(), "escapes")
        self.assertEqual((row["calls"], row["unfinished"], row["untimed"]), (1, 0, 1))

    @needs("rustc")
    def test_rust_with_panics(self):
        self.call("rustc", "-O", "-g", WORKLOADS / "timed.rs", "-o", "timed", env=os.environ)
        self.assert_calls(self.record("timed::handle", "./timed"), 100, 5, untimed=25)

    @needs("go")
    def test_go_with_moving_stacks_and_panics(self):
        self.go_workload("timed.go")
        row = self.record("main.handle", "./timed")
        self.assertEqual((row["calls"], row["untimed"], row["unfinished"]), (400, 40, 0))
        self.assertGreater(row["p50"], 1e6)
        totals = self.shares("-e", "cpu-clock", "--slower-than", "155ms", "--children", column="total")
        self.assertGreater(totals["main.rebuild"], 90, totals)
        self.assertEqual(totals["main.between"], 0)

    def test_slow_calls_show_what_they_ran_and_waited_for_and_nothing_else(self):
        self.ptop("record", "-N", *UNLIMITED, "--calls", "timed:serve", "--archive", "days", "-o", "perf.data", "-F", 999,
                  "--", self.timed(), "serve")
        for source in "perf.data", "days":
            self.assertEqual(self.table("calls", "-i", source)[0]["calls"], "200")
            totals = self.shares("-i", source, "--wall", "--slower-than", "59ms", "--children", column="total")
            # They take equally long, except that on a busy machine rebuild() also waits for a CPU.
            self.assertGreater(totals["rebuild"], 20, totals)
            self.assertGreater(totals["nap"], 5, totals)
            self.assertEqual(totals["between"], 0, totals)
        self.assertEqual(self.table("calls", "-i", shutil.copy("perf.data", "copy.data"), "-i", "perf.data")[0]["calls"], "200")
        self.assertEqual(len(re.findall("calls:", self.call("perf", "script", "-G", "-F", "event"))), 200)
        self.assertGreater(self.seconds("--blame", "nap", "--slower-than", "59ms").total(), 0.24)
        self.assertEqual(self.seconds("--blame", "nap", "--slower-than", "1h").total(), 0)

    def waiting_target(self, mode="hot", **options):
        target = self.spawn(self.timed(), mode, stdin=subprocess.PIPE, bufsize=0, **options)
        self.wait_until(lambda: "pipe" in Path(f"/proc/{target.pid}/wchan").read_text(), "the target to start")
        return target

    def has_breakpoints(self, pid):
        """Whether the code in the target's memory differs from that of its file."""
        start, end, offset = (int(number, 16) for number in re.search(
            r"^(\w+)-(\w+) r-xp (\w+) .*/timed$", Path(f"/proc/{pid}/maps").read_text(), re.M).groups())
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), end - start, start) != Path("timed").read_bytes()[offset:offset + end - start]

    def probed(self, target):
        recorder = self.recorder("-N", "--calls", "hot", "-p", target.pid)
        self.wait_until(lambda: "is called" in Path("log").read_text(), "the probes")
        self.assertTrue(self.has_breakpoints(target.pid))
        return recorder

    def test_the_guard_removes_probes_that_cost_too_much(self):
        target = self.waiting_target()
        recorder = self.probed(target)
        target.stdin.write(b".")
        self.wait_until(lambda: "have been removed" in Path("log").read_text(), "the guard")
        self.wait_until(lambda: not self.has_breakpoints(target.pid), "the breakpoints to go")
        self.assertIsNone(recorder.poll())
        self.assertEqual(target.wait(), 0)
        self.assertEqual(recorder.wait(), 0)
        self.assertRegex(Path("log").read_text(), r"they were hit [1-9][\d,]* times a second and took")
        self.assertNotIn("throttled", Path("log").read_text())
        self.assertIn("calls are missing", self.attempt(PTOP, "calls").stderr)

    def test_a_worker_beyond_the_limit_loses_the_breakpoints_that_it_has_inherited(self):
        target = self.waiting_target("crowd", stdout=subprocess.PIPE)
        self.probed(target)
        target.stdin.write(b".")
        last = int(target.stdout.readline())
        self.wait_until(lambda: not self.has_breakpoints(last), "the breakpoints to go")
        self.assertTrue(self.has_breakpoints(target.pid))
        target.stdin.close()
        self.assertEqual(target.wait(), 0)

    def test_probes_go_when_their_file_is_overwritten(self):
        self.timed()
        done = self.attempt(PTOP, "record", "-N", "--calls", "./timed:plain", "--", "sh", "-c",
                            "./timed plain; cat /bin/true >timed; sleep 1; ./timed")
        self.assertEqual(done.returncode, 0)
        self.assertIn("have been removed: its file is being overwritten", done.stderr)

    def test_nothing_is_left_behind_a_killed_ptop_and_no_other_process_is_touched(self):
        target, bystander = self.waiting_target(), self.spawn("./timed", "hot", stdin=subprocess.PIPE)
        recorder = self.probed(target)
        self.assertFalse(self.has_breakpoints(bystander.pid))
        self.finish(recorder, signal.SIGKILL, -signal.SIGKILL)
        self.wait_until(lambda: not self.has_breakpoints(target.pid), "the breakpoints to go")

    def test_what_cannot_be_timed_is_refused(self):
        target = self.waiting_target()
        self.refused(1, "no function 'inlined'", "record", "--calls", "inlined", "-p", target.pid)
        self.refused(1, "no function 'libc:hot'", "record", "--calls", "libc:hot", "-p", target.pid)
        self.refused(1, "longjmp", "record", "--calls", "longjmp", "-p", target.pid)
        self.refused(1, "IFUNC", "record", "--calls", "strlen", "-p", target.pid)
        target.stdin.write(b".")
        self.refused(1, "time a caller of it", "record", "--calls", "hot", "-p", target.pid)
        self.ptop("record", "-N", "--", "true")
        self.refused(1, "has no timed calls", "calls")
        self.refused(1, "has no timed calls", "report", "--slower-than", "1ms")

    @needs("tmux")
    def test_from_a_row_to_its_slowest_call_on_the_screen(self):
        target = self.spawn(self.timed(), "serve", 100000)
        terminal = Terminal(self, PTOP, "-N", *UNLIMITED, "-p", target.pid, size=(80, 24))
        terminal.wait("spin")
        terminal.press("/", "serve", "Enter")
        terminal.wait(r"%.* serve$")
        terminal.press("l")
        terminal.wait(r"Time its calls\?[^$]*serve is called")
        self.assertNotIn("PROBING", terminal.screen())
        terminal.press("Enter")
        terminal.wait(r"PROBING[^$]*p50[^$]*serve[^$]*50.0ms - 100ms[^$]*slowest")
        terminal.press("Space")
        terminal.wait("FROZEN")
        lines = terminal.screen().splitlines()
        first = next(number for number, line in enumerate(lines) if " serve" in line)
        terminal.press(*["Down"] * (next(number for number, line in enumerate(lines) if "slowest" in line) - first), "Enter")
        terminal.wait(r"timed \(tid \d+\), in calls over [^$]*(spin|nap)")
        terminal.press("Escape")
        terminal.wait("p50")
        terminal.press("Home", "Z", "x")
        terminal.wait(r"Total +Others")
        terminal.press("Escape", "Escape")
        terminal.wait("p50")
        terminal.press("l")
        terminal.wait_gone("PROBING")
        self.wait_until(lambda: not self.has_breakpoints(target.pid), "the breakpoints to go")
        terminal.press("S")
        terminal.wait("saved .* to perf.data")
        self.assertLess(self.seconds_sampled("-e", "calls"), self.seconds_sampled())

    def seconds_sampled(self, *options):
        amount, unit = re.search(r"samples of \S+ in ([\d.]+)(m?s)", self.ptop("report", *options)).groups()
        return float(amount) / (1000 if unit == "ms" else 1)


if __name__ == "__main__":
    main()
