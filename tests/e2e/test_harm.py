#!/usr/bin/env python3
"""ptop does no harm to others, and nothing that others do costs it its history."""
import os
import re
import signal
import subprocess
import termios
import time
from pathlib import Path

import harness
import puppetry
from harness import PATIENCE, PTOP, Terminal, needs, needs_root

SHORT_JOBS = "TIMEFORMAT='%U %S'; { time for i in $(seq 1500); do /bin/true; done; } 2>&1"


@needs("gcc")
class Others(puppetry.Case):
    @needs_root
    def test_short_processes_are_sampled_and_strangers_are_not(self):
        self.spawn(self.workload(), "mix", 60)
        used = sum(map(float, self.ptop("record", "-N", "-e", "cpu-clock", "--", "bash", "-c", SHORT_JOBS).split()))
        seconds = self.seconds(key="comm")
        # A task that is sampled while it is being reaped has lost its tid, and so its name.
        self.assertLessEqual(set(seconds), {"bash", "true", "seq", ":-1"})
        self.assertAlmostEqual(sum(seconds.values()) / used, 1, delta=0.4)

    @needs("tmux")
    def test_low_coverage_is_said(self):
        self.refused(0, "samples cover only", "record", "-N", "-e", "cpu-clock", "-F", 300, "--call-graph", "dwarf",
                     "--", "bash", "-c", SHORT_JOBS + "; for ((i = 0; i < 20000; i++)); do :; done")
        self.assertIn("samples cover only", self.ptop("report"))
        Terminal(self, PTOP, "-i", "perf.data").wait("samples cover only")

    @needs_root
    @needs("taskset")
    def test_counters_that_slow_the_target_are_stopped_unless_named(self):
        target = self.spawn("taskset", "-c", min(os.sched_getaffinity(0)), self.workload("pingpong.c"))
        record = PTOP, "record", "-N", "-e", "cpu-clock", "-p", target.pid, "--duration", 2
        self.assertIn("counters were stopped", self.attempt(*record).stderr)
        self.assertRegex(self.ptop("counters"), "counted for .* only")
        self.assertNotIn("stopped", self.attempt(*record, "--counters", "context-switches").stderr)

    def test_a_command_ignores_the_signals_that_ptop_was_to_ignore(self):
        ignoring = "sh", "-c", 'trap "" HUP USR1; exec "$@"', "sh"
        show = "grep", "SigIgn", "/proc/self/status"
        self.assertEqual(self.call(*ignoring, PTOP, "record", "-q", "-N", "--", *show), self.call(*ignoring, *show))

    @needs_root
    def test_in_a_time_namespace(self):
        shifted = "unshare", "--time", "--fork", "--monotonic", 5000
        if self.attempt(*shifted, "true").returncode:
            self.skipTest("there are no time namespaces")
        self.call(*shifted, PTOP, "record", "-N", "--", self.workload(), "names", 1, "first", "second")
        self.assertEqual(self.shares("--time", "0.05,0.25", key="comm"), {"first": 100})

    def test_two_recorders_with_one_output_keep_their_own_files(self):
        target = self.spawn(self.workload(), "mix", 60)
        logs = [Path("one"), Path("two")]
        recorders = [self.spawn(PTOP, "record", "--snapshot", "-N", "--keep", 2, "-p", target.pid,
                                stderr=self.enterContext(log.open("w"))) for log in logs]
        self.wait_until(lambda: all("USR2" in log.read_text() for log in logs), "the recorders")
        for saves in range(1, 7):
            for recorder in recorders:
                recorder.send_signal(signal.SIGUSR2)
            self.wait_until(lambda: all(log.read_text().count("saved") == saves for log in logs), "the saves")
        self.assertNotIn("not saved", "".join(log.read_text() for log in logs))
        self.assertEqual(len(list(Path().glob("perf.data*"))), 4)

    def test_names_outlast_the_binaries_that_record_lets_go(self):
        filler = "".join(f".globl f{i}_{'x' * 200}; f{i}_{'x' * 200}: ret; .type f{i}_{'x' * 200}, %function\n"
                         for i in range(40000))
        Path("filler.s").write_text(filler + '.section .note.GNU-stack,"",%progbits\n')
        image = Path(self.puppet(os.path.abspath("filler.s"))).read_bytes()
        build = bytes.fromhex(self.build_id("puppet"))
        for number in range(30):
            Path(f"app{number}").write_bytes(image.replace(build, bytes([number + 1]) * len(build)))
            os.chmod(f"app{number}", 0o755)
        job = 'for app in app*; do ./$app burn 0.05; sleep 0.15; done; grep VmHWM /proc/$PPID/status'
        peak = int(self.ptop("record", *puppetry.QUICK, "-N", "--", "sh", "-c", job).split()[1]) * 1024
        for file in Path().glob("app*"):
            file.unlink()
        self.assertEqual(len(self.samples(key="dso", sym="original")), 30)
        if not harness.SANITIZED:
            self.assertLess(peak, 30 * len(filler) / 3 * 0.75)


