"""The live screen, driven through tmux."""
import os
import re
import signal
from pathlib import Path

import harness
from harness import PTOP, Terminal, needs, needs_root


@needs("tmux", "gcc")
class Live(harness.Case):
    def watch(self, *options, mode=("mix", 60), **terminal):
        self.target = self.spawn(os.path.abspath("burn") if os.path.exists("burn") else self.workload(), *mode)
        screen = Terminal(self, PTOP, "-F", 4000, "-d", 0.2, "-p", self.target.pid, *options, **terminal)
        screen.wait(r"% .* (heavy|trickle)")
        return screen

    def wait_for_samples(self, screen, count):
        screen.until(lambda: (found := re.search(r"([\d,]+) samples in view", screen.screen()))
                     and int(found[1].replace(",", "")) >= count, f"{count} samples")

    @needs("perf")
    def test_save_holds_the_frozen_screen(self):
        screen = self.watch()
        self.wait_for_samples(screen, 2500)
        screen.press("s")
        screen.wait(r"FROZEN(.*\n)*.*saved .* to perf\.data")
        self.assert_mix(screen.share)
        shares = self.perf_shares()
        for symbol in ("heavy", "medium", "light"):
            self.assertAlmostEqual(shares[symbol], screen.share(symbol), delta=0.011)
        self.assertEqual(os.stat("perf.data").st_mode & 0o777, 0o600)
        screen.press("S")
        screen.wait(r"the earlier one is\s+perf\.data\.2")

    def test_a_large_window_keeps_growing_and_saves_what_it_shows(self):
        if int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text()) < 20000:
            self.skipTest("the kernel allows no such rate")
        screen = self.watch("-F", 20000, "-m", "4M", "--window", "all")
        self.wait_for_samples(screen, 200000)
        screen.press("s")
        saved = screen.wait(r"FROZEN(?:.*\n)*.*saved ([\d,]+) samples")[1]
        screen.wait(rf" {saved} samples in view(.*\n)*.*% .*% .* heavy")
        self.assert_mix(screen.share)

    def test_a_failed_save_says_why_and_loses_nothing(self):
        screen = self.watch("-o", "later/perf.data")
        screen.press("s")
        screen.wait(r"not saved: .*later/perf\.data: No such file")
        os.mkdir("later")
        screen.press("s")
        screen.wait("saved .* to later/perf.data")
        self.assertAlmostEqual(self.shares("-i", "later/perf.data")["heavy"], screen.share("heavy"), delta=0.011)

    def test_sigusr2_saves_and_export_follows_the_filter(self):
        screen = self.watch()
        screen.wait("medium")
        screen.signal(signal.SIGUSR2)
        screen.wait("LIVE(.*\n)*.*saved .* to perf.data")
        screen.press("Space", "/", "medium", "Enter", "X", "2")
        name = screen.wait(r"exported .* to (\S+)")[1]
        leaves = {line.rsplit(" ", 1)[0].rsplit(";", 1)[1] for line in Path(name).read_text().splitlines()}
        self.assertEqual(leaves, {"medium"})

    def test_an_export_follows_the_flame_zoom(self):
        screen = self.watch()
        screen.wait("medium")
        screen.press("Space", "BTab", "BTab", "F3", "medium", "Enter", "Enter", "X", "2")
        name = screen.wait(r"exported .* to (\S+)")[1]
        self.assertEqual({";work;medium" in stack for stack in Path(name).read_text().splitlines()}, {True})

    def test_freezing_holds_the_rows_while_sampling_goes_on(self):
        screen = self.watch()
        screen.press("Space")
        screen.wait("FROZEN")
        screen.wait_gone("loading")
        before = screen.screen().splitlines()
        screen.until(lambda: screen.screen().splitlines()[2] != before[2], "the history to grow")
        self.assertEqual(screen.screen().splitlines()[4:20], before[4:20])
        screen.press("z")
        screen.wait("LIVE for")

    def test_a_frozen_window_outlives_eviction(self):
        screen = self.watch("--history", "256K", "-F", 20000, "--window", 0.3, "--call-graph", "none")
        screen.press("Space")
        screen.wait("FROZEN")
        samples = screen.wait(r"[\d,]+ samples in view")[0]
        screen.wait(r"\A.*\n.*\] .*[▁-█]")  # a gap opens behind the window
        screen.press("2")
        screen.wait("PID")
        self.assertIn(samples, screen.screen())

    def test_evicted_time_is_neither_history_nor_a_baseline(self):
        screen = self.watch("--history", "256K", "-F", 20000, "--window", 0.3, "--call-graph", "none")
        screen.press("Space")
        # The newest second is kept, so a gap this much wider holds the ten seconds after the window.
        screen.wait(r"\A.*\n.*\] {107,}[▁-█]")
        self.assertLess(float(screen.wait(r"([\d.]+) ?s of history")[1]), 5)
        screen.press("x")
        screen.wait("no longer in the history; mark a baseline")

    def test_counting_from_now_never_calls_a_busy_target_idle(self):
        screen = self.watch("-d", 1000, "--window", 1000)
        # In its first second ptop fills an empty screen without waiting for the delay.
        screen.until(lambda: screen.press("z") or "Waiting for samples" in screen.screen(), "an empty window")
        screen.press("Space", "z", "Space")
        screen.wait("FROZEN(.*\n)*.*% .* (heavy|medium|light)")

    def test_an_export_that_fails_while_quitting_is_reported(self):
        screen = self.watch(prefix="mkdir gone; cd gone; rmdir ../gone;")
        screen.press("X2q")
        screen.wait(r"ptop: not exported: (.*\n)+exit status 1")

    def test_the_header_has_no_figure_for_a_mode_that_is_not_sampled(self):
        screen = self.watch("-e", "cpu-clock:u", size=(160, 24))
        self.assertNotRegex(screen.wait(r"busy [\d.]+ CPUs in usr.*")[0], "sys|idle")

    @needs_root
    def test_the_time_outside_a_cgroup_is_not_called_idle(self):
        group = self.cgroup()
        target = self.spawn(self.workload(), "mix", 60)
        (group / "cgroup.procs").write_text(str(target.pid))
        screen = Terminal(self, PTOP, "-N", "-d", 0.2, "-G", group.name, size=(160, 24))
        screen.wait("heavy")
        screen.press("s")
        screen.wait("saved")
        for screen in screen, Terminal(self, PTOP, "-i", "perf.data", size=(160, 24)):
            self.assertNotIn("idle", screen.wait(r"^.*busy ~?[\d.]+ CPUs.*")[0])

    def test_the_output_of_a_command_is_bounded(self):
        screen = Terminal(self, PTOP, "--", "sh", "-c", "head -c 80M /dev/zero; echo last words")
        screen.wait("sh has exited")
        (file,) = Path().glob("ptop-output-*")
        self.wait_until(lambda: file.stat().st_blocks * 512 < 66 << 20, "the middle to be dropped")
        screen.press("q")
        screen.wait(r"last words\nptop: the first 64\S* ?M\S* of the command's output")
        self.assertEqual(file.stat().st_size, 64 << 20)

    def test_dwarf_stacks_can_be_turned_on_without_counting_twice(self):
        target = self.spawn(self.workload("burn.c", "-fomit-frame-pointer"), "sort", 60)
        screen = Terminal(self, PTOP, "-d", 0.2, "--window", 0.5, "--call-graph", "fp", "-p", target.pid)
        screen.wait(f"stacks of process {target.pid} are broken")
        screen.press("D")
        screen.wait("DWARF stacks are on")
        screen.press("/", "sorter", "Enter")
        screen.wait(r"0\.00% +(99|100)\.\d\d% .* sorter")
        self.assertLess(float(screen.wait(r"busy (\d+\.\d+) CPUs")[1]), 1.2)

    @needs_root
    def test_the_whole_machine_is_the_default(self):
        self.spawn(self.workload(), "mix", 60)
        screen = Terminal(self, PTOP, *harness.DISCREET, "-d", 0.2, size=(80, 24))
        screen.wait(r"all \d+ CPUs?.*LIVE.*busy \d+%")
        screen.press("/", "heavy", "Enter")
        screen.wait(r"% .* burn .* heavy")

    def test_a_command_that_ends_leaves_its_whole_run_and_its_output(self):
        script = f"printf 'first\\033[2Jwords\\n'; {self.workload()} names 0.4 one two; exit 3"
        screen = Terminal(self, PTOP, "--window", 0.1, "--", "sh", "-c", script)
        screen.wait("sh has exited with status 3")
        screen.wait(" one .* under_first_name")
        screen.wait(" two .* under_second_name")
        self.assertNotIn("words", screen.screen())
        screen.press("o")
        screen.wait(r"first\\x1b\[2Jwords")
        screen.press("Escape", "Tab")
        screen.wait(r"burn +from \S+ to \S+ +exec\n.* one +from \S+ to \S+\n.* two +from \S+ to \d")
        screen.press("q")
        screen.wait("words\nexit status 0")
        self.assertEqual(list(Path().glob("ptop-output-*")), [])

    def test_the_terminal_is_restored_however_it_ends(self):
        for number in (signal.SIGTERM, signal.SIGSEGV, signal.SIGQUIT, signal.SIGRTMIN, signal.SIGSTKFLT):
            with self.subTest(number.name):
                screen = self.watch()
                self.assertEqual(screen.ask("alternate_on"), "1")
                screen.signal(number)
                screen.wait(f"exit status {128 + number}")
                self.assertEqual([screen.ask(flag) for flag in ("alternate_on", "cursor_flag", "mouse_any_flag")], ["0", "1", "0"])
                self.assertRegex(self.call("stty", "-a", "-F", screen.ask("pane_tty")), r" icanon .* echo ")

    def test_suspending_gives_the_terminal_back(self):
        screen = self.watch(prefix="trap : TSTP;")
        screen.signal(signal.SIGTSTP)
        screen.until(lambda: screen.ask("alternate_on") == "0", "the normal screen")
        screen.until(lambda: ") T " in Path(f"/proc/{screen.pid}/stat").read_text(), "ptop to stop")
        screen.signal(signal.SIGCONT)
        screen.wait("LIVE(.*\n)*.*heavy")

    def test_a_hangup_ends_ptop_and_its_command(self):
        screen = Terminal(self, PTOP, "--", self.workload(), "mix", 60, prefix="trap '' HUP; ASAN_OPTIONS=detect_leaks=0")
        screen.wait("heavy")
        pids = [screen.pid, int(screen.wait(r"pid (\d+)")[1])]
        self.call(*screen.tmux, "kill-server")
        self.wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids), "both to exit")


if __name__ == "__main__":
    harness.main()
