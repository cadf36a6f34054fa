#!/usr/bin/env python3
"""ptop record on the real kernel, with stock perf as the judge of its files."""
import collections
import json
import os
import re
import resource
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import harness
from harness import PTOP, WITHOUT_BPF, needs, needs_root

UNUSED_UID = 54321


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


@needs("gcc")
class Recording(harness.Case):
    def assert_once(self, seconds, true=0.15):
        """Neither missed nor counted twice."""
        self.assertTrue(0.6 * true < seconds < 1.6 * true, f"{seconds} s, not {true} s")

    def record_orders(self, target, letters, *options):
        recorder = self.recorder("-N", "-e", "cpu-clock", *options)
        self.order(target, letters)
        self.finish(recorder)


class Targets(Recording):
    def test_process_with_threads_and_children_born_later(self):
        target = self.obedient()
        self.record_orders(target, "htc", "-p", f"{target.pid},{target.pid}")
        seconds = self.seconds()
        for symbol in "heavy", "light", "brief":
            self.assert_once(seconds[symbol])
        self.assert_once(self.seconds(key="comm")["late"])

    def test_thread_alone(self):
        target = self.obedient()
        self.record_orders(target, "ht", "-t", target.pid)
        self.assert_once(self.seconds()["heavy"])
        self.assertEqual(set(self.seconds(key="tid")), {str(target.pid)})

    @needs_root
    @needs("setpriv")
    def test_user(self):
        os.chmod(".", 0o755)
        target = self.obedient(prefix=as_user(UNUSED_UID))
        self.record_orders(target, "h", "-u", UNUSED_UID)
        self.assert_once(self.seconds()["heavy"])
        self.assertEqual(set(self.seconds(key="pid")), {str(target.pid)})

    @needs_root
    @needs("taskset")
    def test_cpu_with_a_command_as_timer(self):
        cpu = max(os.sched_getaffinity(0))
        target = self.obedient(prefix=["taskset", "-c", cpu])
        recorder = self.recorder("-N", *harness.DISCREET, "-e", "cpu-clock", "-C", cpu, "--", "sleep", 600)
        self.order(target, "h")
        self.finish(recorder, signal.SIGTERM, 128 + signal.SIGTERM)
        self.assert_once(self.seconds("-p", target.pid)["heavy"])
        self.assertEqual(set(self.seconds(key="cpu")), {str(cpu)})
        self.assertNotIn("0", self.seconds(key="pid"))

    @needs_root
    def test_cgroup(self):
        group = self.cgroup()
        target = self.obedient()
        (group / "cgroup.procs").write_text(str(target.pid))
        self.record_orders(target, "h", "-G", group.name)
        self.assert_once(self.seconds()["heavy"])
        (path,) = self.seconds(key="cgroup")
        self.assertTrue(path.endswith(f"/{group.name}"), path)

    def test_ends_with_its_target_and_not_as_the_timer_did(self):
        target = self.obedient()
        recorder = self.recorder("-N", "-p", target.pid, "--", "sleep", 600)
        self.order(target, "h")
        target.stdin.close()
        self.finish(recorder, None)
        self.assertGreater(self.shares()["heavy"], 80)

    def test_targets_that_do_not_exist(self):
        self.refused(1, "no process 2147483647", "record", "-p", 2147483647)
        self.refused(1, "no thread 2147483647", "record", "-t", 2147483647)
        self.refused(2, "no user 'no one'", "record", "-u", "no one")
        self.refused(2, "no CPU 1000", "record", "-C", 1000)
        self.refused(1, "cgroup no/such", "record", "-G", "no/such")
        self.assertEqual(os.listdir(), [])