@needs("gcc")
class Stalls(harness.Case):
    def stalled(self, *arguments):
        """A ptop whose output is a full pipe."""
        target = self.spawn(self.workload(name=f"burn{arguments[0]}"), "mix", 60)
        process = self.spawn(PTOP, *arguments, "-N", "-p", target.pid, stdout=subprocess.PIPE,
                             stderr=subprocess.PIPE, pipesize=4096)
        time.sleep(2.5)
        return process

    def test_sigterm_ends_it_though_nobody_reads(self):
        for arguments in ("record", "-o", "-"), ("--stdio", "-d", 0.1, "-s", "tid,dso,sym,srcline,cpu,cgroup"):
            process = self.stalled(*arguments)
            process.terminate()
            self.assertEqual(process.wait(PATIENCE), 1)
            self.assertIn(b"nobody reads", process.stderr.read())

    def test_a_slow_reader_loses_nothing(self):
        process = self.stalled("record", "-o", "-", "-F", 8000, "-m", "1M", "--duration", 2)
        stream, said = process.communicate(timeout=PATIENCE)
        Path("perf.data").write_bytes(stream)
        # A slow start can cost a few samples, whereas waiting for the reader would cost most.
        self.assertNotRegex(said, rb"\([1-9][\d.]*%\) are missing")
        self.assertGreater(sum(self.seconds("--time", "1.5,").values()), 0)

    def test_a_snapshot_to_a_fifo_without_a_reader_does_not_block_the_exit(self):
        os.mkfifo("fifo")
        recorder = self.recorder("--snapshot", "-N", "-o", "fifo", "-p", self.obedient().pid)
        recorder.send_signal(signal.SIGUSR2)
        self.finish(recorder, signal.SIGTERM, status=1)


@needs("tmux", "gcc")
class Screen(harness.Case):
    def watch(self, *options):
        target = self.spawn(self.workload(), "mix", 60)
        screen = Terminal(self, PTOP, "-N", "-d", 0.1, "-p", target.pid, *options)
        screen.wait("heavy")
        return screen

    def stop_output(self, screen):
        screen.press("C-s")
        time.sleep(0.5)

    def test_sampling_goes_on_while_the_terminal_is_stopped(self):
        screen = self.watch()
        self.stop_output(screen)
        screen.signal(signal.SIGUSR2)
        self.wait_until(Path("perf.data").exists, "a snapshot")
        screen.press("C-q")
        screen.wait("saved")
        self.stop_output(screen)
        screen.signal(signal.SIGTERM)
        screen.wait("exit status 143")
        with open(screen.ask("pane_tty")) as terminal:
            self.assertTrue(termios.tcgetattr(terminal)[3] & termios.ECHO)

    def test_pasted_text_is_no_keys(self):
        screen = self.watch()
        self.call(*screen.tmux, "set-buffer", "sudo systemctl status sshd -q\nSsq\n")
        for marked in ["-p"], []:
            screen.press("Home")
            screen.wait_gone("pasted text")
            self.call(*screen.tmux, "paste-buffer", *marked)
            screen.wait("pasted text is ignored")
            time.sleep(0.2)
        self.call(*screen.tmux, "set-buffer", "medium\nq")
        screen.press("/")
        self.call(*screen.tmux, "paste-buffer", "-p")
        screen.wait("Filter:  medium ")
        self.assertEqual(list(Path().glob("perf.data*")), [])

    def test_time_selects_what_it_does_in_a_report(self):
        self.ptop("record", "-N", "--", self.workload(), "mix", 1)
        count = re.search(r"(\d+) samples of", self.ptop("report", "--time", "0.25,0.42"))[1]
        screen = Terminal(self, PTOP, "-i", "perf.data", "--time", "0.25,0.42", "-o", "part.data")
        screen.wait(f" {count} samples in view")
        screen.press("s")
        screen.wait(f"saved {count} samples")

    def test_an_inlined_name_filters_the_strip_too(self):
        self.ptop("record", "-N", "--", self.workload("inlined.c"))
        self.assertGreater(self.shares("--inline", "--symbols", "inner")["inner (inlined)"], 80)
        screen = Terminal(self, PTOP, "-i", "perf.data", "--inline")
        screen.press("/", "inner", "Enter")
        screen.wait(r"peak [\d.]+ CPUs(.*\n)*.*filter 'inner'(.*\n)*.*inner \(inlined\)")

    def test_source_lines_do_not_push_samples_out(self):
        Path("types.c").write_text("".join(f"struct s{i} {{ int a{i}, b{i}; }} v{i};\n" for i in range(30000)))
        program = self.workload("burn.c", os.path.abspath("types.c"))
        screen = Terminal(self, PTOP, "-N", "--history", "2M", "-e", "cpu-clock:u", "--window", "all", "--",
                          "sh", "-c", f"{program} mix 1.5; exec sleep 60")
        self.wait_until(lambda: re.search(r" ([4-9]|\d\d)[\d.]*s of history", screen.screen()), "the program to end")
        screen.press("6")
        screen.wait(r"burn\.c:\d+")
        screen.press("6")
        time.sleep(2.5)
        self.assertGreater(screen.share("heavy"), 50)


if __name__ == "__main__":
    harness.main()
