#!/usr/bin/env python3
"""ptop report and diff, over ptop's files and stock perf's."""
import json
import os
import random
import re
from pathlib import Path

import harness
from harness import PTOP, needs


@needs("gcc")
class Reporting(harness.Case):
    recordings = {}

    def recorded(self, *arguments, output="perf.data"):
        """Records `burn ARGUMENTS` once for all tests, and puts the file and the program here."""
        burn = self.workload()
        if arguments not in self.recordings:
            self.ptop("record", "-e", "cpu-clock:u", "-F", 3000, "-o", output, "--", burn, *arguments)
            self.recordings[arguments] = Path(output).read_bytes()
        else:
            self.ptop("buildid-cache", "--add", burn)
            Path(output).write_bytes(self.recordings[arguments])

    def mix(self, **options):
        self.recorded("mix", 0.4, **options)

    def names(self, **options):
        self.recorded("names", 0.4, "first", 'a\tb\\"\n\x1b', **options)

    def perf_totals(self):
        text = self.call("perf", "report", "--stdio", "--children", "-g", "none", "--sort", "sym", "--no-inline")
        return {symbol: float(total) for total, symbol in re.findall(r"^ +([\d.]+)% +[\d.]+% +\[.\] (\S+)", text, re.M)}


class Formats(Reporting):
    def test_text(self):
        self.mix()
        lines = self.ptop("report", "-n", "-E", 2).splitlines()
        self.assertRegex(lines[0], r"^# perf.data: [\d,]+ samples of cpu-clock:u")
        self.assertEqual(lines[1].split(), ["#", "Self", "Samples", "Command", "Object", "Symbol"])
        self.assertEqual([line.split()[2:] for line in lines[2:]],
                         [["burn", "burn", "heavy"], ["burn", "burn", "medium"]])
        self.assertEqual(self.ptop("-i", "perf.data"), self.ptop("report"))

    def test_tsv_and_json_agree(self):
        self.mix()
        options = "report", "--children", "--sort", "pid,tid,cpu,symbol"
        rows, document = self.table(*options), json.loads(self.ptop(*options, "--format", "json"))
        self.assertEqual(list(rows[0]), "event event_name samples period self total pid tid cpu sym".split())
        self.assertEqual(document["version"], 1)
        self.assertEqual(len(rows), len(document["rows"]))
        for row, twin in zip(rows, document["rows"]):
            self.assertEqual(twin, {name: type(twin[name])(text) for name, text in row.items()})
        self.assertAlmostEqual(sum(float(row["self"]) for row in rows), 100, delta=0.01)

    def test_odd_names_are_escaped(self):
        self.names()
        self.assertTrue(any(comm.startswith(r'a\tb\\"\n') for comm in self.shares(key="comm")))
        rows = json.loads(self.ptop("report", "--format", "json"))["rows"]
        self.assertIn('a\tb\\"\n\x1b', [row["comm"] for row in rows])
        self.assertNotRegex(self.ptop("report", "-g"), "[\t\x1b]")


class Selection(Reporting):
    def test_filters(self):
        self.mix()
        everything = self.shares()
        self.assertEqual(self.shares("--symbols", "heavy,light"),
                         {name: everything[name] for name in ("heavy", "light")})
        self.assertEqual(self.shares("-S", "light", "--percentage", "relative"), {"light": 100})
        self.assertEqual(set(self.shares("--percent-limit", 40)), {"heavy"})
        self.assertEqual(set(self.shares("--dsos", "burn", key="dso")), {"burn"})
        self.assertEqual(self.shares("--comms", "burn", "-K"), everything)
        for options in ["--comms", "other"], ["--hide-user"], ["-p", 1], ["-t", 1], ["-C", 1000]:
            self.assertEqual(self.shares(*options), {}, options)
        self.refused(1, "no event 'cycles'", "report", "-e", "cycles")

    def test_time_splits_the_samples_exactly(self):
        self.names()
        early, late = self.seconds("--time", ",0.137"), self.seconds("--time", "0.137,")
        self.assertNotIn("under_second_name", early)
        for symbol, seconds in self.seconds().items():
            self.assertAlmostEqual(early[symbol] + late[symbol], seconds, places=8)
        self.refused(0, "after the recording's end", "report", "--time", "1000,")

    def test_srcline(self):
        self.mix()
        source = (harness.TESTS / "e2e/workloads/burn.c").read_text().splitlines()
        shares = self.shares(key="srcline")
        self.assert_mix(lambda symbol: shares[f"burn.c:{source.index(f'BURNER({symbol})') + 1}"])


