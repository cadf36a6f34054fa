#!/usr/bin/env python3
"""Time off the CPU: by BPF, from /proc, and from perf's files."""
import os
import platform
import re
import shutil
import sqlite3
import unittest
from pathlib import Path

import forge
from harness import PTOP, TESTS, WITHOUT_BPF, Case, Terminal, main, needs, needs_library, needs_root

WAITS = ("-e", "offcpu-time")


def sleepers_of(process):
    return sum(") S " in stat.read_text() for stat in Path(f"/proc/{process.pid}").glob("task/*/stat"))


class Stall:
    prefix = ()

    def record(self, *arguments):
        self.call(*self.prefix, PTOP, "record", "-N", "--off-cpu", *arguments)

    def test_each_wait_has_its_function_its_length_and_its_kind(self):
        self.record("--", self.workload("waiter.c"), "stall", 1)
        rows = {row["sym"]: row for row in self.table("report", *WAITS, "-s", "sym,wait,state")
                if int(row["period"]) > 2e8}
        self.assertEqual({name: (row["wait"], row["state"]) for name, row in rows.items()},
                         {"update_cache": ("sleep", "sleeping"), "handle_request": ("lock", "sleeping"),
                          "read_order": ("pipe", "sleeping")})
        for name, row in rows.items():
            self.assertAlmostEqual(int(row["period"]) / 1e9, 1, delta=0.25, msg=name)

    def test_a_wait_that_began_before_and_never_ends_fills_the_time(self):
        target = self.spawn(self.workload("waiter.c"), "stall", 100)
        self.wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 3, "the threads")
        self.record("-p", target.pid, "--duration", 1.5)
        seconds = self.seconds("--wall", "--time", "0.5,1", key="comm")
        for comm in "holder", "client", "reader":
            self.assertAlmostEqual(seconds[comm], 0.5, delta=0.01, msg=comm)

    def test_a_wait_keeps_its_kind_after_a_stop(self):
        """The first recording finds the waits through /proc. In the second they end, which BPF reports."""
        target = self.spawn(self.workload("futexes.c"), "timed")
        self.wait_until(lambda: sleepers_of(target) == 4, "the threads to block")
        stop = f"kill -STOP {target.pid}; until grep -q 'T (stopped)' /proc/{target.pid}/status; do :; done; kill -CONT {target.pid}"
        self.call("sh", "-c", stop)
        self.wait_until(lambda: sleepers_of(target) == 4, "the threads to block again")
        for command in "sleep 0.5", f"sleep 0.5; {stop}":
            self.record("-p", target.pid, "--", "sh", "-c", command)
            kinds = {row["sym"]: row["wait"] for row in self.table("report", *WAITS, "-s", "sym,wait")
                     if int(row["period"]) > 2e8}
            self.assertEqual(kinds, {"in_sleep": "sleep", "in_poll": "poll", "in_semaphore": "lock", "main": "lock"})

    @unittest.skipUnless(platform.machine() == "x86_64", "it is about x86-64")
    def test_a_thread_that_is_found_blocked_has_its_true_callers_or_none(self):
        target = self.spawn(self.workload("frames.c", "-fstack-clash-protection"))
        self.wait_until(lambda: sleepers_of(target) == 4, "the threads to block")
        self.record("-p", target.pid, "--duration", 1)
        folded = self.ptop("export", "-q", *WAITS, "--format", "folded", "-o", "-")
        self.assertEqual({leaf: caller for caller, leaf in re.findall(r"([^;]+);(small|large|varying) ", folded)},
                         {"small": "serve", "large": "serve", "varying": "[broken stack]"})