@needs_root
@needs("setpriv")
class OrdinaryUser(Recording):
    def setUp(self):
        super().setUp()
        if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
            self.skipTest("perf_event_paranoid is not at its default")
        os.chown(".", UNUSED_UID, UNUSED_UID)
        self.user = [*as_user(UNUSED_UID), shutil.copy(PTOP, "./ptop")]

    def test_command_with_no_locked_memory(self):
        done = self.attempt(*self.user, "record", "--", self.workload(), "mix", 0.3,
                            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0)))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stderr.count("perf_event_paranoid"), 1, done.stderr)
        self.assert_mix(self.shares().get)

    def test_plain_ptop_watches_own_processes(self):
        self.spawn(*as_user(UNUSED_UID), self.workload(), "recurse", 60)
        with open("out", "w") as out:
            ptop = self.spawn(*self.user, "--stdio", "-d", 0.2, stdout=out, stderr=out)
        self.wait_until(lambda: "heavy" in Path("out").read_text(), Path("out").read_text)
        ptop.terminate()
        self.assertEqual(ptop.wait(), 0)
        self.assertRegex(Path("out").read_text(), "ptop: .*own processes.*perf_event_paranoid")

    def test_refusals_name_the_remedy(self):
        for options in ["-a"], ["-p", os.getpid()], ["-e", "cpu-clock:k", "--", "true"]:
            done = self.attempt(*self.user, "record", *options)
            self.assertEqual(done.returncode, 1, done.stderr)
            self.assertRegex(done.stderr, "root|sudo|CAP_PERFMON")


class Events(Recording):
    @needs_root
    @needs("perf")
    def test_several_events_with_modifiers(self):
        events = ["cpu-clock:u", "cpu-clock:k", "page-faults"]
        self.ptop("record", "-N", "-e", ",".join(events), "-F", 4000, "--", self.workload(), "children", 6)
        self.assertEqual(self.call("perf", "evlist").split(), events)
        rows = self.table("report", "--sort", "dso")
        objects, counts = collections.defaultdict(set), collections.Counter()
        for row in rows:
            objects[row["event_name"]].add(row["dso"])
            counts[row["event_name"] + ":"] += int(row["samples"])
        self.assertNotIn("[kernel.kallsyms]", objects["cpu-clock:u"])
        self.assertIn("[kernel.kallsyms]", objects["cpu-clock:k"])
        self.assertNotIn("burn", objects["cpu-clock:k"])
        self.assertEqual(counts, collections.Counter(self.call("perf", "script", "-F", "event").split()))

    def test_fixed_period(self):
        self.ptop("record", "-N", "-e", "page-faults:u", "-c", 3, "--", self.workload(), "children", 2)
        (row,) = self.table("report", "--sort", "comm")
        self.assertEqual(int(row["period"]), 3 * int(row["samples"]))

    def test_listed_software_events_can_be_sampled(self):
        names = re.findall(r"^ +(\S+) +software", self.ptop("list"), re.M)
        self.assertIn("cpu-clock", names)
        self.ptop("record", "-N", "-e", ",".join(names), "--", "true")


class Endings(Recording):
    def test_exit_status_is_the_commands(self):
        self.refused(7, "saved", "record", "-N", "--", "sh", "-c", "exit 7")
        self.refused(128 + signal.SIGKILL, "saved", "record", "-N", "--", "sh", "-c", "kill -9 $$")
        self.refused(127, "command not found", "record", "-o", "none", "--", "no-such-program")
        self.refused(126, "cannot run /", "record", "-o", "none", "--", "/")
        self.assertEqual(list(Path().glob("none*")), [])

    def test_command_keeps_its_streams(self):
        self.assertEqual(self.ptop("record", "-N", "--", "cat", stdin=None, input="hello"), "hello")

    def test_duration_cuts_a_command_short(self):
        self.ptop("record", "-N", "--duration", 0.3, "--", self.workload(), "recurse", 600)
        self.assertGreater(self.shares()["heavy"], 50)

    @needs("tmux")
    def test_ctrl_c_reaches_the_command_once(self):
        script = "trap 'echo caught; n=1' INT; echo ready; until [ $n ]; do :; done; sleep 0.4; exit 5"
        terminal = harness.Terminal(self, PTOP, "record", "-N", "--", "sh", "-c", script, prefix="trap : INT;")
        terminal.wait("ready")
        terminal.press("C-c")
        terminal.wait("exit status 5")
        self.assertEqual(terminal.screen().count("caught"), 1)

    def test_signals_leave_a_whole_file(self):
        target = self.obedient(0.05)
        for number in signal.SIGTERM, signal.SIGHUP:
            recorder = self.recorder("-N", "-p", target.pid, "-o", number.name)
            self.order(target, "h")
            self.finish(recorder, number)
            done = self.attempt(PTOP, "report", "-i", number.name)
            self.assertIn("heavy", done.stdout)
            self.assertEqual(done.stderr, "")

    def test_killed_recorder_leaves_a_readable_file(self):
        target = self.spawn(self.workload(), "recurse", 60)
        recorder = self.recorder("-p", target.pid)
        self.wait_until(lambda: os.path.getsize("perf.data.partial") > 20000, "samples")
        self.finish(recorder, signal.SIGKILL, -signal.SIGKILL)
        self.assertFalse(os.path.exists("perf.data"))
        self.assertGreater(self.shares("-i", "perf.data.partial")["heavy"], 80)


