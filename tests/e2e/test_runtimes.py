#!/usr/bin/env python3
"""Java, Node, Ruby and PHP, as they are already running. TEST_RUNTIME_BIN names a folder with others to try."""
import collections
import os
import re
import shutil
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

import fastcgi
import harness
from harness import OWN_PID_NAMESPACE, PTOP, TESTS, WITHOUT_BPF, Terminal, needs, needs_library, needs_root

BIN = os.environ.get("TEST_RUNTIME_BIN", "/usr/bin")
JAVA, JAVAC, NODE, RUBY, PHP = (f"{BIN}/{name}" for name in ("java", "javac", "node", "ruby", "php"))
WORKLOADS = TESTS / "e2e/workloads"
TINY_CALLS = {("tiny", "dispatch"), *(("dispatch", f"run{x}") for x in "ABC"), *((f"run{x}", f"leaf{x}") for x in "ABC")}


@unittest.skipUnless(os.uname().machine == "x86_64", "the guest has the tests for other architectures")
class Case(harness.Case):
    """A subclass has the workload's source, the words that run it, and the name of its function total()."""
    prefix, event = (), ()

    def running(self, mode, *flags, prefix=()):
        # Their compilers and collectors would take both cores from the tests that run beside these.
        target = self.spawn(*prefix, "nice", "-n", 4, self.words[0], *flags, *self.words[1:], mode, 120, stdout=subprocess.PIPE)
        while (line := target.stdout.readline()) != b"ready\n":
            self.assertTrue(line, "the workload has ended")
        return target

    def record(self, mode, *flags, seconds=1.0, options=(), prefix=()):
        """The target is gone before the file is read."""
        target = self.running(mode, *flags, prefix=prefix)
        done = self.attempt(*self.prefix, PTOP, "record", "-N", *options, "-p", target.pid, "--duration", seconds)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIsNone(target.poll())
        os.killpg(target.pid, 9)
        target.wait()
        return done.stderr

    def stacks(self, *options):
        text = self.ptop("export", "-q", "--format", "folded", "-o", "-", *self.event, *options)
        return collections.Counter({stack: int(count) for stack, count in re.findall(r"^(.*) (\d+)$", text, re.M)})

    def assert_callers(self, word, pattern, at_least=3):
        """Enough stacks have the word, most of them are whole, and each whole one has the pattern."""
        stacks = {stack: count for stack, count in self.stacks().items() if re.search(word, stack)}
        whole = {stack: count for stack, count in stacks.items() if "[broken stack]" not in stack}
        self.assertGreaterEqual(sum(whole.values()), max(at_least, sum(stacks.values()) / 2), self.stacks())
        self.assertEqual([stack for stack in whole if not re.search(pattern, stack)], [])

    def assert_hot_line(self):
        lines = (WORKLOADS / self.source).read_text("utf-8").splitlines()
        hot = next(number for number, line in enumerate(lines, 1) if "the hot line" in line)
        rows = [row for row in self.table("report", "--sort", "dso,sym,srcline") if row["sym"] == self.total]
        self.assertEqual((rows[0]["dso"], rows[0]["srcline"]), (self.source, f"{self.source}:{hot}"))

    def assert_possible_tiny_calls(self):
        calls = collections.Counter()
        for stack, count in self.stacks().items():
            names = re.sub(r"Shop\$(.)\.run", r"run\1", stack).replace("Shop.", "").split(";")
            for pair in zip(names, names[1:]):
                if re.fullmatch("dispatch|run[ABC]|leaf[ABC]", pair[1]) and pair[0] != "[broken stack]":
                    calls[pair] += count
                self.assertNotEqual(pair, ("tiny", "tiny"))
        self.assertEqual(set(calls) - TINY_CALLS, set())
        self.assertGreater(sum(calls.values()), 20)

    def wrong_share_of_churn(self, at_least=20):
        """Each made function calls even() or odd(), as its own name says. A stack that is cut is not wrong."""
        stacks, wrong = self.stacks(), 0
        for stack, count in stacks.items():
            if found := re.search(r"(even|odd)_\d+(?:\.run)?;(?:\w+[.#])?(even|odd)\b", stack):
                wrong += count * (found[1] != found[2])
        made = sum(count for stack, count in stacks.items() if re.search(r"[;.#](even|odd)\b", stack))
        self.assertGreaterEqual(made, at_least, stacks)
        return 100 * wrong / sum(stacks.values())


