#!/usr/bin/env python3
"""Python functions from an unmodified interpreter. TEST_PYTHON names another one to try."""
import collections
import os
import re
import shutil
import sqlite3
import subprocess
import unittest
from pathlib import Path

import harness
from harness import PTOP, TESTS, WITHOUT_BPF, Terminal, needs, needs_library, needs_root

PYTHON = os.environ.get("TEST_PYTHON", "/usr/bin/python3")
SHOP = TESTS / "e2e/workloads/shop.py"
HOT_LINE = next(n for n, line in enumerate(SHOP.read_text("utf-8").splitlines(), 1) if "the hot line" in line)


def python_can(code):
    return subprocess.run([PYTHON, "-c", code], capture_output=True).returncode == 0


@needs(PYTHON)
class Python(harness.Case):
    prefix, event = (), ()

    def record(self, mode, seconds=1.0, options=(), flags=()):
        self.call(*self.prefix, PTOP, "record", "-N", *options, "--", PYTHON, *flags, SHOP, mode, seconds)

    def running(self, mode, prefix=()):
        target = self.spawn(*prefix, PYTHON, SHOP, mode, 120, stdout=subprocess.PIPE)
        target.stdout.readline()
        return target

    def stacks(self, *options):
        text = self.ptop("export", "-q", "--format", "folded", "-o", "-", *self.event, *options)
        return collections.Counter({stack: int(count) for stack, count in re.findall(r"^(.*) (\d+)$", text, re.M)})

    def assert_callers(self, word, pattern, at_least=3):
        """Enough stacks have the word, and each of them has the pattern."""
        stacks = {stack: count for stack, count in self.stacks().items() if re.search(word, stack)}
        self.assertGreaterEqual(sum(stacks.values()), at_least, self.stacks())
        # While the kernel replaces a page, the frames in it cannot be read, and the stack is marked.
        self.assertEqual([stack for stack in stacks
                          if not re.search(pattern, stack) and not re.search(r"\[broken stack].*_fault", stack)], [])


