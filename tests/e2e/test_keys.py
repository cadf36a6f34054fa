#!/usr/bin/env python3
"""The key line, the help and the menus: what leads a user from one key to the next."""
import forge
from harness import PTOP, TESTS, Case, Terminal, main, needs, needs_root

SPIKE = TESTS / "fixtures/spike.data"


@needs("tmux")
class Keys(Case):
    def open(self, *arguments):
        screen = Terminal(self, PTOP, *arguments, size=(80, 24))
        screen.wait("Quit")
        return screen

    def show_first_finding(self, screen):
        screen.press("!")
        screen.wait("Enter shows the evidence")
        screen.press("Enter")

    def add_event(self, screen, key, name):
        screen.press(key, "End", "Enter")
        # A word that arrived together with the Enter before it would be taken for a paste.
        screen.wait("Which event")
        screen.press(name, "Enter")

    def test_the_key_line_follows_the_screen(self):
        screen = self.open("-i", SPIKE)
        screen.wait(r"^\? Help ! Why .*> Order a Code i Info .*Quit$")
        screen.press("{")
        screen.wait(r"^\? Help ! Why Space All .*x Diff .*a Code i Info .*Quit$")
        screen.press("x")
        screen.wait(r"^\? Help ! Why .*Esc Back .*Quit$")
        self.assertNotIn("x Diff", screen.screen())

    def test_a_key_that_the_help_names_works_from_it(self):
        screen = self.open("-i", SPIKE)
        screen.press("?", "q", "?", "{")
        screen.wait("spike 2 of 2")

    def test_a_finding_leads_to_its_evidence_and_esc_back_to_the_same_screen(self):
        screen = self.open("-i", SPIKE)
        screen.press("m", "Down", "Right", "Down", "K", "/", "r", "Enter")
        screen.wait("filter 'r'")
        before = screen.screen("-e")
        self.show_first_finding(screen)
        screen.wait(r"FROZEN(.*\n)* \[Diff\].*burn \(16712\)(.*\n)*.*\+9\d.*surge")
        screen.press("Escape")
        screen.until(lambda: screen.screen("-e") == before, f"the screen to be again:\n{before}")

    def test_findings_reach_beyond_a_calm_window_and_are_wrapped_anew(self):
        screen = self.open("-i", SPIKE, "--time", "2.6,3.6")
        screen.press("!")
        screen.wait(r"Nothing stands out(.*\n)*.*Not measured: waits")
        screen.press("Enter")
        screen.wait("in surge")
        screen.resize(50, 24)
        screen.wait(r"^\? Help.{,40}Quit$")
        self.assertNotIn("…", screen.wait(r"What stands out(.*\n)*.*surge")[0])

    def test_a_box_leaves_no_part_of_the_rows_beside_it(self):
        recording = forge.Recording()
        recording.event("cpu-clock")
        recording.comm("漢字漢字漢")
        for library in range(1, 31):
            recording.map(library << 16, f"/nonexistent/{'字' * library}.so")
            recording.sample(library << 16 | 8)
        recording.save()
        screen = self.open("-i", "perf.data")
        screen.press("X")
        box = screen.wait(r"^.*Export what(.*\n)*.*Esc closes.*$")[0]
        self.assertNotRegex(box, "[%字漢]")
        self.assertIn("字", screen.screen())

    @needs_root
    def test_the_menu_starts_waits_and_a_finding_leads_to_their_cause(self):
        target = self.spawn(self.workload("causes.c"), "flock", 100)
        screen = self.open("-p", target.pid, "-d", 0.1)
        screen.press("A")
        screen.wait("w +Waits +off")
        screen.press("Down", "Enter")
        screen.wait(r"lock +(1\.\d|[2-9](\.\d)?)s .*claim_row(.*\n)*.*u Cause")
        self.show_first_finding(screen)
        screen.wait(r"FROZEN(.*\n)*.*why claim_row waits(.*\n)*.*hold_row")
        screen.press("Escape", "A")
        screen.wait(r"LIVE(.*\n)*.*w +Waits +on")

    def test_any_event_is_added_paused_and_saved(self):
        target = self.spawn("sh", "-c", "while :; do dd if=/dev/zero of=/dev/null bs=1M count=1 2>&-; sleep 0.02; done")
        screen = self.open("-p", target.pid, "-d", 0.1)
        self.add_event(screen, "F2", "page-fautls")
        screen.wait("unknown event.*page-faults")
        self.add_event(screen, "A", "faults")
        screen.wait(r"page-faults(.*\n)*.*% .* dd ")
        screen.press("A", "End", "Enter", "S")
        screen.wait("saved")
        self.assertIn(" dd ", self.ptop("report", "-e", "page-faults"))
        screen.press("A")
        screen.wait("Event +paused +page-faults")
        screen.press("Escape", "z")
        screen.wait("This event was not being sampled at this time")


if __name__ == "__main__":
    main()