class EachRuntime:
    def test_a_row_has_its_file_and_line(self):
        self.record("mix")
        self.assert_hot_line()

    @needs("perf")
    def test_native_frames_stay_for_perf_and_on_request(self):
        self.record("mix", seconds=0.5)
        self.assertEqual(len(self.perf_samples()), sum(self.stacks().values()))
        self.assertFalse(any(self.total in stack.split(";") for stack in self.stacks("--native")))
        self.record("mix", seconds=0.3, options=["--native"])
        self.assertFalse(any(self.total in stack.split(";") for stack in self.stacks()))

    @needs("tmux")
    def test_the_screen_shows_its_source(self):
        screen = Terminal(self, PTOP, "-d", 0.2, "-p", self.running("mix").pid, size=(160, 40))
        screen.press("F4", "total", "Enter")
        screen.wait(rf"%.*{re.escape(self.total)}")
        screen.press("a")
        screen.wait(r"total\(.*\n(.*\n){0,2}.*%.*the hot line")

    @needs_root
    def test_in_namespaces_of_its_own(self):
        self.record("mix", prefix=("unshare", "--user", "--map-root-user", *OWN_PID_NAMESPACE[1:]))
        self.assert_hot_line()

    def test_an_archive_has_its_frames(self):
        self.ptop("record", "-N", "--archive", "archive", "-p", self.running("mix").pid, "--duration", 1)
        self.assertIn(self.total.replace("\\", "\\\\"), self.ptop("report", "-i", "archive", "--format", "tsv"))


@needs(JAVA, JAVAC)
class Java(EachRuntime, Case):
    source, total = "Shop.java", "Shop$Cart.total"

    @classmethod
    def setUpClass(cls):
        classes = tempfile.TemporaryDirectory(prefix="ptop-classes-")
        cls.addClassCleanup(classes.cleanup)
        subprocess.run([JAVAC, "-encoding", "UTF-8", "-d", classes.name, WORKLOADS / cls.source], check=True)
        # Nothing could get names from such a JVM by asking, and any SIGQUIT would end it.
        cls.words = JAVA, "-Xrs", "-XX:+DisableAttachMechanism", "-XX:+PerfDisableSharedMem", "-cp", classes.name, "Shop"

    def setUp(self):
        super().setUp()
        Path("src").mkdir()
        shutil.copy(WORKLOADS / self.source, "src")

    def test_methods_stand_among_the_native_frames_in_each_tier(self):
        for flag in "-Xint", "-XX:TieredStopAtLevel=1", "-XX:+UseG1GC":
            self.record("mix", flag, options=["--attach-jvm"])
            root = r"^(main|java);.*JavaMain;.*call_helper[^;]*;Shop\.main;Shop\.serve;Shop\.mix;"
            self.assert_callers(r"Cart\.total", root + r"Shop\$Cart\.total")
            self.assert_callers("größe", root + r"Shop\.lambda\$mix\$0;Shop\.größe")

    def test_tiny_calls_give_only_possible_stacks(self):
        for flags in (["-XX:-Inline"], ["-XX:-Inline", "-XX:+PreserveFramePointer"],
                      ["-XX:CompileCommand=exclude,Shop::dispatch"]):
            self.record("tiny", *flags, options=["-F", 4000])
            self.assert_possible_tiny_calls()

    def test_unloaded_classes_do_not_lend_their_names(self):
        for mode in "churn", "purge":
            self.record(mode, "-XX:+UseSerialGC", "-Xmx16m", seconds=2)
            self.assertLess(self.wrong_share_of_churn(at_least=20 if mode == "churn" else 0), 2)

    def test_a_deep_stack_is_whole(self):
        self.record("deep")
        self.assert_callers("recurse;Shop.größe", r"Shop\.serve(;Shop\.recurse){401};Shop\.größe")

    def test_blocked_threads_have_their_frames_and_whole_names(self):
        self.record("stuck", options=["--off-cpu"])
        # On a busy machine, a thread that wakes may also have to wait for a CPU.
        rows = {row["comm"]: row for row in self.table("report", "-e", "offcpu-time", "--sort", "comm,sym,wait,resource")
                if row["wait"] != "cpu"}
        customers = [rows[f"customer at the counter {n}"] for n in range(3)]
        self.assertEqual({(row["sym"], row["wait"]) for row in customers}, {("Shop.lookup", "lock")})
        # One of them wakes now and then, and those waits are on its own condition.
        self.assertLessEqual(len({row["resource"] for row in customers}), 2)
        self.assertEqual(rows["keeper of the stock room"]["wait"], "sleep")
        self.assertIn("Shop.listen", self.ptop("export", "-e", "offcpu-time", "--format", "folded", "-o", "-"))

    def assert_monitor_leads_to_holder(self, mode):
        self.record(mode, seconds=1.5, options=["--off-cpu"])
        totals = self.shares("--blame", "Shop.lookup", "--children", column="total")
        self.assertGreater(totals["Shop.restock"], 60, totals)

    def test_a_monitor_that_is_never_left_leads_to_its_holder(self):
        self.assert_monitor_leads_to_holder("stuck")

    @needs_root
    @needs_library("libbpf")
    def test_a_monitor_that_changes_hands_leads_to_its_holder(self):
        self.assert_monitor_leads_to_holder("contend")

    def test_a_resumed_virtual_thread_is_marked(self):
        version = re.search(r'version "(\d+)', self.attempt(JAVA, "-version").stderr)
        if int(version[1]) < 21:
            self.skipTest("this Java has no virtual threads")
        self.assertIn("virtual threads", self.record("virtual"))
        self.assertRegex(self.stacks().most_common(1)[0][0], r"\[broken stack\];(Shop.*;)?Shop\.resumed")

    @needs_root
    def test_without_bpf(self):
        self.prefix = WITHOUT_BPF
        self.record("mix", seconds=2)
        self.assert_callers(r"Cart\.total", r"Shop\.main;Shop\.serve;Shop\.mix;Shop\$Cart\.total")


