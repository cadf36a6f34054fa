#!/usr/bin/env python3
"""Files that earlier versions wrote stay readable.

fixtures/version1.data is of `burn names 0.2 first second`, recorded with
`-e cpu-clock:u -F 499 --counters task-clock,page-faults`. It must never be recorded again: a new
version of the format gets a new fixture beside it.
"""
import collections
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


if __name__ == "__main__":
    harness.main()
