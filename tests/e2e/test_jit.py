"""Generated code is named by perf maps and jitdumps, as they were when it ran."""
import glob
import os
import shutil
import signal
import subprocess
from pathlib import Path

import harness
import puppetry
from harness import PTOP, TESTS, Terminal, needs
from puppetry import LINGER, QUICK

POLL = object()
SCRIPT = """
function churn() { let value = 1; for (let i = 0; i < 1e5; i++) value = value * 31 + i | 0; return value; }
require("fs").writeFileSync("ready", String(process.pid));
for (const start = process.cpuUsage(); process.cpuUsage(start).user < 250000;) churn();
"""


class Case(puppetry.Case):
    def map_of(self, pid):
        path = Path(f"/tmp/perf-{pid}.map")
        self.addCleanup(path.unlink, missing_ok=True)
        return path

    def assert_same_without(self, *files):
        """A saved file needs neither the maps nor the process."""
        rows = self.table("report", "--children")
        for file in files:
            os.remove(file)
        self.assertEqual(self.table("report", "--children"), rows)

    def jit_names(self, **where):
        rows = self.table("report", "--sort", ",".join(["dso", "sym", *where]))
        return {row["sym"] for row in rows if row["dso"].startswith("[JIT]")
                and all(row[column] == value for column, value in where.items())}

    def play(self, *steps):
        """Records a puppet. Each POLL among its steps lasts until ptop has polled twice."""
        words = []
        for number, step in enumerate(steps):
            words += ["say", f"at-{number}", "busy", f"on-{number}"] if step is POLL else [step]
        recorder = self.start(self.puppet(), "say", "ready", "await", "go", *words)
        path = self.map_of(self.heard("ready"))
        path.unlink(missing_ok=True)
        Path("go").touch()
        for number in [number for number, step in enumerate(steps) if step is POLL]:
            self.heard(f"at-{number}")
            self.await_polls(2)
            Path(f"on-{number}").touch()
        self.finish(recorder)
        return path


class PerfMaps(Case):
    def test_a_map_from_before_an_exec_names_nothing_after_it(self):
        again = self.puppet(name="again")
        path = self.play("map", "0=stale", "sleep", 0.2, "exec", again, "jit", 0)
        self.assertIn("stale", path.read_text())
        self.assertEqual(self.jit_names(), {"[unknown: perf map not trusted]"})

    def test_growing_map_in_each_spelling(self):
        path = self.play("map", "0=first", "jit", 0, POLL, "map", "1=with a space", "jit", 1, POLL,
                         "map", "2=third", "jit", 2)
        self.assertEqual(self.jit_names(), {"first", "with a space", "third"})
        self.assert_same_without(path)

    def test_late_map_names_earlier_samples(self):
        self.play("jit", 0, "jit", 1, POLL, "map", "0=late")
        self.assertEqual(self.jit_names(), {"late", "[unknown: not in perf map]"})

    def test_reused_address_keeps_older_names(self):
        path = self.play("map", "0=old", "rename", "before", "jit", 0, POLL, "map", "0=new", POLL,
                         "rename", "after", "jit", 0)
        self.assertEqual(self.jit_names(comm="before"), {"old"})
        self.assertEqual(self.jit_names(comm="after"), {"new"})
        self.assert_same_without(path)

    def test_reuse_within_a_poll_is_marked(self):
        recorder = self.unseen(self.puppet(), "map", "0=old", "jit", 0, "map", "0=new", "jit", 0, "say", "done")
        self.map_of(self.heard("done"))
        self.finish(recorder)
        self.assertEqual(self.jit_names(), {"new (?)"})

    def test_forked_child_has_its_parents_names(self):
        self.play("map", "0=inherited", "fork", "-", "rename", "child", "jit", 0)
        self.assertEqual(self.jit_names(comm="child"), {"inherited"})

    @needs("unshare", "mount")
    def test_container_has_its_own_pid_and_tmp(self):
        self.need_namespaces()
        self.puppet()
        recorder = self.start("unshare", "-mpf", "sh", "-ec", 'mount -t tmpfs none /tmp; exec "$@"', "sh",
                              "./puppet", "map", "0=inside", "jit", 0, *LINGER, "map", "1=at exit", "jit", 1)
        self.let_go(recorder, "//anon")
        self.assertEqual(self.heard("done"), 1)
        self.assertEqual(self.jit_names(), {"inside", "at exit"})

    def test_hint_without_a_map(self):
        self.play("jit", 0)
        self.assertEqual(self.jit_names(), {"[unknown: no perf map]"})
        said = self.attempt(PTOP, "report").stderr
        self.assertIn("--perf-basic-prof", said)
        self.assertIn("Compiler.perfmap", said)


class Jitdump(Case):
    def test_timestamps_tell_reused_addresses_apart(self):
        self.record(self.puppet(), "dump", "0=old", "rename", "before", "jit", 0,
                    "dump", "0=new", "rename", "after", "jit", 0)
        self.assertEqual(self.jit_names(comm="before"), {"old"})
        self.assertEqual(self.jit_names(comm="after"), {"new"})
        self.assert_same_without(*glob.glob("jit-*.dump"))

    @needs("perf")
    def test_recording_of_perf(self):
        self.call("perf", "record", *QUICK, "-o", "perf.data", "-k", "mono", "-N", "--no-bpf-event", "--", self.puppet(),
                  "dump", "0=old", "jit", 0, "dump", "0=new", "jit", 0)
        self.assertEqual(self.jit_names(), {"old", "new"})


