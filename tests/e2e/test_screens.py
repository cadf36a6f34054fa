#!/usr/bin/env python3
"""Whole screens over a fixture, for each view at two sizes.

After a change that is meant, UPDATE_SCREENS=1 writes tests/fixtures/screens anew; read the diff.
"""
import os
import platform
import time
import unittest
from pathlib import Path

import forge
import harness
from harness import PTOP, TESTS, Terminal, needs, needs_library

SCREENS = TESTS / "fixtures/screens"
SIZES = (80, 24), (160, 50)
LOOP = """.globl _start
_start: call hot
hot: add $1, %rax
imul %rax, %rdx
jmp hot
.type _start, @function; .size _start, hot - _start
.type hot, @function; .size hot, . - hot
"""


@needs("tmux")
class Screens(harness.Case):
    maxDiff = None

    def assert_screens(self, name, *keys, file=TESTS / "fixtures/spike.data"):
        self.env["TZ"] = "UTC"
        for width, height in SIZES:
            golden = SCREENS / f"{name}-{width}x{height}.txt"
            screen = Terminal(self, PTOP, "-i", file, size=(width, height))
            screen.wait(r"\d% .*\n(.*\n)*.*Quit")
            screen.wait_gone("loading")
            screen.press(*keys)
            if os.environ.get("UPDATE_SCREENS"):
                time.sleep(0.5)
                golden.write_text(screen.screen())
            end = time.monotonic() + harness.PATIENCE / 3
            while screen.screen() != golden.read_text() and time.monotonic() < end:
                time.sleep(0.05)
            self.assertMultiLineEqual(screen.screen(), golden.read_text())

    def test_top(self):
        self.assert_screens("top")

    def test_top_with_calls_and_other_keys(self):
        self.assert_screens("top-unfolded", "3", "Right", "Down", "Right")

    def test_top_zoomed_and_filtered(self):
        self.assert_screens("top-filtered", "p", "/", "i", "Enter")

    def test_threads(self):
        self.assert_screens("threads", "Tab")

    def test_tree(self):
        self.assert_screens("tree", "Tab", "Tab")

    def test_tree_bottom_up(self):
        self.assert_screens("tree-inverted", "Tab", "Tab", "b")

    def test_flame(self):
        self.assert_screens("flame", "Tab", "Tab", "Tab", "Down", "Down")

    def test_counters(self):
        self.assert_screens("counters", "BTab")

    def test_diff(self):
        self.assert_screens("diff", "{", "x")

    def test_help(self):
        self.assert_screens("help", "Tab", "Tab", "h")

    def test_findings(self):
        self.assert_screens("findings", "!")

    def test_measure_menu(self):
        self.assert_screens("measure", "A")

    def test_sort_menu(self):
        self.assert_screens("sort", "F6", "2")

    @unittest.skipUnless(platform.machine() == "x86_64", "the instructions are those of x86-64")
    @needs("gcc")
    @needs_library("zydis")
    def test_annotate(self):
        Path("loop.s").write_text(LOOP)
        self.call("gcc", "-nostdlib", "-static", "-Wl,-z,separate-code,-Ttext=0x401000", "loop.s", "-o", "loop")
        file = forge.Recording()
        file.event("cpu-clock")
        file.comm("loop")
        file.map(0x400000, os.path.abspath("loop"))
        for address in [0x401005] * 100 + [0x401009] * 300:
            file.sample(address)
        file.save("loop.data")
        self.assert_screens("annotate", "a", file="loop.data")


if __name__ == "__main__":
    harness.main()
