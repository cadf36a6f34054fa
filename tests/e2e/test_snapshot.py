#!/usr/bin/env python3
"""The flight recorder: SIGUSR2, triggers, --keep, and the counters in its files."""
import os
import signal
import time
from pathlib import Path

import harness
from harness import PTOP, needs

# A trigger re-arms after its condition has been false for half a second, averaged over 0.3 s.
REARMING = 1.1


@needs("gcc")
class FlightRecorder(harness.Case):
    def said(self, text):
        return Path("log").read_text().count(text)

    def wait_for(self, text, count=1):
        self.wait_until(lambda: self.said(text) >= count, Path("log").read_text)

    def snapshot(self, recorder):
        count = self.said("saved ") + 1
        recorder.send_signal(signal.SIGUSR2)
        self.wait_for("saved ", count)

    def files(self):
        return sorted(file.name for file in Path().glob("perf.data*"))


class Signals(FlightRecorder):
    @needs("perf")
    def test_saves_the_past_on_demand_and_goes_on(self):
        target = self.obedient()
        recorder = self.recorder("--snapshot", "-N", "-e", "cpu-clock", "-p", target.pid)
        self.order(target, "h")
        self.assertEqual(self.files(), [])
        self.snapshot(recorder)
        first = self.seconds()
        self.assertAlmostEqual(first["heavy"], 0.15, delta=0.06)
        self.order(target, "m")
        self.snapshot(recorder)
        self.assertEqual(self.seconds()["heavy"], first["heavy"])
        self.assertAlmostEqual(self.perf_shares()["medium"], 50, delta=15)
        self.finish(recorder)
        self.assertEqual(len(self.files()), 2)
        self.assertEqual(self.seconds("-i", self.files()[1]), first)

    def test_overlapping_saves_merge_with_each_sample_once(self):
        target = self.obedient()
        recorder = self.recorder("--snapshot", "-p", target.pid)
        self.order(target, "h")
        self.snapshot(recorder)
        self.order(target, "m")
        self.snapshot(recorder)
        second, first = self.files()
        whole = self.seconds("-i", second)
        self.assertGreater(whole["medium"], 0)
        self.assertGreater(self.seconds("-i", first)["heavy"], 0)
        self.assertEqual(self.seconds("-i", first, "-i", second), whole)
        self.assertEqual(self.seconds("-i", second, "-i", first), whole)
        self.assertIn("count once", self.attempt(PTOP, "report", "-i", first, "-i", second).stderr)

    def test_a_burst_is_answered_up_to_its_last_signal(self):
        target = self.obedient(0.02)
        recorder = self.recorder("--snapshot", "-N", "-p", target.pid)
        for letter in "hhhhhm":
            self.order(target, letter)
            recorder.send_signal(signal.SIGUSR2)
        self.finish(recorder)
        self.assertIn("medium", self.shares())
        self.assertEqual(len(self.files()), self.said("saved "))
        self.assertGreater(len(self.files()), 1)
        for file in self.files():
            self.assertEqual(self.attempt(PTOP, "report", "-i", file).stderr, "")

    def test_signal_just_before_the_end_is_answered(self):
        target = self.obedient(0.02)
        recorder = self.recorder("--snapshot", "-N", "-p", target.pid)
        self.order(target, "h")
        for number in signal.SIGSTOP, signal.SIGUSR2, signal.SIGINT, signal.SIGCONT:
            recorder.send_signal(number)
        self.finish(recorder, None)
        self.assertEqual(self.files(), ["perf.data"])

    @needs("perf")
    def test_tasks_older_than_the_history_keep_their_names(self):
        target = self.obedient(0.1)
        recorder = self.recorder("--snapshot", "-N", "--history", "256K", "-F", 10000, "--keep", 1,
                                 "-e", "cpu-clock", "-p", target.pid)
        self.order(target, "h")

        def forgot_the_start():
            self.order(target, "mmm")
            self.snapshot(recorder)
            return "heavy" not in self.shares()
        self.wait_until(forgot_the_start, "eviction")
        self.finish(recorder)
        self.assertIn(("burn", "medium"), {sample[:2] for sample in self.perf_samples()})

    def test_keep_removes_only_this_runs_files(self):
        strangers = {"perf.data": "one", "perf.data.20200101-000000": "two"}
        for name, text in strangers.items():
            Path(name).write_text(text)
        recorder = self.recorder("--snapshot", "-N", "--keep", 2, "-p", self.obedient().pid)
        for _ in range(4):
            self.snapshot(recorder)
        self.finish(recorder)
        starts = sorted(Path(file).read_bytes()[:8] for file in self.files())
        self.assertEqual(starts, [b"PERFILE2", b"PERFILE2", b"one", b"two"])

    def test_failed_save_loses_no_history(self):
        os.mkdir("out")
        target = self.obedient(0.05)
        recorder = self.recorder("--snapshot", "-N", "-o", "out/data", "-p", target.pid)
        self.order(target, "h")
        os.rmdir("out")
        recorder.send_signal(signal.SIGUSR2)
        self.wait_for("not saved: cannot write out/data")
        os.mkdir("out")
        self.snapshot(recorder)
        self.finish(recorder, status=1)
        self.assertIn("heavy", self.shares("-i", "out/data"))

    def test_plain_tables_answer_the_signal_too(self):
        target = self.spawn(self.workload(), "recurse", 60)
        with open("log", "w") as log:
            ptop = self.spawn(PTOP, "--stdio", "-N", "-d", 0.2, "-p", target.pid, stdout=log, stderr=log)
        self.wait_for("heavy")
        self.snapshot(ptop)
        self.finish(ptop)
        self.assertGreater(self.shares()["heavy"], 80)


