#!/usr/bin/env python3
"""Other people's recordings give the counts that perf gives.

$PTOP_CORPUS is a folder of NAME.data files, each with a NAME.data.expected.tsv whose lines hold
event position, comm, object, samples and period.
"""
import os
import unittest
from pathlib import Path

import harness

CORPUS = Path(os.environ.get("PTOP_CORPUS", harness.ROOT.parent / "shared/corpus")).resolve()
COLUMNS = "event", "comm", "dso", "samples", "period"


@unittest.skipUnless(CORPUS.is_dir(), "there is no corpus; set PTOP_CORPUS")
class Corpus(harness.Case):
    def test_counts_are_perfs(self):
        tables = sorted(CORPUS.glob("*.expected.tsv"))
        self.assertTrue(tables)
        for table in tables:
            file = str(table).removesuffix(".expected.tsv")
            with self.subTest(table.name):
                rows = self.table("report", "-i", file, "--sort", "comm,dso")
                self.assertEqual(sorted("\t".join(row[name] for name in COLUMNS) for row in rows),
                                 sorted(table.read_text().splitlines()))
                self.ptop("report", "-i", file, "--children", "-g")


if __name__ == "__main__":
    harness.main()