@needs(NODE)
class Node(EachRuntime, Case):
    source, total, words = "shop.js", "total", (NODE, WORKLOADS / "shop.js")

    def assert_mix_has_its_callers(self):
        self.assert_callers(";total", ";serve;mix;total")
        self.assert_callers("bySize", ";serve;mix;(sort;)?bySize")
        self.assert_callers("numbers", ";serve;mix;(next;)?numbers")
        self.assert_hot_line()

    def test_functions_and_lines_in_each_tier(self):
        for flags in ["--jitless"], ["--always-sparkplug", "--max-optimized-bytecode-size=0"], []:
            self.record("mix", *flags, *self.without_maglev())
            self.assert_mix_has_its_callers()

    def without_maglev(self):
        return ["--no-maglev"] if "--maglev " in self.call(NODE, "--v8-options") else []

    def test_tiny_calls_give_only_possible_stacks(self):
        for flags in ["--no-turbo-inlining"], ["--max-optimized-bytecode-size=0"]:
            self.record("tiny", *flags, *self.without_maglev(), options=["-F", 4000])
            self.assert_possible_tiny_calls()

    def test_fresh_closures_keep_their_own_names(self):
        self.record("closures", *self.without_maglev())
        self.assertEqual(self.wrong_share_of_churn(), 0)

    def test_collected_code_seldom_lends_its_name(self):
        for mode in "churn", "purge":
            self.record(mode, "--expose-gc", seconds=2)
            self.assertLess(self.wrong_share_of_churn(at_least=20 if mode == "churn" else 0), 2)

    def test_a_worker_thread(self):
        self.record("thread", seconds=1.5)
        self.assert_callers(";total", "Worker::Run.*;serve;mix;total")

    def test_a_blocked_thread(self):
        self.record("nap", options=["--off-cpu"])
        self.event = "-e", "offcpu-time"
        self.assert_callers(";nap", ";serve;nap", 1)

    def test_a_launched_script_gets_no_flag(self):
        Path("short.js").write_text("""function brief() { let sum = 0; for (let n = 0; n < 1e5; n++) sum ^= n * 31; return sum; }
            while (process.cpuUsage().user < 250000) brief();
            console.log(process.execArgv.length);""")
        self.assertEqual(self.record_short_run("brief", NODE, "short.js"), "0\n")
        self.assertGreater(self.shares()["brief"], 10)


class WalkedAtTheSample(EachRuntime):
    def test_code_that_reuses_memory_keeps_its_own_name(self):
        self.record("churn")
        self.assertEqual(self.wrong_share_of_churn(), 0)

    def test_a_stack_beyond_the_limit_is_marked(self):
        self.record("deep", seconds=0.3)
        self.assertRegex(self.stacks().most_common(1)[0][0], r"^[^;]*;\[broken stack\];(Object#)?recurse;")

    def test_a_blocked_thread(self):
        self.record("nap", options=["--off-cpu"])
        self.event = "-e", "offcpu-time"
        self.assert_callers("nap", r"serve;(Object#)?nap", 1)

    def test_a_launched_script_of_a_tenth_of_a_second(self):
        self.record_short_run(self.total, *self.words, "mix", 0.1)
        self.assert_callers(re.escape(self.total), "serve;.*mix;")


