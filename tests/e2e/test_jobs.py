#!/usr/bin/env python3
"""Whose a sample is: command lines, families, users, containers and memory."""
import getpass
import os
import re
import subprocess
import sys
from pathlib import Path

from harness import PTOP, WITHOUT_BPF, Case, Terminal, has_library, main, needs, needs_root


class CommandLines(Case):
    def test_processes_of_one_name_are_told_apart(self):
        self.workload()
        self.ptop("record", "-N", "--", "sh", "-c", "./burn mix 0.3; ./burn recurse 0.6")
        seconds = self.seconds(key="cmdline")
        rows = self.table("report", "--children", "-s", "cmdline,sym")
        for cmdline, function in ("./burn mix 0.3", "medium"), ("./burn recurse 0.6", "descend"):
            self.assertEqual({row["cmdline"] for row in rows if row["sym"] == function}, {cmdline})
        self.assertGreater(seconds["./burn mix 0.3"] + seconds["./burn recurse 0.6"], 0.95 * sum(seconds.values()))
        self.assertEqual(self.shares(key="user").most_common(1)[0][0], getpass.getuser())

    def test_a_rewritten_title_has_its_own_time(self):
        self.workload("waiter.c")
        has_bpf = os.geteuid() == 0 and has_library("libbpf")
        # BPF has the title of each sample's moment, and /proc is up to two polls off.
        ways = [((), 0.06), (("--call-graph", "fp"), 0.06)] if has_bpf else []
        for options, error in *ways, (None, 0.22):
            prefix = WITHOUT_BPF if has_bpf and options is None else ()
            self.call(*prefix, PTOP, "record", "-N", *options or (), "--", "./waiter", "title", "0.600")
            seconds = self.seconds(key="cmdline")
            for cmdline in "./waiter title 0.600", "server: busy":
                self.assertAlmostEqual(seconds[cmdline], sum(seconds.values()) / 2, delta=error, msg=options)

    def test_command_lines_go_only_where_they_are_asked_for(self):
        command = "--", self.workload(), "mix", "0.3", "--customer=acme"
        self.ptop("record", "-N", "--no-cmdlines", *command)
        self.assertNotIn(b"acme", Path("perf.data").read_bytes())
        self.ptop("record", "-N", *command)
        for format in "folded", "svg", "postgresql", *(["sqlite"] if has_library("sqlite") else []):
            for options in (), ("--cmdlines",):
                self.ptop("export", "--format", format, "-o", "out", *options)
                self.assertEqual(b"acme" in Path("out").read_bytes(), bool(options), format)
                os.remove("out")

    def test_a_very_long_command_line_is_marked_where_it_is_cut(self):
        program = self.workload()
        for length, expected in (5000, r" x{5000} Main$"), (9000, r" x+\.\.\.x+ Main$"), (40000, r" x+\.\.\.x+\.\.\.$"):
            self.ptop("record", "-N", "--", program, "mix", "0.3", "x" * length, "Main")
            self.assertRegex(self.shares(key="cmdline").most_common(1)[0][0], expected)

    def test_secrets_reach_no_file(self):
        self.ptop("record", "-N", "--", self.workload(), "mix", "0.3", "--password=hunter2", "pg://ann:hunter2@db")
        self.assertNotIn(b"hunter2", Path("perf.data").read_bytes())
        self.assertIn(f"{os.getcwd()}/burn mix 0.3 --password=*** pg://ann:***@db", self.shares(key="cmdline"))

    def test_a_title_that_is_the_comm_too_is_masked_there(self):
        self.ptop("record", "-N", "--", self.workload(), "names", 0.2, "token=hunter2", "a=b")
        self.assertNotIn(b"hunter2", Path("perf.data").read_bytes())
        self.assertLessEqual({"token=***", "a=b"}, set(self.shares(key="comm")))

    @needs("tmux")
    def test_a_save_under_a_zoom_has_all_samples_and_only_the_command_lines_in_view(self):
        self.workload()
        self.workload(name="other")
        self.ptop("record", "-N", "-o", "all.data", "--", "sh", "-c", "./burn mix 0.6 shown; ./other recurse 0.2 hidden")
        ptop = Terminal(self, PTOP, "-i", "all.data", "--comms", "burn", "-o", "part.data")
        ptop.wait("heavy")
        ptop.press("S")
        ptop.wait(r"saved [\d,]+ samples")
        self.assertEqual(self.seconds("-i", "part.data", key="comm"), self.seconds("-i", "all.data", key="comm"))
        self.assertIn("./burn mix 0.6 shown", self.shares("-i", "part.data", key="cmdline"))
        self.assertNotIn(b"hidden", Path("part.data").read_bytes())

    def test_escape_sequences_stay_text(self):
        self.ptop("record", "-N", "--", self.workload(), "mix", "0.3", "\x1b[2J\tx")
        self.assertIn(r"\x1b[2J", self.ptop("report", "-s", "cmdline"))
        self.assertNotIn("\x1b", self.ptop("report", "-s", "cmdline"))


