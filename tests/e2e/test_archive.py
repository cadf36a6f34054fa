#!/usr/bin/env python3
"""Archives: recording into one, what can befall it, and reading by the clock."""
import fcntl
import os
import re
import shutil
import signal
import struct
import time
import zlib
from pathlib import Path

from harness import PTOP, TESTS, Case, Terminal, main, needs, needs_library, needs_root

# Made by `burn spike 4` at 999 Hz, and moved to begin at FIXTURE_START.
FIXTURE = TESTS / "fixtures/archive1/20260101T030000.0Z-6955e330.ptop"
# Made with --off-cpu and --memory, of a program that names one address of JIT code twice, and a Python script.
[FIXTURE_WITH_SUMS] = (TESTS / "fixtures/archive2").iterdir()
FIXTURE_START = 1767236400  # 2026-01-01 03:00:00 UTC
DAY = 86400


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def chunk_starts(segment):
    at = 8
    while at < len(segment):
        yield at
        at += 13 + struct.unpack_from("<I", segment, at)[0]


def chunk(kind, body):
    checked = struct.pack("<IB", len(body), kind) + body
    return checked + struct.pack("<II", zlib.crc32(checked), len(body))


def moved(segment, start):
    """The bytes of a segment, as docs/archive.md has them, with another run and wall time."""
    size, = struct.unpack_from("<I", segment, 8)
    head, rest = segment[13:13 + size], segment[21 + size:]
    ends = [i for i, byte in enumerate(head) if byte < 128]
    body = varint(start) + varint(start * 10**9) + head[ends[1] + 1:]
    return segment[:8] + chunk(1, body) + rest


def claiming_millions(segment):
    """A closed segment whose summary tells of so many samples that a reader takes its sums."""
    start = list(chunk_starts(segment))[-1]
    summary = segment[start + 5:-8]
    first_number = next(i for i, byte in enumerate(summary) if byte < 128) + 1
    return segment[:start] + chunk(3, varint(10**7) + summary[first_number:])


class Archive(Case):
    def segments(self):
        return sorted(Path("days").glob("*.ptop"))

    def samples(self, *options):
        return sum(int(row["samples"]) for row in self.table("report", "-s", "cpu", *options))

    def put(self, segment, start):
        Path("days").mkdir(mode=0o700, exist_ok=True)
        name = time.strftime("days/%Y%m%dT%H%M%S.0Z-00000000.ptop", time.gmtime(start))
        Path(name).write_bytes(moved(segment, start))
        self.env["TZ"] = "UTC"

    def nights(self, count):
        """The fixture at 03:00 of each of so many days."""
        for day in range(count):
            self.put(FIXTURE.read_bytes(), FIXTURE_START + day * DAY)

    def archived(self, text):
        return int(re.search(r"archived ([\d,]+) samples", text)[1].replace(",", ""))