class Outputs(Recording):
    def test_earlier_files_are_renamed(self):
        Path("perf.data").write_text("precious")
        for _ in range(3):
            self.ptop("record", "-N", "--", "true")
        older = sorted(Path().glob("perf.data.*"))
        self.assertEqual(len(older), 3)
        for file in older:
            self.assertRegex(file.name, r"^perf\.data\.\d{8}-\d{6}(-\d+)?$")
        self.assertIn(b"precious", [file.read_bytes() for file in older])
        self.assertEqual(stat.S_IMODE(os.stat("perf.data").st_mode), 0o600)

    @needs_root
    @needs("perf", "setpriv", "/usr/bin/python3")
    def test_every_sink_takes_an_event_that_starts_late(self):
        """Without BPF, Python's stacks are an event of their own, which begins with the first interpreter."""
        command = ("--counters", "page-faults", "--", "sh", "-c",
                   f"sleep 0.3; /usr/bin/python3 {harness.TESTS}/e2e/workloads/shop.py mix 0.5 >/dev/null")
        self.call(*WITHOUT_BPF, PTOP, "record", "-N", "--archive", "days", "-o", "perf.data", *command)
        with open("pipe.data", "wb") as pipe:
            subprocess.run([*WITHOUT_BPF, PTOP, "record", "-qN", "-o", "-", *command], stdout=pipe, check=True)
        self.assertEqual(self.seconds("-i", "days", "-e", "python-stacks"), self.seconds("-e", "python-stacks"))
        for file in "perf.data", "pipe.data":
            rows = self.table("report", "-i", file, "-e", "python-stacks", "-s", "sym")
            self.assertIn("spin", [row["sym"] for row in rows])
            self.assertEqual(self.call("perf", "script", "-i", file, "-F", "event", "-G").count("python-stacks"),
                             sum(int(row["samples"]) for row in rows))

    @needs("perf")
    def test_standard_output_is_a_pipe_for_perf_and_ptop(self):
        data = self.call(PTOP, "record", "-o", "-", "--", "sh", "-c",
                         f"echo noise; exec {self.workload()} mix 0.3", text=False, errors=None)
        piped = {"stdin": None, "input": data, "text": False, "errors": None}
        rows = json.loads(self.ptop("report", "-i", "-", "-s", "sym", "--format", "json", **piped))["rows"]
        self.assert_mix({row["sym"]: row["self"] for row in rows}.get)
        symbols = self.call("perf", "script", "-i", "-", "-G", "-F", "ip,sym", **piped)
        self.assertEqual(symbols.count(b" heavy"), rows[0]["samples"])
        self.assertEqual(list(Path().glob("perf.data*")), [])

    def test_devices_and_fifos_are_written_to(self):
        self.ptop("record", "-N", "-o", "/dev/null", "--", "true")
        self.assertTrue(stat.S_ISCHR(os.stat("/dev/null").st_mode))
        self.refused(1, "No space left", "record", "-o", "/dev/full", "--", "true")
        os.mkfifo("fifo")
        self.spawn(PTOP, "record", "-N", "-o", "fifo", "--", self.workload(), "recurse", 0.1)
        self.assertGreater(self.shares("-i", "fifo")["heavy"], 70)
        self.assertEqual([file.name for file in Path().glob("fifo*") if file.is_fifo()], ["fifo"])

    def test_waiting_for_a_fifos_reader_can_be_interrupted(self):
        os.mkfifo("fifo")
        recorder = self.spawn(PTOP, "record", "-o", "fifo", "--", "true")
        with self.assertRaises(subprocess.TimeoutExpired):
            recorder.wait(0.3)
        recorder.terminate()
        self.assertEqual(recorder.wait(harness.PATIENCE), -signal.SIGTERM)

    def test_unwritable_output_is_refused_before_the_command_runs(self):
        self.refused(1, "no/such: No such file", "record", "-o", "no/such", "--", "touch", "ran")
        self.assertEqual(os.listdir(), [])

    def test_failed_write_keeps_the_earlier_file(self):
        Path("perf.data").write_text("precious")
        done = self.attempt(PTOP, "record", "-F", 4000, "--", self.workload(), "recurse", 60,
                            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100000, 100000)))
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("File too large", done.stderr)
        self.assertEqual(Path("perf.data").read_text(), "precious")
        self.assertGreater(self.shares("-i", "perf.data.partial")["heavy"], 80)