@needs_root
@needs_library("libbpf")
class ByBpf(Stall, Case):
    def test_the_waker_is_named(self):
        """For all of a long wait, and in a window that is over before the wait is."""
        self.record("--", self.workload("waiter.c"), "stall", 2.5)
        for window in (), ("--time", "1.5,1.8"):
            seconds = self.seconds(*WAITS, *window, "-S", "handle_request", key="waker")
            self.assertGreater(seconds["holder"], 0.9 * sum(seconds.values()), seconds)

    def test_a_timer_is_not_the_thread_that_it_interrupts(self):
        """It takes many naps, as the kernel does not report every waking."""
        target = self.spawn(self.workload("waiter.c"), "crowd", 0)
        self.record("-p", target.pid, "--duration", 1.5)
        seconds = self.seconds(*WAITS, "-S", "take_nap", key="waker")
        self.assertGreater(seconds["[interrupt]"], 0.9 * sum(seconds.values()), seconds)

    @needs_library("sqlite")
    def test_an_export_has_the_waker_for_all_of_a_long_wait(self):
        self.record("--", self.workload("waiter.c"), "stall", 2)
        self.ptop("export", "-q", *WAITS, "-S", "handle_request", "--format", "sqlite", "-o", "out.db")
        with sqlite3.connect("out.db") as database:
            seconds = dict(database.execute("SELECT waker, sum(period) / 1e9 FROM samples "
                                            "JOIN contexts c ON c.id = context_id GROUP BY waker"))
        self.assertGreater(seconds["holder"], 0.9 * sum(seconds.values()), seconds)

    def test_wakers_do_not_depend_on_how_stacks_are_taken(self):
        for options in ("--call-graph", "fp", "--no-cmdlines"), ("--call-graph", "dwarf", "--native"):
            self.record(*options, "--", self.workload("waiter.c"), "stall", 0.5)
            seconds = self.seconds(*WAITS, "-c", "client", key="waker")
            self.assertGreater(seconds["holder"], 0.9 * sum(seconds.values()), options)

    def test_a_thread_that_waits_for_work_fires_no_trigger(self):
        for mode, saves in ("work", 0), ("mutex", 1):
            self.ptop("record", "-N", "--snapshot", "--trigger", "wait>0.3", "-o", mode + ".data", "--",
                      self.workload("futexes.c"), mode)
            self.assertEqual(len(list(Path().glob(mode + ".data*"))), saves, mode)

    def test_a_thread_that_is_seen_before_its_first_run_does_not_stay_runnable(self):
        self.record("--", "taskset", "-c", min(os.sched_getaffinity(0)), self.workload("waiter.c"), "queue", 50)
        seconds = self.seconds(*WAITS, "-S", "idle_worker", key="tid")
        self.assertEqual(sum(asleep > 1 for asleep in seconds.values()), 50, seconds)

    def test_time_on_the_run_queue_is_no_sleep(self):
        self.record("--", "taskset", "-c", min(os.sched_getaffinity(0)), self.workload(), "threads", 0.5)
        states = self.seconds("--wall", "-c", "left,right", key="state")
        self.assertGreater(states["runnable"], 0.4 * states["running"])
        self.assertLess(states["sleeping"], 0.1)

    @needs("perf")
    def test_perf_and_the_exports_have_the_same_time(self):
        self.record("--", self.workload("waiter.c"), "stall", 0.5)
        own = sum(self.seconds(*WAITS, "-c", "client").values())
        text = self.call("perf", "script", "-G", "-F", "comm,period,event")
        self.assertAlmostEqual(sum(map(int, re.findall(r"client +(\d+) +offcpu-time", text))) / 1e9, own, delta=0.001)
        folded = self.ptop("export", "-q", *WAITS, "-c", "client", "--format", "folded", "-o", "-")
        self.assertAlmostEqual(sum(map(int, re.findall(r" (\d+)$", folded, re.M))) / 1e9, own, delta=0.001)

    @needs("/usr/bin/python3")
    def test_a_python_lock_is_charged_to_the_function_that_takes_it(self):
        self.record("--", "/usr/bin/python3", TESTS / "e2e/workloads/shop.py", "hold_lock", 1)
        locked = {row["sym"] for row in self.table("report", *WAITS, "-s", "sym,wait")
                  if row["wait"] == "lock" and int(row["period"]) > 1.5e9}
        self.assertEqual(locked, {"hold_lock.<locals>.handle_request"})

    def test_a_long_stall_fires_the_trigger(self):
        self.ptop("record", "-N", "--trigger", "wait>0.5", "--",
                  "sh", "-c", f"sleep 0.3; {self.workload('waiter.c')} stall 2.5")
        self.assertGreater(self.seconds(*WAITS)["handle_request"], 0.5)

    @needs("tmux")
    def test_the_screen_offers_waits_and_hides_idle_threads(self):
        target = self.spawn(self.workload("waiter.c"), "crowd", 50)
        ptop = Terminal(self, PTOP, "-p", target.pid, "--window", 1, size=(80, 24))
        ptop.wait(r"\bw\b.*wait")
        ptop.press("w")
        ptop.wait("WAITING")
        ptop.wait("W shows 50 idle threads")
        ptop.wait(r"% .* sleep .*take_nap")
        self.assertNotIn("idle_worker", ptop.screen())
        ptop.press("X", "1")
        ptop.wait("exported")
        self.assertRegex(next(Path().glob("ptop-*.svg")).read_text(), r"s of waits \(idle threads left out\)")
        ptop.press("W")
        ptop.wait(r"9\d\.\d\d% +50\.0.*idle_worker")
        ptop.press("w")
        ptop.wait("WALL")