class Triggers(FlightRecorder):
    def test_a_run_that_saves_nothing_says_so(self):
        self.refused(0, "nothing was saved", "record", "--trigger", "cpu>50", "--", "sleep", 0.1)
        self.assertFalse(os.path.exists("perf.data"))

    def work_until(self, target, letter, text, count):
        self.wait_until(lambda: self.order(target, letter) or self.said(text) >= count, Path("log").read_text)

    def test_fires_once_for_each_spike(self):
        target = self.obedient(0.05)
        recorder = self.recorder("--trigger", "cpu>2", "-N", "-p", target.pid)
        self.work_until(target, "h", "fired", 1)
        self.work_until(target, "m", "saved ", 1)
        self.assertEqual(self.said("fired"), 1)
        self.assertLessEqual({"heavy", "medium"}, set(self.shares()))
        time.sleep(REARMING)
        self.work_until(target, "c", "fired", 2)
        self.finish(recorder)
        self.assertEqual(len(self.files()), 2)
        self.assertIn("brief", self.shares())

    def test_waits_for_the_condition_to_be_sustained(self):
        target = self.obedient(0.02)
        recorder = self.recorder("--trigger", "cpu>2:1", "-N", "-p", target.pid)
        self.order(target, "h")
        time.sleep(REARMING)
        self.assertEqual(self.said("fired"), 0)
        self.work_until(target, "m", "fired", 1)
        self.finish(recorder)
        self.assertEqual(self.files(), ["perf.data"])


class Counters(FlightRecorder):
    def total(self, name, *options):
        rows = self.table("counters", *options)
        self.assertEqual(list(rows[0]), ["event_name", "cpu", "value", "enabled", "running"])
        return sum(int(row["value"]) for row in rows if row["event_name"].split(":")[0] == name)

    def test_defaults_count_the_command(self):
        self.ptop("record", "-N", "--", self.workload(), "recurse", 0.2)
        self.assert_cpu_time(self.total("task-clock") / 1e9, 0.2, delta=0.1)
        self.assertGreater(self.total("page-faults"), 10)
        self.assertRegex(self.ptop("counters"), r"cpu-migrations\S* +all")

    @needs("perf")
    def test_named_counters_are_records_that_perf_accepts(self):
        target = self.obedient()
        recorder = self.recorder("--snapshot", "-N", "--counters", "task-clock,minor-faults", "-p", target.pid)
        self.order(target, "hc")
        self.snapshot(recorder)
        self.finish(recorder)
        self.assert_cpu_time(self.total("task-clock") / 1e9, 0.3, delta=0.12)
        self.assertGreater(self.total("minor-faults"), 0)
        self.assertIn("PERF_RECORD_READ", self.call("perf", "report", "-D"))
        self.assertAlmostEqual(self.perf_shares()["heavy"], self.shares()["heavy"], delta=0.001)


if __name__ == "__main__":
    harness.main()