@needs(RUBY)
class RubyCase(Case):
    source, total, words = "shop.rb", "Store::Cart#total", (RUBY, WORKLOADS / "shop.rb")


@needs_root
@needs_library("libbpf")
class Ruby(WalkedAtTheSample, RubyCase):
    def test_methods_blocks_fibers_and_libraries_with_and_without_the_jit(self):
        for flags in [], ["--yjit"]:
            self.record("mix", *flags, options=["-F", 2000])
            root = "^ruby;<main>;Object#serve;Object#mix;"
            self.assert_callers("#total", root + "Store::Cart#total")
            self.assert_callers(r"\.create", root + r"Store::Cart\.create", 1)
            self.assert_callers("in Store::Sorting", root + "Store::Sorting#by_size;(Array#each;)?block in Store::Sorting#by_size", 1)
            self.assert_callers("levels", r"^ruby;block in Object#mix;(Kernel#loop;)?block \(2 levels\) in Object#mix")
            self.assert_callers(";deflate(;|$)", root + "Object#squeeze;.*deflate")

    def test_threads_and_forked_workers(self):
        self.record("thread", seconds=0.5)
        self.assert_callers("#total", "^[^;]*;block in Object#thread;Object#mix;Store::Cart#total", 50)
        self.record("child", seconds=0.5)
        self.assert_callers("#total", ";block in Object#child;Object#mix;Store::Cart#total", 50)


@needs(PHP)
class PhpCase(Case):
    source, total, words = "shop.php", "Store\\Cart::total", (PHP, WORKLOADS / "shop.php")

    def assert_hot_line(self):
        self.total = self.total.replace("\\", "\\\\")
        super().assert_hot_line()


@needs_root
@needs_library("libbpf")
class Php(WalkedAtTheSample, PhpCase):
    def test_functions_generators_and_fibers_with_and_without_the_jit(self):
        for jit in "disable", "function", "tracing":
            self.record("mix", "-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M", f"-dopcache.jit={jit}")
            root = r"^php[^;]*;\{main\};serve;mix;"
            self.assert_callers("::total", root + r"Store\\Cart::total")
            self.assert_callers("by_size", root + "usort;by_size")
            self.assert_callers("numbers;spin", root + "numbers;spin")
            self.assert_callers("respond;spin", root + "Fiber::(resume|start);respond;spin")
            self.assert_callers("array_search", root + "array_search")

    def test_generators_that_delegate_are_callers(self):
        self.record("delegate", seconds=0.5)
        self.assert_callers("numbers;spin", ";serve;delegate;outer;middle;numbers;spin", 100)

    def test_the_workers_of_php_fpm(self):
        server, path = next(Path("/usr/sbin").glob("php-fpm*"), None), os.path.abspath("fpm")
        if not server:
            self.skipTest("php-fpm is not installed")
        Path("fpm.conf").write_text(fastcgi.configuration(path))
        master = self.spawn(server, "-FR", "-y", "fpm.conf")
        self.wait_until(Path(path).exists, "its socket")
        recorder = self.recorder("-N", "-p", master.pid)
        clients = [threading.Thread(target=fastcgi.request, args=[path], kwargs={
            "SCRIPT_FILENAME": str(WORKLOADS / self.source), "MODE": "mix", "SECONDS": "0.5"}) for _ in range(4)]
        for client in clients:
            client.start()
        for client in clients:
            client.join()
        self.finish(recorder)
        self.assert_callers("::total", r"^php-fpm[^;]*;\{main\};serve;mix;Store\\Cart::total", 50)


class ReadFromOutside:
    prefix = WITHOUT_BPF

    def test_its_stacks_are_an_event_of_their_own(self):
        self.assertIn(self.event[1], self.record("mix", seconds=2))
        self.assert_callers(re.escape(self.total), "serve;(Object#)?mix;")


@needs_root
class RubyFromOutside(ReadFromOutside, RubyCase):
    event = "-e", "ruby-stacks"


@needs_root
class PhpFromOutside(ReadFromOutside, PhpCase):
    event = "-e", "php-stacks"


if __name__ == "__main__":
    harness.main()