class Families(Case):
    def family(self):
        self.name = f"job{os.getpid()}"
        self.workload(name=self.name)
        parent = self.spawn("sh", "-c", f"./{self.name} mix 100 & ./{self.name} recurse 100 & wait")
        self.wait_until(lambda: len(self.attempt("pgrep", "-x", self.name).stdout.split()) == 2, "the children")
        return parent

    @needs("pgrep")
    def test_a_pid_takes_in_its_running_descendants(self):
        parent = self.family()
        self.ptop("record", "-N", "--duration", 0.5, "-p", parent.pid)
        self.assertGreater(self.shares(key="comm")[self.name], 95)
        self.assertRegex(self.shares(key="ppid").most_common(1)[0][0], rf"^{parent.pid}\b")

    @needs("pgrep")
    def test_descendants_can_be_left_out(self):
        self.name = f"job{os.getpid()}"
        self.workload(name=self.name)
        parent = self.spawn("sh", "-c", f"./{self.name} recurse 100 & exec {self.workload()} mix 100")
        self.wait_until(lambda: all(self.attempt("pgrep", "-g", os.getpgid(parent.pid), "-x", name).stdout
                                    for name in (self.name, "burn")), "both programs")
        self.ptop("record", "-N", "--duration", 0.3, "-p", parent.pid, "--no-descendants")
        self.assertEqual(list(self.shares(key="comm")), ["burn"])

    @needs("pgrep")
    def test_a_name_is_a_target(self):
        self.family()
        self.ptop("record", "-N", "--duration", 0.5, "-p", self.name)
        self.assertEqual(list(self.shares(key="comm")), [self.name])
        self.refused(1, "no process is named 'nobody-here'", "record", "-p", "nobody-here")

    @needs("pgrep", "tmux")
    def test_threads_is_a_tree_with_command_lines(self):
        parent = self.family()
        ptop = Terminal(self, PTOP, "-p", parent.pid)
        ptop.wait("heavy")
        ptop.press("Tab")
        ptop.wait(rf"100\.00%.*{parent.pid}.*\n.*%.*{self.name}.*\n.*%.*{self.name}")
        ptop.wait("recurse 100")

    @needs("tmux")
    def test_exited_children_are_one_row_that_unfolds(self):
        self.workload()
        self.ptop("record", "-N", "--", "sh", "-c", "./burn brief 0.02; " * 12 + "true")
        ptop = Terminal(self, PTOP, "-i", "perf.data")
        ptop.wait("brief")
        ptop.press("Tab")
        ptop.wait("burn  12 exited processes")
        ptop.press("End", "p")
        ptop.wait("this row is 12 exited processes; press Enter")
        ptop.press("Enter")
        ptop.wait(r"(burn  pid \d+.*\n.*){12}")

    @needs("tmux")
    def test_a_choice_of_processes_has_their_arguments(self):
        self.workload()
        self.ptop("record", "-N", "--", "sh", "-c", "./burn mix 0.3; ./burn mix 0.6 " + "long" * 100)
        ptop = Terminal(self, PTOP, "-i", "perf.data")
        ptop.wait("heavy")
        ptop.press("p")
        ptop.wait(r"Which process\?.*\n.* burn  mix 0\.6 long.*\n.* burn  mix 0\.3")

    @needs_root
    def test_a_user_has_the_processes_that_dropped_root(self):
        user = 50000 + os.getpid() % 10000
        script = f"import os\nos.setuid({user})\nprint(flush=True)\nwhile True: pass"
        worker = self.spawn(sys.executable, "-c", script, stdout=subprocess.PIPE)
        worker.stdout.readline()
        self.ptop("record", "-N", "--duration", 0.5, "-u", user)
        self.assertEqual([row["pid"].split(":")[0] for row in self.table("report", "-s", "pid")], [str(worker.pid)])

    @needs_root
    @needs("setpriv")
    def test_a_process_that_becomes_the_users_is_found_at_once(self):
        user = 50000 + os.getpid() % 10000
        os.chmod(".", 0o755)
        recorder = self.recorder("-N", "-u", user)
        self.call("setpriv", f"--reuid={user}", self.workload(), "mix", 1)
        self.finish(recorder)
        self.assertGreater(self.seconds(key="comm")["burn"], 0.6)

    def test_a_report_of_one_process_has_its_own_cpu_figure(self):
        self.workload()
        self.ptop("record", "-N", "--", "sh", "-c", "./burn mix 0.9; ./burn recurse 0.3")
        rows = self.table("report", "-s", "pid")
        whole, part = (float(re.search(r"([\d.]+) CPUs? busy", self.ptop("report", *options))[1])
                       for options in ((), ("-p", rows[1]["pid"].split(":")[0])))
        self.assertAlmostEqual(part, whole * float(rows[1]["self"]) / 100, delta=0.02)

    @needs_root
    def test_a_unit_is_named_from_its_cgroup(self):
        unit = self.cgroup() / "shop.service"
        unit.mkdir()
        self.addCleanup(unit.rmdir)
        self.ptop("record", "-N", "--", "sh", "-c", f"echo $$ >{unit}/cgroup.procs; exec {self.workload()} mix 0.3")
        self.assertGreater(self.shares(key="container")["shop.service"], 80)


@needs("tmux")
class Memory(Case):
    def test_growth_is_in_a_saved_file(self):
        self.ptop("record", "-N", "--", self.workload("waiter.c"), "grow", 1.5)
        ptop = Terminal(self, PTOP, "-i", "perf.data")
        ptop.wait("burn")
        ptop.press("r")
        ptop.wait(r"memory up to 6\d(\.\d)? MB")
        ptop.press("Tab")
        ptop.wait(r"6\d(\.\d)? ?M.*waiter")


if __name__ == "__main__":
    main()