class UnreadRuntimes(Case):
    """With --native, ptop reads neither Node nor Java, just as it does not read an unknown version."""

    def record_native(self, *command):
        self.ptop("record", *QUICK, "--no-buildid-cache", "--native", "--", *command)

    @needs("node")
    def test_node_perf_map(self):
        self.record_native("node", "--perf-basic-prof", "--no-turbo-inlining", "-e", SCRIPT)
        path = self.map_of(self.heard("ready"))
        self.assertIn("churn", self.samples().most_common(1)[0][0])
        self.assert_same_without(path)

    @needs("node")
    def test_a_launched_node_gets_its_flag_and_leaves_no_log(self):
        Path("script").write_text("#!/usr/bin/env node\n" + SCRIPT)
        Path("script").chmod(0o755)
        for command in ("node", "-e", SCRIPT), ("./script",):
            self.record_native(*command)
            self.map_of(self.heard("ready"))
            self.assertRegex(self.samples().most_common(1)[0][0], r"^(JS|LazyCompile):")
            self.assertEqual(glob.glob("*v8.log"), [])

    def java(self, *flags):
        self.call("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", TESTS / "e2e/workloads/Spin.java")
        java = self.spawn("java", "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-XX:+PerfDisableSharedMem", *flags,
                          "Spin")
        self.map_of(java.pid)
        self.addCleanup(Path(f"/tmp/.java_pid{java.pid}").unlink, missing_ok=True)
        self.wait_until(lambda: os.path.exists("warm"), "java to warm up")
        return java

    def record_java(self, java):
        done = self.attempt(PTOP, "record", "-N", "--native", "--attach-jvm", "-p", java.pid, "--duration", 1.5)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIsNone(java.poll())
        return done.stderr

    @needs("java", "javac")
    def test_java_is_asked_for_its_names(self):
        self.assertNotIn("broken", self.record_java(self.java("-XX:+PreserveFramePointer")))
        totals = self.shares("--children", column="total")
        self.assertGreater(totals["void Spin.churn()"], 90)
        self.assertGreater(totals["JavaMain"], 90)

    @needs("java", "javac")
    def test_java_without_frame_pointers_is_marked_and_told_its_flag(self):
        self.assertIn("-XX:+PreserveFramePointer", self.record_java(self.java()))
        self.assertRegex(self.ptop("export", "--format", "folded", "-o", "-"), r"broken stack\];void Spin.churn\(\) \d{3}")
        self.assertIn("-XX:+PreserveFramePointer", self.attempt(PTOP, "report", "--children").stderr)

    @needs("java")
    def test_a_program_that_embeds_a_jvm_gets_no_signal(self):
        library = Path(shutil.which("java")).resolve().parents[1] / "lib/server/libjvm.so"
        program = self.spawn(self.workload("embedder.c", "-ldl"), library, stdout=subprocess.PIPE)
        self.assertEqual(program.stdout.readline(), b"ready\n")
        self.assertIn("it embeds its JVM", self.record_java(program))

    @needs("java", "javac")
    def test_a_java_that_would_die_of_the_signal_gets_none(self):
        java = self.java("-Xrs", "-XX:+DisableAttachMechanism")
        screen = Terminal(self, PTOP, "--native", "-d", 0.2, "-p", java.pid)
        screen.wait("no perf map")
        screen.press("J")
        screen.wait("cannot get the names of Java process")
        self.assertIsNone(java.poll())

    @needs("java", "javac", "tmux")
    def test_the_key_asks_java(self):
        screen = Terminal(self, PTOP, "--native", "-d", 0.2, "-p", self.java().pid)
        screen.wait("no perf map")
        screen.press("J")
        screen.wait(r"Spin\.churn")

    @needs("node")
    def test_node_jitdump(self):
        self.record_native("node", "--perf-prof", "--no-turbo-inlining", "-e", SCRIPT)
        self.assertIn("churn", self.samples().most_common(1)[0][0])
        self.assert_same_without(*glob.glob("jit-*.dump"))

    @needs("java", "javac", "jcmd")
    def test_java_map_written_after_the_samples(self):
        self.call("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", TESTS / "e2e/workloads/Spin.java")
        java = self.spawn("java", "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-XX:+PerfDisableSharedMem",
                          "-XX:+StartAttachListener", "Spin")
        path = self.map_of(java.pid)
        self.addCleanup(Path(f"/tmp/.java_pid{java.pid}").unlink, missing_ok=True)
        self.wait_until(lambda: os.path.exists("warm"), "java to warm up")
        recorder = self.spawn(PTOP, "record", *QUICK, "--native", "--no-buildid-cache", "-p", java.pid, stderr=subprocess.PIPE)
        self.saved_so_far("//anon")
        if self.attempt("jcmd", java.pid, "Compiler.perfmap").returncode:
            self.skipTest("this java cannot write a perf map")
        recorder.send_signal(signal.SIGINT)
        self.finish(recorder)
        self.assertRegex(self.assert_hot(".*Spin.churn.*"), r"\(\)$")
        self.assertNotIn("[unknown: no perf map]", self.samples())
        self.assert_same_without(path)


if __name__ == "__main__":
    harness.main()