class Stacks(Reporting):
    @needs("perf")
    def test_totals_are_perfs_with_recursion_counted_once(self):
        for arguments, symbols in [(("mix", 0.4), "main work heavy light"), (("recurse", 0.15), "main descend")]:
            self.recorded(*arguments)
            ours, theirs = self.shares("--children", column="total"), self.perf_totals()
            for symbol in symbols.split():
                self.assertAlmostEqual(ours[symbol], theirs[symbol], delta=0.006, msg=symbol)

    def test_call_graph_in_both_directions(self):
        self.mix()
        self.assertRegex(self.ptop("report", "-g"), r"%( +)main\n.*%\1  work\n.*%\1    heavy\n")
        callers = self.ptop("report", "-g", "callee", "-E", 1)
        self.assertRegex(callers, r"%  heavy\n.*%    work\n.*%      main\n")
        self.assertNotIn("medium", callers)

    def test_inlined_frames_on_request(self):
        self.ptop("record", "-N", "--", self.workload("inlined.c"))
        self.assertNotIn("inner", self.ptop("report", "-g"))
        self.assertRegex(self.ptop("report", "-g", "--inline"), r"%( +)outer\n.*%\1  inner")

    def test_broken_chain_is_cut_and_marked(self):
        self.recorded("junk", 0.15)
        totals = self.shares("--children", column="total")
        self.assertGreater(totals["under_junk"], 90)
        self.assertEqual([name for name in totals if "1234" in name], [])
        self.assertLess(totals["main"], 5)
        self.assertRegex(self.ptop("report", "-g"), r"broken.*\n.*under_junk\n.*heavy")

    def test_totals_from_broken_stacks_come_with_a_warning(self):
        for flags, warns in (("-fomit-frame-pointer",), True), ((), False):
            burn = self.workload("burn.c", *flags)
            recorded = self.attempt(PTOP, "record", "-N", "-F", 4000, "--call-graph", "fp", "--", burn, "mix", 0.2)
            for done in recorded, self.attempt(PTOP, "report", "--children"):
                self.assertEqual("--call-graph dwarf" in done.stderr, warns, done.stderr)

    def test_dwarf_stacks_cross_code_without_frame_pointers(self):
        burn = self.workload("burn.c", "-fomit-frame-pointer")
        for unwinder in "libdw", "libunwind":
            self.ptop("record", "-N", "--call-graph", "dwarf", "--unwinder", unwinder, "--", burn, "sort", 0.2)
            self.assertGreater(self.shares("--children", column="total")["sorter"], 90)
            self.assertNotIn(b"TMPDIR=", Path("perf.data").read_bytes())


@needs("perf")
class RecordedByPerf(Reporting):
    def perf_record(self, *options, mode="mix", **how):
        return self.call("perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", 999, "-o", "perf.data",
                         *options, "--", self.workload(), mode, 0.2, **how)

    def assert_as_perf(self, file="perf.data"):
        ours, theirs = self.shares("-i", file), self.perf_shares(file)
        for symbol in "heavy", "medium", "light":
            self.assertGreater(ours[symbol], 0)
            self.assertAlmostEqual(ours[symbol], theirs[symbol], delta=0.001)

    def test_compressed(self):
        self.perf_record("-z", "-g")
        self.assert_as_perf()

    def test_pipe(self):
        Path("piped").write_bytes(self.perf_record("-o", "-", text=False, errors=None))
        self.assert_as_perf("piped")

    def test_folder_with_a_file_for_each_thread(self):
        if "--threads" not in self.attempt("perf", "record", "-h").stderr:
            self.skipTest("perf has no --threads")
        self.perf_record("--threads", "-z")
        self.assert_as_perf()
        self.refused(0, "give the folder", "report", "-i", "perf.data/data")

    def test_stack_copies(self):
        self.perf_record("--call-graph", "dwarf,4096", mode="sort")
        for unwinder in "libdw", "libunwind":
            totals = self.shares("--children", "--unwinder", unwinder, column="total")
            self.assertGreater(totals["sorter"], 90)
            # perf fails to unwind a few stacks that ptop does unwind.
            self.assertGreater(totals["sorter"], self.perf_totals()["sorter"] - 1)


