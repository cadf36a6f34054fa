#!/usr/bin/env python3
"""A file system that stops answering holds up nothing but the names that are on it."""
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path

import harness
from harness import PATIENCE, PTOP, TESTS, Terminal, needs, needs_root

NO_ANSWER = "[unknown: file does not answer]"
CLONE_NEWNS, MS_REC, MS_PRIVATE, MNT_DETACH = 0x20000, 0x4000, 0x40000, 2
libc = ctypes.CDLL(None)


@needs_root
@needs("gcc", "tmux")
@unittest.skipUnless(os.access("/dev/fuse", os.W_OK), "there is no /dev/fuse")
class Stalls(harness.Case):
    """The folder `files` is shown at `mount`, in a mount namespace of the test's own."""

    def setUp(self):
        super().setUp()
        if libc.unshare(CLONE_NEWNS) or libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None):
            self.skipTest("no mount namespace can be made")
        # What a helper holds when it is left behind looks like a leak.
        self.env["ASAN_OPTIONS"] += ":detect_leaks=0"
        os.makedirs("files/tmp")
        os.mkdir("mount")
        self.addCleanup(libc.umount2, os.path.abspath("mount").encode(), MNT_DETACH)
        self.server = self.spawn(sys.executable, "-B", TESTS / "e2e/stalling_fs.py", os.path.abspath("files"),
                                 "mount", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.assertEqual(self.server.stdout.readline(), b"mounted\n")

    def doCleanups(self):
        """The server goes first, which frees whatever waits for it."""
        if hasattr(self, "server"):
            self.server.kill()
        return super().doCleanups()

    def tell(self, command):
        self.server.stdin.write(command + b"\n")
        self.assertEqual(self.server.stdout.readline(), command + b"\n")

    def hold(self):
        """From now on a request is read and never answered, so not even SIGKILL ends the wait for it."""
        self.tell(b"hold")

    def stop_server(self):
        self.server.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.server.pid, os.WSTOPPED)

    def burner(self, path):
        """A `burn obey` that has been through its code, and so needs no more pages of its file."""
        target = self.spawn(os.path.abspath(path), "obey", 0.1, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                            bufsize=0)
        self.order(target, "hm")
        return target

    def burner_on_mount(self, number=0):
        self.workload("burn.c", "-Wl,-z,now", "-Wl,--build-id=none", name="burn")
        shutil.move("burn", f"files/stuck{number}")
        return self.burner(f"mount/stuck{number}")

    def rooted(self, *arguments):
        target = self.spawn(self.workload("rooted.c"), *arguments, stdout=subprocess.PIPE)
        self.assertEqual(target.stdout.read(1), b".")
        return target

    def screen(self, *options):
        """The shell outlives Ctrl-C, and so shows when ptop has ended."""
        return Terminal(self, PTOP, *options, prefix="trap : INT;")

    def rows(self, *options):
        return {(row["dso"], row["sym"]) for row in self.table("report", "--sort", "dso,sym", *options)}

    def check_recording(self, stall, count):
        stuck = [self.burner_on_mount(number) for number in range(count)]
        healthy = self.burner(self.workload())
        stall()
        recorder = self.recorder("-p", ",".join(str(target.pid) for target in [*stuck, healthy]))
        for target in [*stuck, healthy]:
            self.order(target, "h")
        self.finish(recorder)
        rows = self.rows()
        self.assertIn(("burn", "heavy"), rows)
        self.assertEqual({row for row in rows if row[0].startswith("stuck")},
                         {(f"stuck{number}", NO_ANSWER) for number in range(count)})

    def test_record_beside_a_stopped_server(self):
        self.check_recording(self.stop_server, 1)

    def test_record_beside_a_server_that_never_replies(self):
        """There are more stuck binaries than workers, and they are sampled first."""
        self.check_recording(self.hold, 5)

    def test_the_screen_says_why_and_gets_the_names_later(self):
        target = self.burner_on_mount()
        self.hold()
        terminal = self.screen("-p", target.pid)
        terminal.until(lambda: self.order(target, "h") or "file does not answer" in terminal.screen(), "the reason")
        self.tell(b"answer")
        terminal.until(lambda: self.order(target, "h") or "heavy" in terminal.screen(), "the name")
        terminal.wait_gone("does not answer")
        terminal.until(lambda: self.order(target, "m") or "medium" in terminal.screen(), "new samples")
        terminal.press("s")
        self.wait_until(Path("perf.data").exists, "the save")
        stacks = self.ptop("export", "--format", "folded", "-o", "-")
        self.assertRegex(stacks, r"\[broken stack\];heavy")
        self.assertRegex(stacks, r"main;.*medium")

        self.hold()
        terminal.press("a")
        terminal.wait("does not answer")
        terminal.press("C-c")
        terminal.wait(r"exit status \d")

    def test_the_archive_goes_on_and_a_pipe_is_closed(self):
        stuck, healthy = self.burner_on_mount(), self.burner(self.workload())
        recorder = self.spawn(PTOP, "record", "--archive", "archive", "-p", f"{stuck.pid},{healthy.pid}",
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.wait_until(lambda: "poll" in Path(f"/proc/{recorder.pid}/wchan").read_text(), "the recorder")
        self.hold()
        self.order(stuck, "h")
        self.order(healthy, "m")
        self.wait_until(lambda: "medium" in self.attempt(PTOP, "report", "-i", "archive").stdout, "a chunk")
        recorder.send_signal(signal.SIGINT)
        recorder.communicate(timeout=PATIENCE)
        self.assertEqual(recorder.returncode, 0)
        self.assertIn(("stuck0", NO_ANSWER), self.rows("-i", "archive"))

    def test_a_root_with_a_perf_map(self):
        target = self.rooted("root", "mount")
        Path(f"files/tmp/perf-{target.pid}.map").write_text("70000000 1000 generated\n")
        self.hold()
        terminal = self.screen("-p", target.pid)
        terminal.wait(r"in_program")
        terminal.wait(r"JIT.*file does not answer|file does not answer.*JIT")
        self.tell(b"answer")
        terminal.wait(r"generated")
        terminal.wait_gone("does not answer")

        self.hold()
        terminal.wait("does not answer")
        terminal.press("C-c")
        terminal.wait(r"exit status \d")

    def test_a_stack_in_a_mapped_file(self):
        Path("files/stack").write_bytes(bytes(1 << 20))
        target = self.rooted("stack", "mount/stack")
        self.hold()
        terminal = self.screen("--off-cpu", "-p", target.pid)
        terminal.wait(r"% +1\.00 .* sleep .*pause")
        terminal.press("C-c")
        terminal.wait(r"exit status \d")


if __name__ == "__main__":
    harness.main()
