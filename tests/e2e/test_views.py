"""Each view and key, over recordings, where nothing moves."""
import os
import random
import re
import resource
import shutil
import tempfile
import time
import unittest
from pathlib import Path

import forge
import harness
from harness import PTOP, Terminal, needs, needs_library

_recordings = tempfile.TemporaryDirectory(prefix="ptop-recordings-")


@needs("tmux", "gcc")
class Views(harness.Case):
    def open(self, *arguments, source="burn.c", options=(), **terminal):
        """The screen over a recording of a workload, which is made once."""
        folder = Path(_recordings.name) / str(abs(hash((source, arguments))))
        if not folder.exists():
            folder.mkdir()
            program = shutil.move(self.workload(source), folder)
            self.ptop("record", "-N", "-F", 4000, "-o", folder / "perf.data", "--", program, *arguments)
        shutil.copy(folder / "perf.data", ".")
        screen = Terminal(self, PTOP, "-i", "perf.data", *options, **terminal)
        screen.wait(r"\d%")
        screen.wait("Quit")
        return screen

    def rows(self, screen):
        return [row for row in screen.screen().splitlines() if re.match(r"\s*\d+\.\d\d%", row)]

    def selected(self, screen):
        """Without colours, it is the row in reverse video that has a share."""
        return next((row for row in screen.screen("-e").splitlines() if re.search(r"\[(\d;)*7m(\x1b\[\d+m)* *\d+\.\d\d%", row)), "")

    def click(self, screen, x, y, until_x=None):
        screen.press(f"\x1b[<0;{x + 1};{y + 1}M", f"\x1b[<0;{(until_x or x) + 1};{y + 1}m")

    def open_forest(self):
        """The screen over 60,000 samples, nearly each with a stack of its own."""
        recording, chance = forge.Recording(), random.Random(1)
        recording.event("cpu-clock")
        recording.comm("forest")
        for library in range(1, 51):
            recording.map(library << 16, f"/nonexistent/lib{library}.so")
        for _ in range(60000):
            chain = [chance.randint(1, 50) << 16 | 8 for _ in range(8)]
            recording.sample(chain[0], forge.IN_USER, *chain)
        recording.save()
        screen = Terminal(self, PTOP, "-i", "perf.data", prefix="MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=65536")
        screen.wait(r"\d%.*\d%.*lib\d+.so +\[unknown")
        return screen

    @unittest.skipIf(harness.SANITIZED, "the sanitizer has its own allocator")
    def test_a_query_without_memory_leaves_the_screen_and_the_history(self):
        screen = self.open_forest()
        limits = resource.prlimit(screen.pid, resource.RLIMIT_AS)
        resource.prlimit(screen.pid, resource.RLIMIT_AS, (1, limits[1]))
        screen.press("Tab", "Tab", "Tab", "2", "7")
        screen.wait("cannot show this, but the history is still here.*memory")
        resource.prlimit(screen.pid, resource.RLIMIT_AS, limits)
        screen.press("Tab", "Tab")
        screen.wait(r"60,000 samples in view(.*\n)*.*\d%.*lib\d+.so")

    def test_an_export_is_of_the_view_at_its_key_and_is_finished_before_quitting(self):
        screen = self.open_forest()
        screen.press("X", "2", "U", "q")
        screen.wait("exit status 0")
        lines = next(Path().glob("ptop-*.folded")).read_text().splitlines()
        self.assertEqual(sum(int(line.split()[-1]) for line in lines), 60000)

    def test_top_matches_the_report_at_80_by_24(self):
        screen = self.open("mix", 0.6, size=(80, 24))
        screen.wait("Self▼ +Total +CPUs .*Object +Symbol")
        shares = self.shares()
        for symbol in ("heavy", "medium", "light"):
            self.assertAlmostEqual(screen.share(f" {symbol}"), shares[symbol], delta=0.011)

    def test_a_filter_keeps_shares_and_a_zoom_makes_its_subject_the_whole(self):
        screen = self.open("threads", 0.3)
        light = screen.share(" light")
        screen.press("/", "LIGH", "Enter")
        screen.wait_gone("heavy")
        self.assertEqual(screen.share(" light"), light)
        screen.press("t")
        screen.wait(r"all > right \(tid \d+\)")
        self.assertGreater(screen.share(" light"), 90)
        screen.press("Escape")
        screen.wait_gone(r"\(tid")
        screen.press("BSpace")
        screen.wait("heavy")

    def test_a_row_of_several_threads_offers_a_choice(self):
        screen = self.open("threads", 0.3, options=("--sort", "dso"))
        screen.press("t")
        screen.wait(r"Which thread\?(.*\n)*.* (left|right)\b(.*\n)*.* (left|right)")
        screen.press("2", "5")
        screen.wait("Symbol")
        self.assertNotEqual(bool(screen.share("heavy")), bool(screen.share("light")))

    def test_sort_keys_order_and_the_selection(self):
        screen = self.open("mix", 0.6, prefix="NO_COLOR=1", size=(120, 150))
        self.assertNotRegex(screen.screen("-e"), r"\x1b\[[34][0-8][m;]")
        screen.press("Down", "I")
        screen.wait("Self▲")
        self.assertIn("heavy", self.rows(screen)[-1])
        self.assertIn("medium", self.selected(screen))
        screen.press("F3", "ligh", "Enter")
        screen.until(lambda: "light" in self.selected(screen), "the search to select light")
        screen.press("2", "7", "4")
        screen.wait(r"CPU +Command +PID +Symbol")
        screen.press("F6")
        screen.wait(r"2 \[x\] pid")
        screen.press("2", "Escape", "U")
        screen.wait("user hidden")
        self.assertNotRegex(screen.screen(), "PID|heavy")

    def test_callers_and_callees_unfold_below_a_row(self):
        screen = self.open("mix", 0.6, options=("-K",))
        screen.press("Right")
        screen.wait(r"heavy\n.*▸ ← work")
        screen.press("Down", "Right")
        screen.wait(r"← work .*\n.*← main")
        screen.press("C", ">")
        screen.wait("Total▼")
        screen.press("/", "work", "Enter", "Right")
        screen.wait(r"→ heavy .*\n.*→ medium .*\n.*→ light")

    def test_the_tree_counts_recursion_once_in_both_directions(self):
        screen = self.open("recurse", 0.2)
        screen.press("Tab", "Tab")
        screen.wait(r"top-down(.*\n)*.* main .*\n(.*descend .*\n){5}.*heavy")
        screen.press("b", "/", "descend", "Enter")
        # The filter also lets the kernel's mas_descend and its like through, and they may come first.
        total = float(screen.wait(r"bottom-up.*\n(?:.*\n)*? +\d+\.\d+% +(\d+\.\d+)% .* descend\b")[1])
        self.assertAlmostEqual(total, self.shares("--children", column="total")["descend"], delta=0.011)
        self.assertLessEqual(total, 100)

    def test_the_flame_graph_searches_and_zooms(self):
        screen = self.open("mix", 0.6)
        screen.press("BTab", "BTab")
        screen.wait("▏heavy +▏light +▏medium")
        screen.press("F3", "medium", "Enter")
        matched = float(screen.wait(r"matched (\d+\.\d+)%")[1])
        self.assertAlmostEqual(matched, self.shares("--children", column="total")["medium"], delta=0.011)
        screen.press("Enter")
        screen.wait("^▏medium$")
        screen.press("Escape")
        screen.wait("▏heavy +▏light")
        y, row = next((y, row) for y, row in enumerate(screen.screen().splitlines()) if "▏light" in row)
        self.click(screen, row.index("light"), y)
        screen.wait("^▏light$")

    def test_counters_follow_the_window(self):
        screen = self.open("mix", 0.6)
        screen.press("BTab")
        whole = float(screen.wait(r"task-clock\S* +(\d\.\d+) s(.*\n)*.*CPU \d")[1])
        counted = sum(int(row["value"]) for row in self.table("counters") if row["event_name"].startswith("task-clock"))
        self.assertAlmostEqual(whole, counted / 1e9, delta=0.01)
        self.assertGreater(whole, 0.45)
        screen.press(*"------+")
        screen.wait(r"task-clock\S* +0\.[0-3]\d+ s")

    def test_a_spike_can_be_found_compared_and_saved(self):
        screen = self.open("spike", 3.6)
        screen.press("[")
        screen.wait(r"FROZEN(.*\n)*.*trickle")
        self.assertFalse(screen.share("surge"))
        screen.press("m", "[", "[")
        screen.until(lambda: screen.share("surge") > 40, "the spike")
        screen.press("x")
        screen.wait(r"Before +Change.*\n +\d+\.\d+% +0\.00% +\+.* surge")
        screen.press(">")
        screen.wait(r"Self +Before")
        surge = screen.share("surge")
        screen.press("s")
        screen.wait("saved")
        self.assertAlmostEqual(self.shares()["surge"], surge, delta=0.011)
        screen.press("Tab", "Tab", "Tab", "F3", "surge", "Enter")
        screen.wait(r"change \+\d\d\.\d+ +surge")

    def test_braces_put_the_window_on_each_spike(self):
        recording = forge.Recording()
        recording.event("cpu-clock")
        recording.comm("server")
        for number, name in enumerate(("calm", "early", "late"), 1):
            recording.map(number << 16, f"/missing/{name}.so")
        for tick in range(3000):
            place = 2 if 1000 <= tick < 1200 else 3 if 2200 <= tick < 2400 else 1
            if place > 1 or tick % 20 == 0:
                recording.sample(place << 16, time=10**9 + tick * 10**6)
        recording.save()
        screen = Terminal(self, PTOP, "-i", "perf.data")
        screen.wait("early.so")
        screen.press("{")
        screen.wait("spike 2 of 2")
        screen.until(lambda: (screen.share("late.so"), screen.share("early.so")) == (100, 0), "the late spike")
        screen.press("{", "x")
        screen.wait(r"Change.*\n.*\+.* early.so")
        screen.press("Space")
        screen.wait(r"\[Top\]")

    def compare_spike(self, *options):
        """The Diff view of a time without surge, against a baseline that has it."""
        screen = self.open("spike", 3.6, options=("--time", "1.3,1.7", *options))
        screen.press("m", "]", "x")
        screen.wait(r"\[Diff\]")
        return screen

    def test_a_baseline_can_be_dropped(self):
        screen = self.compare_spike()
        screen.press("M")
        screen.wait(r"samples in view.*\n.*\[Top\]")

    def test_the_diff_view_obeys_the_limits_on_rows(self):
        self.assertEqual(len(self.rows(self.compare_spike("-E", 1))), 1)
        rows = self.rows(self.compare_spike("--percent-limit", 30))
        self.assertEqual([row.split()[-1] for row in rows][:2], ["trickle", "surge"])
        self.assertEqual([row for row in rows if max(float(share[:-1]) for share in row.split()[:2]) < 30], [])

    def test_each_view_keeps_its_own_order(self):
        screen = self.compare_spike()
        screen.press("I")
        screen.wait(r"▲.*\n.* surge")
        screen.press("x", "Tab", ">", "I", "BTab")
        screen.wait(r"\[Top\].*\n.*Self▼")
        screen.press("I", "x")
        screen.wait(r"Change.*▼.*\n.* trickle")
        screen.press("x", "<", "I", "5")
        screen.wait(r"Self▼.*Object *$")

    def test_details_say_when_they_are_of_the_baseline(self):
        screen = self.compare_spike()
        screen.press("I", "Home", "i")
        screen.wait(r"surge(.*\n)*.*none in the window; in the baseline, [\d,]+ of")

    def test_details_say_when_a_row_merges_binaries(self):
        one, other = self.workload(), self.workload("burn.c", "-O2", name="other")
        self.ptop("record", "-N", "--", "sh", "-c", f"{one} brief 0.1; {other} brief 0.1")
        screen = Terminal(self, PTOP, "-i", "perf.data", "--sort", "sym")
        screen.wait("brief")
        screen.press("i")
        screen.wait("Several binaries share this name")
        screen.press("Escape", "4", "i")
        self.assertNotIn("Several", screen.wait(r"Object(.*\n)*.*Offset").string)

    def test_a_process_is_named_after_its_main_thread(self):
        screen = self.open("threads", 0.3)
        screen.press("/", "light", "Enter", "p")
        screen.wait(r"all > left \(\d+\)")

    def test_a_flame_zoom_says_when_its_frame_is_gone(self):
        screen = self.open("spike", 3.6, options=("--time", "1.3,1.7"))
        screen.press("BTab", "BTab", "F3", "surge", "Enter", "Enter", "]")
        screen.wait("zoomed to has no samples in view")
        screen.press("Escape")
        screen.wait("▏trickle")

    def exported_samples(self, screen):
        screen.press("X", "2")
        count = int(screen.wait(r"exported ([\d,]+) samples")[1].replace(",", ""))
        screen.press("C-l")
        screen.wait_gone("exported")
        return count

    def test_the_strip_and_an_export_filter_as_the_view_does(self):
        screen = self.open("threads", 0.3, options=("--sort", "sym"))
        right = next(int(row["samples"]) for row in self.table("report", "--sort", "comm") if row["comm"] == "right")
        screen.press("/", "righ", "Enter")
        screen.wait_gone("peak")
        screen.press("Tab")
        screen.wait(r"peak.*\n.*\[Threads\]")
        self.assertGreaterEqual(self.exported_samples(screen), right)
        screen.press("Tab", "/", "run_right", "Enter")
        screen.wait(r"peak.*\n.*\[Tree\].*run_right")
        self.assertAlmostEqual(self.exported_samples(screen), right, delta=right / 20)
        screen.press("Escape", "Tab", "F3", "run_right", "Enter", "Enter")
        self.assertAlmostEqual(self.exported_samples(screen), right, delta=right / 20)

    def test_a_click_beside_a_menu_only_closes_it(self):
        screen = self.open("mix", 0.6)
        screen.press("F6")
        screen.wait("Sort keys")
        self.click(screen, screen.screen().splitlines()[-1].index("Drill"), 39)
        screen.wait_gone("Sort keys")
        self.assertIn("Command", screen.screen())

    @unittest.skipIf(os.sysconf("SC_PAGESIZE") > 4096, "large pages give too few page faults")
    def test_queued_keys_act_on_whole_lines_in_a_large_window(self):
        self.ptop("record", "-N", "-m", "8M", "-e", "page-faults", "-c", 1, "--call-graph", "fp", "--", "sh", "-c",
                  "for i in $(seq 40); do dd if=/dev/zero of=/dev/null bs=1900K count=1; done; " * 7)
        self.assertGreater(sum(int(row["samples"]) for row in self.table("report", "--comms", "dd")), 50000)
        screen = Terminal(self, PTOP, "-i", "perf.data")
        screen.wait("Quit")
        screen.press("c", "Tab", "Tab")
        screen.wait(r"\[Tree\].*all > dd\n.*\n.*%")
        # A zoom that finds no line leaves the Backspace after it to undo the outer one.
        screen.press("d1\x7f" * (10 if harness.SANITIZED else 60) + "K")
        self.assertIn("all > dd,", screen.wait(".*kernel hidden")[0])

    def test_a_sequence_that_is_no_key_does_nothing(self):
        screen = self.open("mix", 0.6)
        screen.press("\x1b[1;3s", "\x1b[27;5q", "2")
        screen.wait("FILE(.*\n)*.*Command +PID +Object")

    def test_the_mouse_picks_a_range_a_column_and_a_tab(self):
        screen = self.open("spike", 3.6)
        self.click(screen, 42, 1, until_x=56)
        screen.wait("FROZEN")
        screen.until(lambda: screen.share("surge") > 80, "the spike")
        self.click(screen, screen.screen().splitlines()[4].index("Symbol"), 4)
        screen.wait("Symbol▲")
        column = chr(33 + screen.screen().splitlines()[3].index("Threads"))
        screen.press(f"\x1b[M {column}$")  # the older way to report a click
        screen.wait(r"\[Threads\]")

    @needs("g++")
    @needs_library("libiberty")
    def test_overloads_stay_distinct_and_lead_to_their_hot_line(self):
        screen = self.open(source="overloads.cc", size=(90, 24))
        screen.wait(r"Index<.*…>.*::probe\(int\)\n.*Index<.*…>.*::probe\(long\)")
        screen.press("i")
        screen.wait(r"basic_string(.*\n)*.*Build-id +[0-9a-f]{40}")
        screen.press("Escape", "a")
        screen.wait(r"\d% +overloads.cc:\d+ +total \+= i; // the hot line")
        screen.press("v")
        screen.wait_gone("the hot line")
        screen.press("Escape")
        screen.wait(r"\[Top\]")

    @needs_library("zydis")
    def test_the_shares_of_source_lines_add_up(self):
        screen = self.open("mix", 0.6, options=("-K",))
        screen.press("a")
        screen.wait(r"% +burn\.c:\d+")
        shares = re.findall(r"^ {0,4}([\d.]+)% .* burn\.c:\d+", screen.screen(), re.M)
        self.assertAlmostEqual(sum(map(float, shares)), 100, delta=2)

    @needs_library("zydis")
    def test_annotation_follows_a_call_and_comes_back(self):
        screen = self.open("mix", 0.6, options=("-K",))
        screen.press("/", "work", "Enter", "a")
        screen.wait("call .*<medium>")
        screen.press("F3", "<medium>", "Enter", "Enter")
        screen.wait(r"Share +(Callees +)?medium")
        screen.press("Escape")
        screen.wait(r"Share +(Callees +)?work")

    def test_hostile_and_wide_names_stay_text_in_their_columns(self):
        names = ("names", 0.2, "\x1b]2;x\x07\x9b", "漢字漢字")
        screen = self.open(*names)
        screen.wait(r"\\x1b\]2;x\\x07")
        first, second = (next(row for row in self.rows(screen) if name in row) for name in ("under_first", "under_second"))
        self.assertEqual(first.index("under_"), second.index("under_") + len("漢字漢字"))
        self.assertNotEqual(screen.ask("pane_title"), "x")
        plain = self.open(*names, prefix="LC_ALL=C")
        plain.wait(r"\\xe6")
        self.assertTrue(plain.screen().isascii())

    def test_preferences_apply_and_flags_win(self):
        os.makedirs(".config/ptop")
        Path(".config/ptop/config").write_text("sort = tid,sym\ncolums = none\ncolumns = samples\n")
        self.open("mix", 0.6).wait(r"Self▼ +Samples +TID +Symbol(.*\n)*.*config:2: line skipped")
        self.open("mix", 0.6, options=("--sort", "dso")).wait(r"Samples +Object *$")


