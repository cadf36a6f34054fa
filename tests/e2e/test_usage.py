#!/usr/bin/env python3
"""Help, mistakes on the command line, and the preferences file."""
import re
from pathlib import Path

import harness
from harness import PTOP, needs

COMMANDS = "why record report diff counters export buildid-list buildid-cache list".split()
FIXTURE = harness.TESTS / "fixtures/version1.data"


class Help(harness.Case):
    def test_every_command_has_help_that_fits_a_terminal(self):
        overview = self.ptop("--help")
        for command in COMMANDS:
            self.assertRegex(overview, rf"\n  {command} ")
            text = self.ptop(command, "-h")
            self.assertEqual(text, self.ptop("help", command))
            self.assertTrue(text.startswith(f"usage: ptop {command}"), text)
            options = re.findall(r"^  (?:-\w,|   ) (--\S+)", text, re.M)
            self.assertEqual(sorted(options), sorted(set(options)))
            self.assertEqual([line for line in (overview + text).splitlines() if len(line) > 80], [])

    def test_version(self):
        self.assertRegex(self.ptop("--version"), r"^ptop \d+\.\d+")

    @needs("perf")
    def test_every_flag_of_perf_top_is_taken_or_explained(self):
        usage = self.attempt("perf", "top", "-h")
        flags = re.findall(r"(?:^ {4,8}|(?<=^    -\w), )(--?\w[\w-]*)", usage.stdout + usage.stderr, re.M)
        self.assertGreater(len(flags), 50)
        for flag in flags:
            # --help ends the run, whether or not the flag takes the word before it.
            done = self.attempt(PTOP, flag, "--help", "--help")
            self.assertNotIn("unknown option", done.stderr)
            self.assertIn(done.returncode, (0, 2), flag)
            self.assertLessEqual(len(done.stderr.splitlines()), 1, flag)


class Mistakes(harness.Case):
    def test_suggestions(self):
        self.refused(2, "did you mean 'report'", "reprot")
        self.refused(2, "did you mean '--duration'", "record", "--duraton", 1)
        self.refused(2, "did you mean 'cpu-clock'", "record", "-e", "cpu-clok", "--", "true")
        self.refused(2, "did you mean 'comm'", "report", "--sort", "com")
        self.refused(2, "ptop -- python3", "python3")
        self.refused(2, "given with -i", "report", FIXTURE)

    def test_contradictions(self):
        self.refused(2, "-F and -c", "record", "-F", 99, "-c", 1000, "--", "true")
        self.refused(2, "--snapshot", "record", "--keep", 3, "--", "true")
        self.refused(2, "one kind of target", "record", "-p", 1, "-u", 0)
        self.refused(2, "needs -i", "--time", "1,2")
        self.refused(2, "two files", "diff", FIXTURE)
        self.refused(2, "needs a value", "record", "-o")
        self.refused(2, "takes no value", "record", "--snapshot=yes")
        self.refused(2, "no command after --", "record", "--")
        self.assertEqual(list(Path().iterdir()), [])

    def test_bad_values_name_their_option(self):
        for option, values in {
            "--history": ["", "-1", "12Q", "1", "99999999999999999999G"],
            "--duration": ["0", "-1", "nan", "1x", "1e99"],
            "--freq": ["0", "-5", "fast"],
            "--pid": ["", "1,-2", "99999999999"],
            "--cpu": ["", "3-1", "a"],
            "--window": ["0", "0.01", "some"],
            "--time": ["1", "2,1", "a,b"],
            "--trigger": ["cpu", "mem>1", "cpu>x", "cpu>80:", "wait>", "wait>0"],
            "--call-graph": ["lbr", "dwarf,0", "dwarf,1M"],
            "--mmap-pages": ["0", "4T"],
            "--percent-limit": ["101", "-1"],
            "--keep": ["0"],
        }.items():
            for value in values:
                with self.subTest(option=option, value=value):
                    self.refused(2, option, option, value, "--help")

    def test_sizes_and_durations(self):
        for size, shown in ("2M", "2"), ("1.5g", "1.5"), ("4096KiB", "4"):
            done = self.attempt(PTOP, "record", "--snapshot", "--history", size, "--", "true")
            self.assertRegex(done.stderr, rf"up to {shown}(\.0)? [MG]")
        same = {self.ptop("report", "-i", FIXTURE, "--time", f",{end}") for end in ("0.06", "60ms", "0.001m")}
        self.assertEqual(len(same), 1)


class SymbolLists(harness.Case):
    def symbols(self, *options):
        return [row["sym"] for row in self.table("report", "-i", FIXTURE, "--sort", "sym", *options)]

    def test_only_commas_between_names_separate(self):
        hottest = self.symbols()[0]
        for before in ("A::operator<", "operator<<(A, B)", "A::operator->", "A::operator,(B)", "A::operator,", "operator", "my_operator"):
            with self.subTest(before):
                self.assertEqual(self.symbols("--symbols", f"{before},{hottest}"), [hottest])
        for around in ("operator>(A,{},B)", "my_operator<A,{},B>", "A::operator->(B,{},C)"):
            with self.subTest(around):
                self.assertEqual(self.symbols("--symbols", around.format(hottest)), [])


class Preferences(harness.Case):
    def prefer(self, text):
        Path(".config/ptop").mkdir(parents=True)
        Path(".config/ptop/config").write_text(text)

    def headings(self, *options):
        return self.ptop("report", "-i", FIXTURE, *options).splitlines()[1].split()[2:]

    def test_yield_to_options_and_leave_scripts_alone(self):
        self.prefer("# mine\nsort = dso\n")
        self.assertEqual(self.headings(), ["Object"])
        self.assertEqual(self.headings("--sort", "sym"), ["Symbol"])
        self.assertEqual(list(self.table("report", "-i", FIXTURE)[0])[-3:], ["comm", "dso", "sym"])

    def test_bad_line_is_skipped_with_its_number(self):
        self.prefer("sort = sym\nmuose = off\n")
        self.refused(0, "config:2: line skipped", "report", "-i", FIXTURE)
        self.assertEqual(self.headings(), ["Symbol"])

    def test_no_break_spaces_are_spaces(self):
        self.prefer("sort\u00a0=\u00a0dso\n")
        self.assertEqual(self.headings(), ["Object"])

    def test_good_line_counts_after_any_number_of_bad_ones(self):
        self.prefer("nonsense\n" * 30 + "sort = dso\n")
        self.assertEqual(self.headings(), ["Object"])
        said = self.attempt(PTOP, "report", "-i", FIXTURE).stderr
        self.assertEqual(said.count("line skipped"), 20)
        self.assertIn("30 lines skipped in all", said)


if __name__ == "__main__":
    harness.main()