class SeveralFiles(Reporting):
    def test_merged(self):
        self.mix(output="a")
        self.names(output="b")
        merged = self.seconds("-i", "a", "-i", "b", "-i", "a")
        self.assertAlmostEqual(merged["heavy"], self.seconds("-i", "a")["heavy"])
        self.assertAlmostEqual(merged["under_first_name"], self.seconds("-i", "b")["under_first_name"])

    def test_one_boot_lines_up_by_the_clock(self):
        self.mix(output="a")
        self.names(output="b")
        start = self.seconds("-i", "b", "-i", "a", "--time", ",0.2")
        self.assertGreater(start["heavy"], 0)
        self.assertEqual(start["under_first_name"], 0)

    def test_other_hosts_each_begin_at_zero(self):
        self.mix(output="a")
        host = os.uname().nodename.encode() + b"\0"
        Path("b").write_bytes(Path("a").read_bytes().replace(host, b"~" + host[1:], 1))
        self.assertAlmostEqual(self.seconds("-i", "a", "-i", "b")["heavy"], 2 * self.seconds("-i", "a")["heavy"])

    def test_diff_matches_functions_across_builds(self):
        self.mix(output="before")
        self.ptop("record", "-N", "-e", "cpu-clock:u", "-o", "after", "--",
                  self.workload("burn.c", "-fomit-frame-pointer", name="burn2"), "threads", 0.15)
        rows = self.table("diff", "before", "after")
        self.assertEqual(rows[0]["sym"], "light")
        changes = {row["sym"]: float(row["delta"]) for row in rows}
        for symbol, true in {"light": 40, "heavy": -20, "medium": -20}.items():
            self.assertAlmostEqual(changes[symbol], true, delta=10)
        self.assertEqual({float(row["delta"]) for row in self.table("diff", "after", "after")}, {0})
        self.assertRegex(self.ptop("diff", "before", "after"), r"\+\d+\.\d\d% +light")


class BadFiles(Reporting):
    def test_other_kinds_of_file_are_named(self):
        Path("empty").touch()
        Path("text").write_text("just some words\n" * 20)
        os.mkdir("folder")
        for name, message in {"empty": "is empty", "text": "not a perf.data", "folder": "is a folder",
                              "absent": "No such file", PTOP: "is an ELF"}.items():
            self.refused(1, message, "report", "-i", name)

    def test_cut_file_gives_what_is_there(self):
        self.mix()
        data = Path("perf.data").read_bytes()
        Path("cut").write_bytes(data[:len(data) // 2 + 3])
        done = self.attempt(PTOP, "report", "-i", "cut")
        self.assertEqual(done.returncode, 0)
        self.assertIn("heavy", done.stdout)
        self.assertRegex(done.stderr, r"cut.*(offset|byte) \w+")

    def test_second_recording_in_a_pipe_is_not_mixed_in(self):
        data = self.ptop("record", "-N", "-o", "-", "--", self.workload(), "recurse", 0.05, text=False, errors=None)
        Path("one").write_bytes(data)
        Path("two").write_bytes(data + data)
        self.refused(0, f"another recording at offset {len(data)}", "report", "-i", "two")
        self.assertEqual(self.seconds("-i", "two"), self.seconds("-i", "one"))

    def test_damage_never_crashes(self):
        self.mix()
        whole, chance = Path("perf.data").read_bytes(), random.Random(1)
        for attempt in range(30):
            data = bytearray(whole)
            start, end = [(8, 600), (0, len(data)), (len(data) - 2500, len(data))][attempt % 3]
            for _ in range(6):
                data[chance.randrange(start, end)] = chance.choice([0, 0x7F, 0xFF, chance.randrange(256)])
            Path("damaged").write_bytes(data)
            done = self.attempt(PTOP, "report", "-i", "damaged", "--children")
            self.assertIn(done.returncode, (0, 1), done.stderr)


if __name__ == "__main__":
    harness.main()
