#!/usr/bin/env python3
"""Where a change begins, and the flame graphs of changes and of waits, from fixture files."""
import shutil
from pathlib import Path
from xml.etree import ElementTree

from harness import PTOP, TESTS, Case, Terminal, main, needs

SVG = "{http://www.w3.org/2000/svg}"
SPIKE = TESTS / "fixtures/spike.data"
WAITS = TESTS / "fixtures/waits1.data"
# Only trickle runs in the first of these times, and only surge in the second.
CALM, SURGE = "0.2,0.9", "1.3,1.7"
SIDES = SPIKE, "--before", CALM, "--after", SURGE


def read_graph(path):
    """The lines above the graph as one text, and the width of the frames of each tooltip."""
    picture = ElementTree.parse(path).getroot()
    notes = "\n".join(text.text or "" for text in picture.findall(f"{SVG}text"))
    return notes, {title.text: float(box.get("width")) for title, box, _ in picture.find(f"{SVG}g")}


def tips(frames, name):
    return [tip for tip in frames if tip.startswith(f"{name} (")]


class Commands(Case):
    def test_totals_lead_with_where_the_change_begins(self):
        rows = self.table("diff", *SIDES, "--children")
        self.assertEqual([(row["sym"], row["begins"]) for row in rows if row["begins"]],
                         [("surge", "new"), ("trickle", "gone")])
        self.assertEqual(rows[0]["sym"], "surge")
        self.assertEqual(list(rows[0]), [*self.table("diff", *SIDES)[0], "begins"])
        self.assertEqual([float(row["after"]) for row in rows if row["sym"] == "main"], [100])

    def test_equal_sides_have_no_beginning(self):
        self.assertIn("No function stands out", self.ptop("diff", SPIKE, SPIKE, "--children"))

    def test_wall_time_can_be_compared(self):
        rows = self.table("diff", WAITS, WAITS, "--wall")
        self.assertEqual({(row["event_name"], float(row["delta"])) for row in rows}, {("wall", 0)})

    def test_a_differential_graph_shows_what_vanished(self):
        self.ptop("diff", *SIDES, "-o", "diff.svg")
        notes, frames = read_graph("diff.svg")
        self.assertRegex(notes, r"What has vanished is at the right, and had (9\d|100)\.\d+%")
        self.assertRegex(tips(frames, "surge")[0], r"was 0\.00%, \+(9\d|100)\.")
        self.assertRegex(tips(frames, "trickle")[0], "has vanished here")
        self.assertAlmostEqual(frames[tips(frames, "trickle")[0]] / frames[tips(frames, "surge")[0]], 1, delta=0.05)
        Path("piped.svg").write_text(self.ptop("diff", *SIDES, "--format", "svg"))
        self.assertEqual(read_graph("piped.svg"), (notes, frames))

    def test_bad_outputs_are_refused(self):
        Path("diff.svg").touch()
        self.refused(1, "diff.svg", "diff", *SIDES, "-o", "diff.svg")
        self.refused(2, "-o is for --format svg", "diff", *SIDES, "-o", "diff.txt")
        self.refused(2, "text, tsv, json or svg", "diff", *SIDES, "--format", "png")

    def test_a_graph_of_waits_has_their_kinds_in_seconds(self):
        self.ptop("export", "-i", WAITS, "-o", "waits.svg")
        notes, frames = read_graph("waits.svg")
        self.assertNotIn("idle threads", notes)
        self.assertIn("lock 0.514 s, pipe 0.504 s, sleep 0.500 s", notes)
        self.assertEqual(tips(frames, "[lock]"), ["[lock] (0.514 s, 33.55%)"])


@needs("tmux")
class Screen(Case):
    def compare(self):
        screen = Terminal(self, PTOP, "-i", SPIKE, "--time", CALM, size=(100, 30))
        screen.wait("trickle")
        screen.press("m", "T", SURGE, "Enter", "x")
        screen.wait(r"Begins▼.*\n.* new .* surge")
        return screen

    def test_rows_unfold_and_the_tree_has_the_changes(self):
        screen = self.compare()
        screen.press("Right")
        screen.wait(r"surge\n.* 0\.00% +\+\d+.* ← main")
        screen.press("Tab", "Tab")
        screen.wait(r"Total +Change(.*\n)*.*\+\d+\.\d+% .* surge(.*\n)*.* 0\.00% +-\d+\.\d+% .* trickle")

    def test_an_export_compares_what_the_filter_finds(self):
        screen = self.compare()
        screen.press("/", "__libc_start_main", "Enter", "X", "1")
        _, frames = read_graph(screen.wait(r"exported the comparison to (\S+)")[1])
        self.assertRegex(tips(frames, "surge")[0], r"was 0\.00%")
        self.assertRegex(tips(frames, "trickle")[0], "has vanished here")

    def test_a_save_reopens_on_the_event_in_view(self):
        screen = Terminal(self, PTOP, "-i", shutil.copy(WAITS, "waits.data"), "--wall")
        screen.wait("handle_request")
        screen.press("S")
        screen.wait("saved .* to perf.data")
        Terminal(self, PTOP, "-i", "perf.data").wait(r"\A.* WALL ")
        Terminal(self, PTOP, "-i", "perf.data", "-e", "offcpu-time").wait(r"\A.* WAITING ")
        self.assertIn("handle_request", {row["sym"] for row in self.table("report")})


if __name__ == "__main__":
    main()
