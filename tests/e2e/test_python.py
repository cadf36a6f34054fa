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
        self.record("in_thread")
        self.assert_callers("größe", r"^[^;]*;(Thread\.)?_bootstrap;.*run;größe", 100)
        self.record("in_child")
        self.assert_callers("größe", ";serve;in_child;größe", 100)

    @unittest.skipUnless(python_can("import _testcapi"), "this Python has no _testcapi")
    def test_a_subinterpreter(self):
        self.record("in_subinterpreter")
        self.assert_callers(";inner$", ";serve;in_subinterpreter;.*<module>;inner")

    def test_a_script_of_a_tenth_of_a_second(self):
        self.record_short_run("größe", PYTHON, SHOP, "größe", 0.06)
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

    def test_threads_have_the_names_that_the_program_gave_them(self):
        self.record("named_threads", 0.1)
        names = {stack.split(";")[0] for stack in self.stacks() if stack.endswith(";spin")}
        self.assertLessEqual({"indexer", "mailer"}, names)
        self.assert_callers("größe", "^(python|Thread-)")

    def test_threads_of_a_millisecond_have_their_own_whole_names(self):
        self.record("brief_threads")
        for parity in "even", "odd":
            self.assert_callers(f"run;{parity};spin", f"^a.rather.long.name,.{parity};", 50)

    def test_the_collector_is_a_frame_of_the_thread_that_collects(self):
        self.record("collect")
        self.assert_callers("garbage collector", r";serve;collect;|;_find_and_load|_bootstrap", 20)
        collecting = sum(count for stack, count in self.stacks().items() if "größe;spin;[garbage" in stack)
        self.assertLess(collecting, 0.1 * sum(count for stack, count in self.stacks().items() if "größe" in stack))

    def test_scripts_that_run_in_turn_keep_their_files(self):
        # The first round can begin before ptop has loaded its program for Python.
        self.record("scripts", 0.6)
        self.assertLessEqual({f"job{number}.py" for number in range(10, 20)}, set(self.shares(key="dso")))

    def test_a_long_function_has_its_lines(self):
        self.record("long_function")
        lines = self.shares(key="srcline")
        self.assertGreater(lines["long.py:3002"], 30)
        self.assertEqual(lines["long.py:0"], 0)

    def test_the_main_thread_is_found_behind_thousands(self):
        target = self.running("crowd")
        target.stdout.readline()
        self.ptop("record", "-N", "-p", target.pid, "--duration", 0.5)
        self.assert_callers(";spin$", ";<module>;serve;crowd;spin$", 100)

    def test_files_of_one_name_are_told_apart(self):
        for package in "shop", "blog":
            os.mkdir(package)
            Path(package, "views.py").write_text("def index():\n    for _ in range(10**7): pass\n")
        self.ptop("record", "-N", PYTHON, "-c", "import shop.views, blog.views; shop.views.index(); blog.views.index()")
        self.assertLessEqual({"shop/views.py:2", "blog/views.py:2"}, set(self.shares(key="srcline")))
        self.assertEqual(set(self.shares("--dsos", "views.py", key="dso")), {"shop/views.py", "blog/views.py"})
        self.ptop("export", "-o", "out.svg")
        self.assertEqual(sorted(re.findall(r"<title>index in .*?(\w+)/views", Path("out.svg").read_text("utf-8"))),
                         ["blog", "shop"])

    @unittest.skipUnless(python_can("import greenlet"), "this Python has no greenlet")
    def test_a_greenlet_keeps_its_own_time(self):
        self.record("in_greenlet")
        self.assert_callers("total", r"<lambda>;(Cart\.)?total($|;[^;]*(sysvec|interrupt|alloc|free|fault|mem))", 200)

    @unittest.skipUnless(python_can("import sys; assert sys._jit.is_available()"), "this Python has no JIT")
    def test_compiled_code_counts_as_its_function(self):
        self.env["PYTHON_JIT"] = "1"
        said = self.attempt(PTOP, "record", "-N", "-p", self.running("mix").pid, "--duration", 1).stderr
        self.assertNotIn("perf map", said + self.attempt(PTOP, "report").stderr)
        self.assert_callers("total", r";serve;mix;Cart\.total(?!;\[unknown)", 30)

    @unittest.skipUnless(python_can("import sys; assert getattr(sys, '_is_gil_enabled', lambda: 1)()"), "it has no GIL")
    def test_waits_for_the_gil_are_told_from_those_for_a_lock(self):
        for prefix in (), WITHOUT_BPF:
            with self.subTest(prefix=prefix):
                self.call(*prefix, PTOP, "record", "-N", "--off-cpu", "--", PYTHON, SHOP, "named_threads", 1)
                rows = self.table("report", "-e", "offcpu-time", "--no-children", "--sort", "sym,wait")
                kinds = {row["wait"] for row in rows if row["sym"] == "spin"}
                self.assertIn("gil", kinds)
                self.assertNotIn("lock", kinds)
                self.assertIn("lock", {row["wait"] for row in rows if re.search("join|tstate_lock", row["sym"])})

    def test_a_wait_in_an_extension_is_its_python_callers(self):
        Path("slow.c").write_text("#include <unistd.h>\nint fetch(void) { return usleep(300000) + 1; }")
        self.call("gcc", "-shared", "-fPIC", "slow.c", "-o", "slow.so")
        self.ptop("record", "-N", "--off-cpu", PYTHON, "-c",
                  "import ctypes\ndef query(): ctypes.CDLL('./slow.so').fetch()\nquery()")
        self.assertEqual(self.shares("-e", "offcpu-time", "--no-children").most_common(1)[0][0], "query")

    @needs("tmux")
    def test_a_source_that_has_changed_is_not_shown_as_if_it_had_run(self):
        script = Path(shutil.copy(SHOP, ".")).absolute()
        os.chmod(".", 0o755)
        target = self.spawn(PYTHON, script, "mix", 120, stdout=subprocess.PIPE)
        target.stdout.readline()
        ptop = Terminal(self, PTOP, "-N", "-p", target.pid)
        ptop.wait("total")
        ptop.press("/", "total", "Enter")
        ptop.wait_gone("spin")
        for text, warning in ((SHOP.read_text("utf-8").replace("1009", "1013"), "newer than the process"),
                              ("\n" + SHOP.read_text("utf-8"), "not the one that ran")):
            script.write_text(text, "utf-8")
            ptop.press("Home", "a")
            ptop.wait(warning)
            self.assertEqual("value =" in ptop.screen(), "newer" in warning)
            ptop.press("Escape")

    @needs("tmux")
    def test_a_release_that_a_symlink_has_replaced_is_warned_of(self):
        os.chmod(".", 0o755)
        for release in "old", "new":
            os.mkdir(release)
            shutil.copy(SHOP, release)
        os.symlink("old", "current")
        target = self.spawn(PYTHON, os.path.abspath("current/shop.py"), "mix", 120, stdout=subprocess.PIPE)
        target.stdout.readline()
        ptop = Terminal(self, PTOP, "-N", "-p", target.pid)
        ptop.wait("total")
        ptop.press("/", "total", "Enter")
        ptop.wait_gone("spin")
        ptop.press("Home", "a")
        ptop.wait("value =")
        self.assertNotIn("may not", ptop.screen())
        os.remove("current")
        os.symlink("new", "current")
        ptop.press("Escape", "a")
        ptop.wait("newer than the process")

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


