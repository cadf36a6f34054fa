#!/usr/bin/env python3
"""Findings on the real kernel. workloads/causes.c has the truths, and tests/bench/incidents many more."""
import json
import os
import shlex
import shutil
import time
from pathlib import Path

from harness import TESTS, Case, main, needs_root


class Why(Case):
    def findings(self, *options):
        return json.loads(self.ptop("why", "--format", "json", *options))

    @needs_root
    def test_a_lock_is_found_live_and_its_command_shows_the_holder(self):
        answer = self.findings("-N", "-o", "my file", "--", self.workload("causes.c"), "flock", 1)
        first = answer["rows"][0]
        self.assertEqual((first["kind"], first["comm"], first["sym"]), ("lock", "holder", "hold_row"))
        self.assertRegex(first["resource"], "/row$")
        self.assertIn("hold_row", self.ptop(*shlex.split(first["command"])[1:]))

    @needs_root
    def test_a_process_that_hangs_throughout_is_found_in_its_file(self):
        hung = self.spawn(self.workload("causes.c"), "deadlock", 30)
        self.wait_until(lambda: len(os.listdir(f"/proc/{hung.pid}/task")) > 3, "its threads")
        time.sleep(0.3)
        first = self.findings("-N", "-o", "perf.data", "-p", hung.pid, "--duration", 0.8)["rows"][0]
        self.assertIn("deadlock", first["text"])
        self.assertGreater(first["to"] - first["from"], 0.5)

    def test_a_sleeper_is_calm(self):
        self.assertIn("\nNothing stands out.\n", self.ptop("why", "--", "sleep", 0.6))

    def test_a_file_without_waits_says_so(self):
        self.assertRegex(self.findings("-i", TESTS / "fixtures/version1.data")["unmeasured"][0], "^waits .*--off-cpu")

    def test_mistakes(self):
        self.refused(1, "no perf.data here; 'ptop why -a'", "why")
        os.symlink(shutil.which("sleep"), "qzx-server")
        sleeper = self.spawn("./qzx-server", 30)
        self.wait_until(lambda: "qzx" in Path(f"/proc/{sleeper.pid}/comm").read_text(), "its name")
        self.refused(1, "did you mean 'qzx-server'", "why", "-p", "qzx-se")
        self.refused(2, "does not go with -i", "why", "-i", TESTS / "fixtures/version1.data", "-o", "out")
        self.refused(2, "given with -i", "why", TESTS / "fixtures/version1.data")


if __name__ == "__main__":
    main()