class Recording(Archive):
    def test_it_has_what_a_file_has_and_needs_no_binary(self):
        program = self.workload()
        self.ptop("record", "-N", "--archive", "days", "-o", "perf.data", "-F", 999, "--", program, "sort", 1)
        os.remove(program)
        for command in (("report", "-s", "comm,pid,tid,cmdline,dso,sym,cpu", "--children", "--format", "tsv"),
                        ("export", "-q", "--format", "folded", "-o", "-"), ("counters", "--format", "tsv")):
            self.assertEqual(sorted(self.ptop(*command, "-i", "days").splitlines()),
                             sorted(self.ptop(*command).splitlines()))
        self.assertGreater(self.shares("-i", "days")["heavy"], 80)

    @needs_root
    @needs_library("libbpf")
    @needs("/usr/bin/python3")
    def test_python_frames_and_waits_are_kept(self):
        self.ptop("record", "-N", "--archive", "days", "-o", "perf.data", "--off-cpu", "--",
                  "/usr/bin/python3", TESTS / "e2e/workloads/shop.py", "hold_lock", 1)
        kept = self.seconds("-i", "days", "-e", "offcpu-time")
        self.assertGreater(kept["hold_lock.<locals>.update_cache"], 0.7)
        self.assertEqual(kept, self.seconds("-e", "offcpu-time"))

    def test_the_folder_is_private_and_has_one_recorder(self):
        recorder = self.recorder("--archive", "days", "-p", self.obedient().pid)
        self.refused(1, "another ptop is recording into days", "record", "--archive", "days", "--", "true")
        self.wait_until(self.segments, "a segment")
        self.finish(recorder)
        self.assertEqual([path.stat().st_mode & 0o077 for path in (Path("days"), *self.segments())], [0, 0])
        self.assertFalse(Path("perf.data").exists())

    def test_a_restart_waits_for_a_lock_that_is_about_to_go(self):
        os.mkdir("days", 0o700)
        lock = os.open("days", os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        recorder = self.spawn(PTOP, "record", "-q", "--archive", "days", "--", "true")
        self.wait_until(lambda: recorder.poll() is not None
                        or "nanosleep" in Path(f"/proc/{recorder.pid}/wchan").read_text(), "its first try")
        os.close(lock)
        self.assertEqual(recorder.wait(), 0)

    def test_a_folder_that_exists_keeps_its_mode_and_must_be_safe(self):
        record = "record", "--archive", "days", "--", "sleep", 0.2
        Path("days").mkdir()
        for mode in 0o1777, 0o775:
            os.chmod("days", mode)
            self.refused(1, "other users may write in days", *record)
            self.assertEqual((Path("days").stat().st_mode & 0o7777, os.listdir("days")), (mode, []))
        os.chmod("days", 0o755)
        self.ptop(*record)
        self.assertEqual(Path("days").stat().st_mode & 0o7777, 0o755)
        self.assertEqual({path.stat().st_mode & 0o777 for path in Path("days").iterdir()}, {0o600})
        if os.geteuid() == 0:
            os.chown("days", 54321, 54321)
            self.refused(1, "days is another user's", *record)

    def test_a_save_of_the_same_run_counts_once(self):
        self.ptop("record", "-N", "--archive", "days", "-o", "perf.data", "-F", 999, "--", self.workload(), "mix", 1)
        for inputs in ("days", "perf.data"), ("perf.data", "days"):
            self.assertEqual(self.seconds("-i", *inputs), self.seconds("-i", "days"))

    def test_a_kill_harms_nothing_older_and_the_next_run_adds_to_it(self):
        target = self.obedient(0.5)
        recorder = self.recorder("-N", "--archive", "days", "-p", target.pid)
        self.order(target, "h")
        self.wait_until(lambda: "heavy" in self.attempt(PTOP, "report", "-i", "days").stdout, "the first chunk")
        self.finish(recorder, signal.SIGKILL, -signal.SIGKILL)
        before = self.seconds("-i", "days")["heavy"]
        recorder = self.recorder("-N", "--archive", "days", "-o", "perf.data", "-p", target.pid)
        self.order(target, "m")
        self.finish(recorder)
        self.assertEqual(self.attempt(PTOP, "report", "-i", "days").stderr, "")
        self.assertEqual(self.seconds("-i", "days")["heavy"], before)
        self.assertGreater(self.seconds()["medium"], 0)
        self.assertEqual(self.seconds("-i", "days")["medium"], self.seconds()["medium"])

    def test_limits_stay_with_the_archive_and_drop_the_oldest_of_its_own_files_only(self):
        def record(*limits):
            done = self.attempt(PTOP, "record", "-q", "--archive", "days", *limits, "--", "sleep", 0.2)
            self.assertEqual(done.returncode, 0, done.stderr)
            return done.stderr

        for age in 80 * DAY, 20 * DAY, 60:
            self.put(FIXTURE.read_bytes(), int(time.time()) - age)
        old, large, new = self.segments()
        strangers = [Path("days/notes.txt"), Path("days/20250101T030000.0Z-00000000.ptop")]
        for path in strangers:
            path.write_text("mine")
        record("--retain", "90d")
        self.assertEqual(record(), "")
        self.assertTrue(old.exists())
        self.assertIn("now keeps only 30d and 2.0 GB; that removes 1 segment", record("--retain", "30d"))
        self.assertEqual([path.exists() for path in (old, large, new)], [False, True, True])
        os.truncate(large, 2 << 20)
        self.assertIn("now keeps only 30d and 1.0 MB; that removes 1 segment", record("--max-size", "1M"))
        self.assertEqual([path.exists() for path in (large, new, *strangers)], [False, True, True, True])

    @needs_root
    def test_a_full_disk_is_told_and_outlived(self):
        target = self.obedient(0.3)
        Path("disk").mkdir()
        script = 'mount -t tmpfs -o size=64k none disk && { cat /dev/zero >disk/filler; exec "$@"; }'
        recorder = self.recorder("-N", "--archive", "disk/days", "-p", target.pid,
                                 prefix=("unshare", "-m", "sh", "-c", script, "-"))
        # This keeps the disk within reach after the recorder, and its mounts, have gone.
        descriptor = os.open(f"/proc/{recorder.pid}/cwd/disk", os.O_DIRECTORY)
        self.addCleanup(os.close, descriptor)
        disk = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
        self.order(target, "h")
        self.wait_until(lambda: "No space left on device; sampling goes on" in Path("log").read_text(), "the warning")
        (disk / "filler").unlink()
        self.order(target, "m")
        self.wait_until(lambda: "has resumed" in Path("log").read_text(), "the archive to resume")
        self.finish(recorder, status=1)
        shutil.copytree(disk / "days", "days")
        self.assertIn("medium", self.shares("-i", "days"))
        self.assertEqual(self.samples("-i", "days"), self.archived(Path("log").read_text()))
        self.assertRegex(Path("log").read_text(), r"; [1-9]\d* more were lost: .*No space left")

    def test_options_that_do_not_go_together(self):
        self.refused(2, "need --archive", "record", "--retain", "1d", "--", "true")
        self.refused(2, "is empty", "record", "--archive", "", "--", "true")
        self.refused(2, "'7' needs a unit", "record", "--archive", "days", "--retain", "7")
        self.refused(2, "at least 1", "record", "--archive", "days", "--max-size", "1K")
        self.refused(2, "do not go with --snapshot", "record", "--archive", "days", "--snapshot", "--", "true")


class Reading(Archive):
    def test_the_first_format_opens_whole(self):
        rows = self.table("report", "-i", FIXTURE.parent, "-s", "cmdline,sym", "-E", 2)
        self.assertEqual([(row["cmdline"], row["sym"], row["samples"]) for row in rows],
                         [("./burn spike 4", "surge", "985"), ("./burn spike 4", "trickle", "812")])

    def test_times_as_people_type_them(self):
        self.nights(1)
        expected = self.samples("-i", "days", "--time", "1,2")
        self.assertGreater(self.shares("-i", "days", "--time", "1,2")["surge"], 80)
        for times in ("03:00:01,03:00:02", "3:00:01, 3:00:02", "2026-01-01 03:00:01,03:00:02",
                      "2026-01-01T03:00:01Z,03:00:02", "2026-01-01T03:00:01Z,2026-01-01T04:00:02+01:00"):
            self.assertEqual(self.samples("-i", "days", "--time", times), expected, times)
        self.assertEqual(self.samples("-i", "days", "--time", "-10m"), self.samples("-i", "days"))
        self.refused(2, "from 2026-01-01 03:00:00 to 2026-01-01 03:00:0", "report", "-i", "days", "--time", "04:00,04:05")
        self.refused(2, "is not a time", "report", "-i", "days", "--time", "teatime,")

    def test_a_time_that_fits_two_days_is_refused(self):
        self.nights(3)
        self.refused(2, "fits more than once", "report", "-i", "days", "--time", "03:00,03:01")
        self.assertEqual(3 * self.samples("-i", "days", "--time", "2026-01-02 03:00,03:01"), self.samples("-i", "days"))

    def test_diff_compares_two_times_of_one_input(self):
        self.nights(2)
        rows = self.table("diff", "days", "--before", "2026-01-01 03:00:02.5,03:00:03.5",
                          "--after", "2026-01-02 03:00:01,03:00:02")
        self.assertGreater({row["sym"]: float(row["delta"]) for row in rows}["surge"], 80)

    def test_damage_is_named_and_costs_only_its_own_time(self):
        self.nights(3)
        each, damaged = self.samples("-i", "days") // 3, self.segments()[1]
        whole = damaged.read_bytes()
        _, first, second, *_ = chunk_starts(whole)
        damaged.write_bytes(whole[:second])
        in_first_chunk = self.samples("-i", "days") - 2 * each
        self.assertTrue(0 < in_first_chunk <= each)
        for at, kept in (3, 0), (20, 0), (first + 20, 0), (second + 8, in_first_chunk):
            damaged.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1:])
            self.assertIn(f"{damaged} is left out", self.attempt(PTOP, "report", "-i", "days").stderr)
            self.assertEqual(self.samples("-i", "days"), 2 * each + kept, at)

    def test_a_flipped_bit_in_a_size_is_told_and_a_kill_is_not(self):
        self.nights(2)
        damaged = self.segments()[1]
        whole = damaged.read_bytes()
        for start in chunk_starts(whole):
            for bit in range(0, 32, 3):
                data = bytearray(whole)
                data[start + bit // 8] ^= 1 << bit % 8
                damaged.write_bytes(data)
                self.assertIn(str(damaged), self.attempt(PTOP, "report", "-i", "days").stderr, (start, bit))
        for start in list(chunk_starts(whole))[1:]:
            for length in start, start + 3, start + 12:
                damaged.write_bytes(whole[:length])
                self.assertEqual(self.attempt(PTOP, "report", "-i", "days").stderr, "", length)

    def amounts(self, *options):
        return {tuple(row[key] for key in ("event_name", "comm", "sym", "state", "waker")): (int(row["samples"]), int(row["period"]))
                for row in self.table("report", "-i", "days", "-s", "comm,sym,state,waker", *options)}

    def assert_multiple(self, many, one, copies):
        self.assertTrue(one)
        # Each copy is a run of its own, and only the last run's memory is still known to be held.
        self.assertEqual(many, {key: (samples, period) if key[0] == "memory" else (copies * samples, copies * period)
                                for key, (samples, period) in one.items()})

    def test_a_long_range_of_the_first_format_is_exact(self):
        self.put(FIXTURE.read_bytes(), FIXTURE_START)
        one, part = self.amounts(), self.amounts("--time", "1.5,")
        totals = self.shares("-i", "days", "--children", column="total")
        cpus = self.shares("-i", "days", key="cpu")
        for number in range(1, 260):
            self.put(FIXTURE.read_bytes(), FIXTURE_START + 300 * number)
        self.assert_multiple(self.amounts(), one, 260)
        self.assertEqual(self.amounts("--time", "1.5,"),
                         {key: tuple(259 * whole + ragged for whole, ragged in zip(one[key], part.get(key, (0, 0))))
                          for key in one})
        self.assertEqual(self.shares("-i", "days", "--children", column="total"), totals)
        self.assertEqual(self.shares("-i", "days", key="cpu"), cpus)

    def test_a_long_range_has_exact_waits_and_says_what_sums_cannot_tell(self):
        segment = FIXTURE_WITH_SUMS.read_bytes()
        self.put(segment, FIXTURE_START)
        choices = [], ["-e", "offcpu-time"], ["--wall"], ["-e", "memory"], ["--native"], ["--comms", "python3"]
        ones = [self.amounts(*options) for options in choices]
        folded = self.ptop("export", "-i", "days", "--format", "folded", "-o", "-")
        self.put(claiming_millions(segment), FIXTURE_START)
        self.put(claiming_millions(segment), FIXTURE_START + 300)
        for options, one in zip(choices, ones):
            self.assert_multiple(self.amounts(*options), one, 2)
        self.assertEqual(self.ptop("export", "-i", "days", "--format", "folded", "-o", "-"),
                         re.sub(r"\d+$", lambda count: str(2 * int(count[0])), folded, flags=re.M))
        self.refused(1, "choose a shorter --time for --blame", "report", "-i", "days", "--blame", "*")
        self.assertIn("exported as sums", self.attempt(PTOP, "export", "-i", "days", "--format", "postgresql", "-o", "-").stderr)
        told = [self.attempt(PTOP, "export", "-i", "days", "--format", name, "-o", name).stderr for name in ("sqlite", "pprof")]
        self.assertEqual(*(re.search(r"exported (\S+) samples", text)[1] for text in told))
        ptop = Terminal(self, PTOP, "-i", "days", "--window", "all")
        ptop.wait(r"%.*first")
        ptop.press("s")
        ptop.wait("too much for one perf.data")

    def test_a_choice_of_cpus_tells_of_the_waits_that_have_none(self):
        report = PTOP, "report", "-i", TESTS / "fixtures/killed1-waits.data", "-C", "0,1"
        self.assertIn("-C leaves out 0.9s of waits", self.attempt(*report, "-e", "offcpu-time").stderr)
        self.assertNotIn("leaves out", self.attempt(*report).stderr)

    def test_a_folder_of_saves_and_a_glob(self):
        Path("saves").mkdir()
        Path("saves/README").write_text("not a recording")
        for name, fixture in ("a.data", "spike.data"), ("b.data", "version1.data"):
            shutil.copy(TESTS / "fixtures" / fixture, f"saves/{name}")
        expected = self.samples("-i", "saves/a.data", "-i", "saves/b.data")
        for inputs in ["saves"], ["saves/*.data"], ["saves/a.data", "saves/b.data"]:
            self.assertEqual(self.samples("-i", *inputs), expected)
        Path("empty").mkdir()
        self.refused(1, "holds no archive and no perf.data", "report", "-i", "empty")


@needs("tmux")
class Browsing(Archive):
    def go(self, ptop, when):
        ptop.press("T", when)
        ptop.wait(f"Go to: +{when}")
        ptop.press("Enter")

    @needs("perf")
    def test_spikes_times_comparing_and_saving(self):
        self.nights(3)
        ptop = Terminal(self, PTOP, "-i", "days", size=(80, 24))
        ptop.wait("ARCHIVE last 1m00s")
        self.go(ptop, "2026-01-01T03:00:03,03:00:04")
        ptop.wait("FROZEN Thu 01 03:00:03.0-03:00:04.0")
        ptop.wait(r"%.*trickle")
        ptop.press("m")
        self.go(ptop, "2026-01-02T03:00:01")
        ptop.press("x")
        ptop.wait(r"\+\d+.*surge")
        ptop.press("Escape", "s")
        ptop.wait("saved [\\d,]+ samples")
        self.assertEqual(len(self.perf_samples()), self.samples("-i", "days", "--time", "2026-01-02 03:00:01,03:00:02"))
        ptop.press("}", "}")
        ptop.wait("FROZEN Sat 03 0[23]")
        for view in "Threads", "Tree", "Flame", "Counters":
            ptop.press("Tab")
            ptop.wait(rf"\[{view}\]")
        self.go(ptop, "teatime")
        ptop.wait("is not a time")
        ptop.press("q")
        ptop.wait("exit status 0")

    def test_it_follows_the_recorder(self):
        target = self.obedient(0.3)
        recorder = self.recorder("-N", "--archive", "days", "-p", target.pid)
        self.order(target, "h")
        self.wait_until(lambda: "heavy" in self.attempt(PTOP, "report", "-i", "days").stdout, "the first chunk")
        ptop = Terminal(self, PTOP, "-i", "days")
        ptop.wait("heavy")
        ptop.wait(" 99 Hz")
        self.order(target, "m")
        self.finish(recorder)
        ptop.wait("medium")


if __name__ == "__main__":
    main()