@needs("tmux", "gcc")
class RandomKeys(harness.Case):
    KEYS = [*"jkgGptcd123456789<>IKULMfz[]{}+-mxeaiEChnNbvHo/", "Up", "Down", "Left", "Right", "PPage", "NPage", "End", "Enter",
            "Enter", "Tab", "Tab", "BTab", "BSpace", "BSpace", "Space", "F3", "F6", "é", "s", "X"]

    def test_no_sequence_of_keys_clicks_and_sizes_breaks_it(self):
        chance = random.Random(int(os.environ.get("SEED", 1)))
        target = self.spawn(self.workload(), "threads", 60)
        screen = Terminal(self, PTOP, "-N", "-d", 0.1, "--history", "256K", "-e", "cpu-clock,page-faults", "-p", target.pid)
        screen.wait("heavy")
        for _ in range(int(os.environ.get("ROUNDS", 60))):
            x, y = chance.randint(1, 130), chance.randint(1, 12)
            self.call(*screen.tmux, "send-keys", *chance.choices(self.KEYS, k=20), f"\x1b[<0;{x};{y}M", f"\x1b[<0;{x // 2 + 1};{y}m")
            screen.resize(*chance.choice([(80, 24), (200, 60), (3, 2), (20, 7), (chance.randint(2, 140), chance.randint(2, 40))]))
            time.sleep(0.03)
        screen.resize(120, 40)
        screen.press("Escape", "Escape")
        screen.wait(r"(LIVE|FROZEN)(.*\n)*.*Quit")
        screen.press("q")
        screen.wait("exit status 0")


if __name__ == "__main__":
    harness.main()
