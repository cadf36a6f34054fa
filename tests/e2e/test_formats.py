#!/usr/bin/env python3
"""Files that earlier versions wrote stay readable.

fixtures/version1.data is of `burn names 0.2 first second`, recorded with
`-e cpu-clock:u -F 499 --counters task-clock,page-faults`. It must never be recorded again: a new
version of the format gets a new fixture beside it.

The same holds for these, which version 0.1.0 recorded under `env -i` with `-e cpu-clock:u`:
- waits1.data and archive1-waits are one run of `waiter stall 0.5`, with --off-cpu.
- killed1-waits.data is of `waiter stall 0.3` and a sleep, with --off-cpu. Its recorder was killed.
- killed1-python.data is of a Python loop, without BPF. Its recorder was killed too.

spans1.data and archive1-spans are one run with --memory, --heap and --calls lend. In it, keep() allocates and touches
1 MB for good, and lend() does the same four times, each for 150 ms.
"""
import collections
import re
from pathlib import Path

import harness
from harness import PTOP, needs

VERSION1 = harness.TESTS / "fixtures/version1.data"
TRAILER_MAGIC = b"PTOPTAIL"


class Version1(harness.Case):
    def test_names_come_from_the_file_itself(self):
        rows = self.table("report", "-i", VERSION1, "--children", "--dsos", "burn")
        self.assertEqual([(row["comm"], row["sym"], row["samples"], row["total"]) for row in rows[:4]],
                         [("first", "under_first_name", "50", "51.0204"),
                          ("second", "under_second_name", "47", "48.9796"),
                          ("first", "main", "0", "51.0204"),
                          ("second", "main", "0", "48.9796")])

    def test_counters(self):
        values = {(row["event_name"], row["cpu"]): row["value"] for row in self.table("counters", "-i", VERSION1)}
        self.assertEqual(values["task-clock", "1"], "200666096")
        self.assertEqual(values["page-faults", "1"], "54")
        self.assertEqual(values["page-faults", "0"], "0")

    def test_build_ids(self):
        self.assertIn("090ebf4c27d03bfb81442b0fa63f97dab3162284 /tmp/fixture/burn\n",
                      self.ptop("buildid-list", "-i", VERSION1))

    @needs("perf")
    def test_perf_reads_it(self):
        Path("perf.data").write_bytes(VERSION1.read_bytes())
        self.assertEqual(collections.Counter(comm for comm, _, _ in self.perf_samples()),
                         {"first": 50, "second": 48})

    def test_samples_outlive_a_trailer_that_cannot_be_used(self):
        whole = VERSION1.read_bytes()
        start = whole.index(TRAILER_MAGIC)
        version = start + len(TRAILER_MAGIC)
        for message, data in {"newer ptop": whole[:version] + b"\x63" + whole[version + 1:],
                              "damaged": whole.replace(b"under_first", b"under_worst"),
                              "cut off": whole[:-40]}.items():
            with self.subTest(message):
                Path("perf.data").write_bytes(data)
                self.assertIn(message, self.attempt(PTOP, "report").stderr)
                self.assertEqual(self.shares(key="comm"), {"first": 51.0204, "second": 48.9796})


class Waits1(harness.Case):
    def periods(self, fixture, keys, *options):
        rows = self.table("report", "-i", harness.TESTS / "fixtures" / fixture, "-s", keys, *options)
        return {tuple(row[key] for key in keys.split(",")): int(row["period"]) for row in rows}

    def test_waits_have_the_figures_that_their_version_gave(self):
        for fixture in "waits1.data", "archive1-waits":
            with self.subTest(fixture):
                self.assertEqual(self.periods(fixture, "comm,wait,waker", "-e", "offcpu-time"),
                                 {("client", "lock", "holder"): 513749587,
                                  ("reader", "pipe", "holder"): 503832496,
                                  ("holder", "sleep", "[interrupt]"): 500264535,
                                  ("holder", "cpu", "-"): 13368364})

    def test_a_killed_recorders_waits_are_waits(self):
        periods = self.periods("killed1-waits.data", "comm,state", "--wall")
        self.assertEqual(periods["client", "sleeping"], 300424032)
        self.assertNotIn(("client", "running"), periods)

    def test_a_killed_recorders_python_stacks_are_known(self):
        self.assertEqual(self.periods("killed1-python.data", "sym", "-e", "python-stacks"), {("spin",): 1280000000})


class Spans1(harness.Case):
    def test_pages_blocks_and_calls(self):
        for fixture in "spans1.data", "archive1-spans":
            with self.subTest(fixture):
                path = harness.TESTS / "fixtures" / fixture
                for event in "memory", "heap":
                    rows = self.table("report", "-i", path, "-e", event, "-s", "sym", "--fold-libraries")
                    self.assertEqual({row["sym"]: int(row["period"]) for row in rows}, {"keep": 2 ** 20})
                [row] = self.table("calls", "-i", path)
                self.assertEqual((row["sym"], row["calls"], int(row["p50"]) // 10 ** 7), ("lend", "4", 15))
                [time] = re.findall(r"[\d.]+,[\d.]+", self.ptop("calls", "-i", path, "-E", 1))
                [slowest] = self.table("calls", "-i", path, "--time", time)
                self.assertEqual((slowest["calls"], slowest["max"]), ("1", row["max"]))


if __name__ == "__main__":
    harness.main()