HOST = """#include <Python.h>
#include <time.h>
__attribute__((noinline)) void physics(void) { while (clock() < CLOCKS_PER_SEC / 2) for (volatile int i = 0; i < 99999; i++); }
static PyObject *step(PyObject *self, PyObject *none) { physics(); return PyLong_FromLong(0); }
static PyMethodDef methods[] = { { "step", step, METH_NOARGS }, { 0 } };
static struct PyModuleDef module = { PyModuleDef_HEAD_INIT, "host", 0, -1, methods };
static PyObject *make(void) { return PyModule_Create(&module); }
PyTypeObject *volatile used;
int main(int count, char **words)
{
    used = &PyCode_Type; /* The linker copies it into a program that is not position-independent. */
    if (count == 1)
        return physics(), 0;
    PyImport_AppendInittab("host", make);
    Py_Initialize();
    return PyRun_SimpleString(words[1]) != 0;
}"""
TICK = "import host\ndef tick(): host.step()\ntick()"
VERSION, INCLUDE, ARCHIVES = subprocess.run(
    ["/usr/bin/python3", "-c", "import sysconfig; print(*sysconfig.get_config_vars('VERSION', 'INCLUDEPY', 'LIBPL'))"],
    capture_output=True, text=True).stdout.split() or ("", "", "")