@needs_root
@needs("setpriv")
class FromProc(Stall, Case):
    prefix = WITHOUT_BPF

    def test_every_sleeper_counts_when_the_events_take_most_open_files(self):
        if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
            self.skipTest("perf_event_paranoid is not at its default")
        os.chown(".", 54321, 54321)
        user = "setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"
        target = self.spawn(*user, self.workload("waiter.c"), "crowd", 150)
        self.wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 151, "the threads")
        self.call("prlimit", f"--nofile={151 * 3 * os.cpu_count() + 110}", *user, shutil.copy(PTOP, "./ptop"),
                  "record", "-N", "--off-cpu", "-p", target.pid, "--duration", 2)
        self.assertEqual(len(self.seconds(*WAITS, key="tid")), 151)


@needs_root
@needs("tmux", "setpriv")
@needs_library("libbpf")
class Explanations(Case):
    def test_i_tells_how_each_feature_is_taken_although_there_is_no_row(self):
        target = self.spawn("sleep", 100)
        for prefix, options, expected in (((), ("--call-graph", "fp"), r"Command lines +By BPF"),
                                          (WITHOUT_BPF, (), r"Command lines +From /proc.*Not by BPF: \w")):
            ptop = Terminal(self, *prefix, PTOP, *options, "-p", target.pid)
            ptop.wait("Help")
            ptop.press("i")
            ptop.wait(expected)


class PerfsFiles(Case):
    def forged(self):
        recording = forge.Recording()
        recording.event("cpu-clock")
        recording.event("offcpu-time", config=10)
        recording.comm("server")
        recording.map(0x10000, "/missing/server")
        for _ in range(2000):
            recording.sample(0x10100, forge.IN_USER, 0x10100)
        return recording

    def test_totals_without_times_are_kept_whole_and_stretch_nothing(self):
        recording = self.forged()
        recording.sample(0x10200, forge.IN_USER, 0x10200, event=1, period=7 * 10**9, time=2**64 - 2**32)
        recording.save()
        self.assertAlmostEqual(sum(self.seconds(*WAITS).values()), 7)
        self.assertIn("of cpu-clock in 2s", self.ptop("report"))

    def test_without_waits_there_is_no_wall_time(self):
        self.refused(1, "record with --off-cpu", "report", "-i", TESTS / "fixtures/version1.data", "--wall")


@needs("tmux", "taskset")
class Hints(Case):
    def test_a_target_that_is_kept_from_a_cpu_is_not_called_blocked(self):
        one_cpu = "taskset", "-c", max(os.sched_getaffinity(0))
        program = self.workload()
        # The two share a session, since the scheduler may divide a CPU by sessions first.
        target = self.spawn(*one_cpu, "sh", "-c", f"{program} mix 100 & exec nice -n 19 {program} mix 100")
        ptop = Terminal(self, PTOP, "-d", 0.2, "-p", target.pid, "--no-descendants")
        self.assertEqual(ptop.wait("often kept from a CPU|mostly blocked")[0], "often kept from a CPU")

    def test_a_sleeping_target_is_called_blocked(self):
        ptop = Terminal(self, PTOP, "-d", 0.2, "-p", self.obedient().pid)
        self.assertEqual(ptop.wait("often kept from a CPU|mostly blocked")[0], "mostly blocked")


if __name__ == "__main__":
    main()