@needs_root
@needs_library("libbpf")
class AtTheSample(Python):
    def test_one_tree_has_functions_generators_coroutines_and_libraries(self):
        self.record("mix")
        root = r"^python[^;]*;<module>;serve;mix;"
        self.assert_callers(r"total(;|$)", root + r"(Cart\.)?total")
        self.assert_callers("größe", root + "größe")
        self.assert_callers("by_size;spin", root + "by_size;spin")
        self.assert_callers("numbers;spin", root + "numbers;spin")
        self.assert_callers("respond;spin", root + r"run;.*_run;.*respond;spin")
        self.assert_callers("deflate(;|$)", root + ".*deflate")
        self.assertFalse([stack for stack in self.stacks() if "serve" in stack and "_PyEval_" in stack])

    def test_a_row_has_its_file_and_line(self):
        self.record("mix")
        rows = [row for row in self.table("report", "--sort", "dso,sym,srcline") if row["sym"].endswith("total")]
        self.assertEqual((rows[0]["dso"], rows[0]["srcline"]), ("shop.py", f"shop.py:{HOT_LINE}"))

    @needs("perf")
    def test_native_frames_stay_for_perf_and_on_request(self):
        self.record("mix", 0.5)
        self.assertEqual(len(self.perf_samples()), sum(self.stacks().values()))
        self.assertTrue(any("_PyEval_EvalFrameDefault" in stack for stack in self.stacks("--native")))
        self.assertFalse(any(";serve" in stack for stack in self.stacks("--native")))
        for options in ["--native"], ["--call-graph", "fp"]:
            self.record("mix", 0.3, options)
            self.assertFalse(any(";serve" in stack for stack in self.stacks()))

    def test_dwarf_mode_has_them_too(self):
        self.record("mix", 0.5, ["--call-graph", "dwarf"])
        self.assert_callers("größe", ";<module>;serve;mix;größe")

    def test_threads_and_forked_workers(self):
        self.record("in_thread", 0.5)
        self.assert_callers("größe", r"^[^;]*;(Thread\.)?_bootstrap;.*run;größe", 100)
        self.record("in_child", 0.5)
        self.assert_callers("größe", ";serve;in_child;größe", 100)

    @unittest.skipUnless(python_can("import _testcapi"), "this Python has no _testcapi")
    def test_a_subinterpreter(self):
        self.record("in_subinterpreter")
        self.assert_callers(";inner$", ";serve;in_subinterpreter;.*<module>;inner")

    def test_a_script_of_a_tenth_of_a_second(self):
        self.record("größe", 0.06)
        self.assert_callers("größe", ";<module>;serve;größe", 10)

    def test_code_that_reuses_memory_keeps_its_own_name(self):
        self.record("churn")
        self.assert_callers(";even(;|$)", r";even_\d*[02468];even", 50)
        self.assert_callers(";odd(;|$)", r";odd_\d*[13579];odd", 50)

    def test_a_stack_beyond_the_limit_is_marked(self):
        self.record("deep", 0.3)
        self.assert_callers("recurse;spin", r"^[^;]*;\[broken stack\];recurse;")

    @unittest.skipUnless(python_can("import sys; sys.activate_stack_trampoline('perf')"), "this Python has no -X perf")
    def test_trampolines_do_not_double_the_frames(self):
        self.record("größe", 0.5, flags=["-X", "perf"])
        self.assert_callers("größe;.*spin", ";<module>;serve;größe;spin")

    @needs("unshare")
    def test_in_a_container(self):
        box = self.running("mix", harness.OWN_PID_NAMESPACE)
        pid = Path(f"/proc/{box.pid}/task/{box.pid}/children").read_text().split()[0]
        self.ptop("record", "-N", "-p", pid, "--duration", 0.5)
        self.assert_callers("größe", ";<module>;serve;mix;größe")

    def test_an_unknown_version_is_not_guessed_at(self):
        Path("python3.c").write_text("""#include <time.h>
            unsigned long Py_Version = 0x036300f0, _PyRuntime[64], PyCode_Type[64];
            void _PyEval_EvalFrameDefault(void) { while (clock() < CLOCKS_PER_SEC / 3); }
            int main(void) { _PyEval_EvalFrameDefault(); }""")
        self.call("gcc", "-rdynamic", "python3.c", "-o", "python3")
        self.assertIn("Python 3.99 is shown by its native frames", self.attempt(PTOP, "record", "-N", "./python3").stderr)

    def test_exports_have_files_and_lines(self):
        self.record("mix", 0.5)
        self.ptop("export", "-o", "out.svg")
        self.assertIn("shop.py", Path("out.svg").read_text("utf-8"))
        self.ptop("export", "--format", "sqlite", "-o", "out.db")
        with sqlite3.connect("out.db") as database:
            self.assertIn(("größe",), database.execute("SELECT name FROM symbols").fetchall())
        database.close()

    @needs("tmux")
    def test_the_screen_leads_to_the_hot_line_and_saves_it(self):
        script = shutil.copy(SHOP, ".")
        os.chmod(".", 0o755)
        target = self.spawn(PYTHON, os.path.abspath(script), "mix", 120, stdout=subprocess.PIPE)
        target.stdout.readline()
        ptop = Terminal(self, PTOP, "-N", "-p", target.pid, size=(80, 24))
        ptop.wait(r"shop\.py +(Cart\.)?total")
        ptop.press("y")
        ptop.wait("_PyEval_")
        ptop.press("y", "/", "total", "Enter")
        ptop.wait_gone("spin")
        ptop.press("Home", "a")
        ptop.wait(rf"\d.* {HOT_LINE} +value = \(value")
        ptop.press("Escape", "s")
        ptop.wait("saved")
        os.remove(script)
        self.assertIn("shop.py", self.shares(key="dso"))


@needs_root
@needs("setpriv")
class FromOutside(Python):
    prefix, event = WITHOUT_BPF, ("-e", "python-stacks")

    def test_stacks_are_a_stream_of_their_own_and_marked(self):
        self.record("mix", 2)
        self.assert_callers("größe;spin", "^[^;]*;<module>;serve;mix;größe;spin$")
        self.assert_callers("total$", r"^[^;]*;<module>;serve;mix;(Cart\.)?total$")
        self.assertIn("less exact", self.ptop("report", *self.event))

    @needs("tmux")
    def test_the_screen_turns_to_them(self):
        ptop = Terminal(self, *WITHOUT_BPF, PTOP, "-N", "-p", self.running("in_thread").pid)
        ptop.wait(r"shop\.py +spin")
        ptop.press("s")
        ptop.wait("saved")
        self.assert_callers("spin", "run;größe;spin$", 1)


if __name__ == "__main__":
    harness.main()