@needs_root
@needs_library("libbpf")
@unittest.skipUnless(Path(INCLUDE, "Python.h").exists(), "Python's headers are not installed")
class Embedded(Python):
    static = f"{ARCHIVES}/libpython{VERSION}.a", "-lm", "-lz", "-lexpat"

    def build(self, *libraries):
        Path("host.c").write_text(HOST)
        self.call("gcc", "-O2", "-fno-pie", "-no-pie", f"-I{INCLUDE}", "host.c", *libraries, "-o", "game")

    def play(self, *script, prefix=()):
        return self.attempt(*prefix, PTOP, "record", "-N", "./game", *script).stderr

    def assert_game(self):
        self.play(TICK)
        self.assert_callers("tick.*physics", r"^game;_start;.*;main;<module>;tick;step;physics", 200)

    def test_a_static_host_keeps_its_functions_whatever_it_exports(self):
        # The last has its segments at different distances from their offsets, as BOLT leaves them.
        for flags in ["-Wl,-E"], [], ["-Wl,--section-start=.text=0x10000000"]:
            with self.subTest(flags=flags):
                self.build(*self.static, *flags)
                self.assert_game()

    def test_a_host_without_any_symbols_is_explained(self):
        self.build(*self.static, "-s")
        self.assertIn("the Python in game is shown by its native frames", self.play(TICK))

    def test_a_library_of_another_name_whose_variable_was_copied(self):
        name = f"libpython{VERSION}.so.1.0".encode()
        library = Path(ARCHIVES, f"libpython{VERSION}.so").read_bytes()
        other = name.replace(b"python", b"engine")
        Path(other.decode()).write_bytes(library.replace(name, other))
        self.build(f"./{other.decode()}", f"-Wl,-rpath,{os.getcwd()}")
        self.assert_game()

    def test_a_page_of_the_library_that_is_mapped_again_does_no_harm(self):
        self.build(f"-lpython{VERSION}")
        target = self.spawn("./game", """import mmap, os
line = next(line for line in open("/proc/self/maps") if " r-xp " in line and "libpython" in line).split()
gaps = [mmap.mmap(-1, 4096) for _ in range(2000)]
page = mmap.mmap(os.open(line[-1], 0), 4096, mmap.MAP_PRIVATE, 5, offset=int(line[2], 16) + 65536)
def tick():
    print(flush=True)
    while True: pass
tick()""", stdout=subprocess.PIPE)
        target.stdout.readline()
        self.ptop("record", "-N", "-p", target.pid, "--duration", 0.4)
        self.assert_callers("tick", ";<module>;tick", 100)

    @needs("setpriv")
    def test_a_program_that_only_links_python_gets_no_word_of_it(self):
        self.build(f"-lpython{VERSION}")
        for prefix in (), WITHOUT_BPF:
            self.assertNotRegex(self.play(prefix=prefix), "(?i)python")

    def test_an_interpreter_that_never_gives_a_frame_is_explained(self):
        Path("python3.c").write_text("""#include <time.h>
            unsigned long Py_Version = 0x030b00f0, _PyRuntime[256] = { 1 }, PyCode_Type[64];
            void _PyEval_EvalFrameDefault(void) { while (clock() < CLOCKS_PER_SEC) for (volatile int i = 0; i < 99999; i++); }
            int main(void) { _PyEval_EvalFrameDefault(); }
            __asm__(".text; .skip 300000");""")
        self.call("gcc", "-rdynamic", "python3.c", "-o", "python3")
        self.assertIn("finds none of its frames", self.attempt(PTOP, "record", "-N", "./python3").stderr)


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