@needs("perf")
class StockPerf(Recording):
    def test_reads_a_saved_file(self):
        burn = self.workload()
        self.ptop("record", "-F", 3000, "--", burn, "mix", 0.4)
        ours, theirs = self.shares(), self.perf_shares()
        self.assert_mix(theirs.get)
        for symbol in "heavy", "medium", "light":
            self.assertAlmostEqual(ours[symbol], theirs[symbol], delta=0.001)
        report = self.call("perf", "report", "--stdio", "--no-children", "-g", "none")
        [heavy] = re.findall(r"([\d.]+)% +burn +burn +\[\.\] heavy", report)
        self.assertAlmostEqual(ours["heavy"], float(heavy), delta=0.01)
        ids = self.ptop("buildid-list")
        self.assertIn(burn, ids)
        self.assertEqual(sorted(ids.splitlines()), sorted(self.call("perf", "buildid-list").splitlines()))
        header = self.call("perf", "report", "--header-only")
        for line in f"hostname : {os.uname().nodename}", f"os release : {os.uname().release}", "event : name =":
            self.assertIn(line, header)
        os.remove(burn)
        self.assert_mix(self.perf_shares().get)  # from the cache

    @needs_root
    def test_names_kernel_functions(self):
        self.ptop("record", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=600")
        top = self.table("report", "--sort", "dso,sym")[0]
        self.assertEqual(top["dso"], "[kernel.kallsyms]")
        self.assertEqual(self.perf_shares().most_common(1)[0][0].split(".")[0], top["sym"].split(".")[0])

    def test_samples_keep_the_comm_of_their_moment(self):
        burn = self.workload()
        spin = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"
        self.ptop("record", "-N", "-F", 3000, "--", "sh", "-c",
                  f"({spin}; exec {burn} names 0.2 first 'sec ond'); {burn} threads 0.1")
        rows = self.table("report", "--sort", "comm,sym")
        for symbol, comm in {"under_first_name": "first", "under_second_name": "sec ond",
                             "heavy": "left", "light": "right"}.items():
            self.assertEqual([row["comm"] for row in rows if row["sym"] == symbol], [comm])
        ours = {row["comm"]: int(row["samples"]) for row in self.table("report", "--sort", "comm")}
        self.assertIn("sh", ours)
        self.assertEqual(ours, collections.Counter(comm for comm, _, _ in self.perf_samples()))


if __name__ == "__main__":
    harness.main()
