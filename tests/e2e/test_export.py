#!/usr/bin/env python3
"""Each export format, read back by the program that it is for; and tracepoints."""
import collections
import functools
import os
import re
import resource
import shutil
import sqlite3
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from harness import GO_CACHE, PTOP, ROOT, Case, main, needs, needs_library, needs_root

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = os.fsdecode(b"<a>&'\";\x1b\n\xff]]>\xc3\xa9")
HOSTILE_AS_TEXT = "<a>&'\";\\x1b\\x0a\\xff]]>\u00e9"
MOUNT_TRACEFS = ("unshare", "-m", "sh", "-c",
                 'test -d /sys/kernel/tracing/events || mount -t tracefs nodev /sys/kernel/tracing && exec "$@"', "-")

_tools = tempfile.TemporaryDirectory(prefix="ptop-pprof-")


@functools.lru_cache(maxsize=None)
def find_pprof():
    """Debian ships pprof only as source."""
    if not shutil.which("go") or not Path("/usr/share/gocode/src/github.com/google/pprof").is_dir():
        raise unittest.SkipTest("golang-go and golang-github-google-pprof-dev are not installed")
    program = f"{_tools.name}/pprof"
    go = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": GO_CACHE}
    subprocess.run(["go", "build", "-o", program, "github.com/google/pprof"], env={**os.environ, **go}, check=True)
    return program


class ExportCase(Case):
    def record(self, *arguments, options=(), program=None, file="perf.data"):
        self.ptop("record", "-o", file, *options, "--", program or self.workload(), *arguments)

    def record_hostile(self):
        """The thread, the function and the program all have the name."""
        self.call("objcopy", "--redefine-sym", f"under_first_name={HOSTILE}", self.workload(), HOSTILE)
        self.record("names", 0.3, HOSTILE, "plain", program=f"./{HOSTILE}")

    def export(self, format, *options):
        self.ptop("export", "--format", format, "-o", f"out.{format}", "--force", *options)
        return Path(f"out.{format}")

    def reported(self, *options, key="sym"):
        counts = collections.Counter()
        for row in self.table("report", "--sort", key, *options):
            counts[row[key]] += int(row["samples"])
        return counts

    def folded(self, *options):
        lines = self.export("folded", *options).read_text("utf-8").splitlines()
        return {tuple(stack.split(";")): int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}

    def folded_leaves(self, *options):
        counts = collections.Counter()
        for stack, count in self.folded(*options).items():
            counts[stack[-1]] += count
        return counts

    def database(self, *options):
        """A function that runs a query."""
        connection = sqlite3.connect(self.export("sqlite", *options))
        self.addCleanup(connection.close)
        self.assertEqual(connection.execute("PRAGMA integrity_check").fetchall(), [("ok",)])
        return lambda query, *values: connection.execute(query, values).fetchall()


class Folded(ExportCase):
    def test_counts_samples_under_the_comm_and_callers(self):
        self.record("mix", 0.3)
        self.assertEqual(self.folded_leaves(), self.reported())
        stacks = self.folded()
        hottest = max(stacks, key=stacks.get)
        self.assertEqual((hottest[0], *hottest[-3:]), ("burn", "main", "work", "heavy"))

    def test_filters_are_those_of_report(self):
        self.record("names", 0.5, "first", "second")
        everything = self.folded_leaves()
        for options in (("--comms", "second"), ("--symbols", "under_first_name"), ("--time", "0.05,0.15"),
                        ("--comms", "first", "--dsos", "burn", "-K")):
            with self.subTest(options):
                leaves = self.folded_leaves(*options)
                self.assertEqual(leaves, self.reported(*options))
                self.assertTrue(0 < sum(leaves.values()) < sum(everything.values()))

    def test_inputs_add_up(self):
        self.record("mix", 0.1, file="a.data")
        self.record("recurse", 0.1, file="b.data")
        self.assertEqual(self.folded_leaves("-i", "a.data", "-i", "b.data"),
                         self.reported("-i", "a.data") + self.reported("-i", "b.data"))

    def test_hostile_names(self):
        self.record_hostile()
        name = HOSTILE_AS_TEXT.replace(";", ":")
        self.assertIn((name, name), [(stack[0], stack[-1]) for stack in self.folded()])


class Output(ExportCase):
    def test_replaces_only_with_force(self):
        self.record("mix", 0.1)
        Path("out.folded").write_text("precious")
        self.refused(1, "--force", "export", "--format", "folded", "-o", "out.folded")
        self.assertEqual(Path("out.folded").read_text(), "precious")
        self.assertTrue(self.folded())

    def test_unknown_format(self):
        self.refused(2, "sqlite, postgresql, pprof, folded or svg", "export", "--format", "csv", "-o", "out")

    @needs_library("sqlite")
    def test_a_failed_write_leaves_nothing(self):
        self.record("mix", 0.1)
        for format in ("sqlite", "pprof", "folded", "svg"):
            done = self.attempt(PTOP, "export", "--format", format, "-o", "out",
                                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)))
            self.assertEqual(done.returncode, 1, format)
            self.assertIn("File too large", done.stderr)
            self.assertEqual(list(Path().glob("out*")), [])

    @needs_library("sqlite")
    def test_a_pipe_gets_the_same_bytes(self):
        self.record("mix", 0.1)
        for format in ("sqlite", "pprof", "folded", "svg"):
            piped = self.ptop("export", "--format", format, "-o", "-", text=False, errors=None)
            self.assertEqual(piped, self.export(format).read_bytes(), format)
        self.assertEqual(list(Path().glob("ptop-export-*")), [])


@needs_library("sqlite")
class Sqlite(ExportCase):
    @needs("perf")
    def test_samples_are_those_that_perf_sees(self):
        self.call("perf", "record", "-o", "perf.data", "-g", "--", self.workload(), "mix", 0.3)
        stored = self.database()("SELECT command, symbol, period FROM samples_view WHERE id > 0")
        seen = self.perf_samples()
        self.assertEqual(len(stored), len(seen))
        ours = ("heavy", "medium", "light")
        self.assertEqual([row for row in stored if row[1] in ours], [row for row in seen if row[1] in ours])

    def test_threads_are_grouped_by_exec_and_keep_their_own_names(self):
        self.record("threads", 0.2)
        sql = self.database()
        self.assertEqual(sql("SELECT DISTINCT symbol, command, thread_comm, pid = tid FROM samples_view "
                             "WHERE symbol IN ('heavy', 'light') ORDER BY 1"),
                         [("heavy", "burn", "left", 1), ("light", "burn", "right", 0)])
        self.assertEqual(sql("SELECT count(*) FROM comm_threads_view WHERE command = 'burn'"), [(2,)])
        self.assertEqual(sql("SELECT exec_flag FROM comms WHERE comm = 'burn' ORDER BY id LIMIT 1"), [(1,)])
        self.assertEqual(sql("SELECT count(DISTINCT process_id) FROM threads WHERE id > 0"), [(1,)])

    def test_every_id_has_a_row_and_nothing_is_sent_twice(self):
        self.record("children", 5)
        sql = self.database()
        references = {
            "samples": {"evsel_id": "selected_events", "machine_id": "machines", "thread_id": "threads",
                        "comm_id": "comms", "thread_comm_id": "comms", "dso_id": "dsos",
                        "symbol_id": "symbols", "call_path_id": "call_paths"},
            "call_paths": {"parent_id": "call_paths", "symbol_id": "symbols"},
            "threads": {"process_id": "threads"}, "comms": {"c_thread_id": "threads"},
            "symbols": {"dso_id": "dsos"},
        }
        for table, columns in references.items():
            for column, target in columns.items():
                self.assertEqual(sql(f"SELECT id FROM {table} WHERE {column} NOT IN (SELECT id FROM {target})"), [])
        self.assertEqual(sql("SELECT name FROM symbols WHERE id = 0"), [("unknown",)])
        self.assertEqual(sql("SELECT count(*) FROM symbols WHERE name = 'brief'"), [(1,)])
        self.assertEqual(sql("SELECT count(DISTINCT pid) FROM samples_view WHERE symbol = 'brief'"), [(5,)])

    def test_each_input_is_a_machine(self):
        self.record("mix", 0.1, file="a.data")
        self.record("mix", 0.2, file="b.data")
        sql = self.database("-i", "a.data", "-i", "b.data")
        self.assertEqual(sql("SELECT file, count(*) FROM samples JOIN machines m ON m.id = machine_id "
                             "WHERE m.id > 0 GROUP BY m.id"),
                         [(file, sum(self.reported("-i", file).values())) for file in ("a.data", "b.data")])

    def test_all_events_in_time_order_unless_one_is_chosen(self):
        self.record("children", 5, options=("-e", "cpu-clock,page-faults"))
        rows = self.database()("SELECT time, event FROM samples_view WHERE id > 0 ORDER BY id")
        self.assertEqual(rows, sorted(rows, key=lambda row: row[0]))
        events = {event for _, event in rows}
        self.assertEqual(len(events), 2)
        self.assertEqual(self.database("-e", max(events))("SELECT name FROM selected_events WHERE id > 0"),
                         [(max(events),)])

    def test_queries_of_the_manual(self):
        self.record("recurse", 0.4, options=("--counters", "page-faults"))
        sql, periods = self.database(), {row["sym"]: row for row in self.table("report", "-s", "sym", "--children")}
        queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/export.md").read_text("utf-8"), re.S)
        hottest, threads, totals, builds, counters = map(sql, queries)
        self.assertEqual(hottest[0][1:], ("heavy", "burn", int(periods["heavy"]["period"])))
        self.assertEqual(threads[0][:3], ("burn", "burn", 1))
        whole = sum(int(row["period"]) for row in periods.values())
        self.assertAlmostEqual(100 * dict(totals)["descend"] / whole, float(periods["descend"]["total"]), delta=0.01)
        self.assertEqual(builds[0][0], "burn")
        self.assertIn(f"Build ID: {builds[0][1]}\n", self.call("readelf", "-n", "burn"))
        faults = sum(int(row["value"]) for row in self.table("counters") if row["event_name"] == "page-faults")
        self.assertGreater(faults, 0)
        self.assertEqual(sum(count for _, name, _, count in counters if name == "page-faults"), faults)

    def test_hostile_names(self):
        self.record_hostile()
        self.assertEqual(self.database()("SELECT DISTINCT command, thread_comm, dso_short_name FROM samples_view "
                                         "WHERE symbol = ?", HOSTILE_AS_TEXT), [(HOSTILE_AS_TEXT,) * 3])


class Pprof(ExportCase):
    def pprof(self, *options):
        return self.call(find_pprof(), *options, "out.pprof", encoding="utf-8")

    def flat_counts(self, *options, index="samples"):
        text = self.pprof("-top", "-nodefraction=0", f"-sample_index={index}", *options)
        rows = re.findall(r"^ *([1-9]\d*) +\S+% +\S+% +\d+ +\S+% +(.*)$", text, re.M)
        return {name: int(count) for count, name in rows}

    def test_counts_stacks_mappings_and_labels(self):
        self.record("threads", 0.2)
        self.export("pprof")
        self.assertEqual(self.flat_counts(), self.reported())
        self.assertEqual(self.flat_counts("-tagfocus=comm=right"), self.reported("--comms", "right"))
        self.assertRegex(self.pprof("-traces"), r"light\n +run_right\n")
        build_id = re.search(r"Build ID: (\w+)", self.call("readelf", "-n", "burn"))[1]
        raw = self.pprof("-raw")
        self.assertRegex(raw, rf"Mappings\n1: \S+ {re.escape(os.path.abspath('burn'))} {build_id}")
        self.assertRegex(raw, r"pid:\[\d+\] tid:\[\d+\]")
        self.assertRegex(self.pprof("-top", "-lines"), r"heavy \S*burn\.c:\d+")

    def test_each_event_is_a_sample_type(self):
        self.record("children", 5, options=("-e", "cpu-clock,page-faults"))
        self.export("pprof")
        faults = self.table("report", "--sort", "comm")[-1]["event_name"]
        self.assertEqual(self.flat_counts(index=f"{faults}_samples"), self.reported("-e", faults))

    def test_inputs_are_told_apart(self):
        self.record("mix", 0.1, file="a.data")
        self.record("mix", 0.2, file="b.data")
        self.export("pprof", "-i", "a.data", "-i", "b.data")
        self.assertEqual(self.flat_counts("-tagfocus=file=b.data"), self.reported("-i", "b.data"))

    def test_hostile_names(self):
        self.record_hostile()
        self.export("pprof")
        self.assertIn(HOSTILE_AS_TEXT, self.flat_counts())
        self.assertIn(HOSTILE_AS_TEXT, self.pprof("-tags"))


class FlameGraph(ExportCase):
    def flames(self, *options):
        """(tooltip, left, right, y) of each frame."""
        picture = ElementTree.parse(self.export("svg", *options))
        self.assertEqual(len(picture.findall(f".//{SVG}script")), 1)
        flames = []
        for title, box, _ in picture.find(f"{SVG}g"):
            left, width = float(box.get("x")), float(box.get("width"))
            flames.append((title.text, left, left + width, float(box.get("y"))))
        return flames

    def test_frames_have_their_share_and_stand_on_their_caller(self):
        self.record("mix", 0.5)
        flames = self.flames()
        widest = {flame[0].split(" (")[0]: flame for flame in sorted(flames, key=lambda flame: flame[2] - flame[1])}
        width = lambda name: widest[name][2] - widest[name][1]
        self.assert_mix(lambda name: 100 * width(name) / width("all"))
        self.assertEqual(widest["all"][0], f"all ({sum(self.reported().values()):,} samples, 100.00%)")
        edges = [edge for name in ("heavy", "light", "medium") for edge in widest[name][1:3]]
        ordered = [widest["work"][1], *edges, widest["work"][2]]
        for left, right in zip(ordered, ordered[1:]):
            self.assertLessEqual(left, right + 0.02)
        self.assertLess(widest["heavy"][3], widest["work"][3])

    def test_hostile_names(self):
        self.record_hostile()
        self.assertGreaterEqual(sum(tip.startswith(HOSTILE_AS_TEXT + " (") for tip, *_ in self.flames()), 2)

    def test_no_samples(self):
        self.record("mix", 0.1)
        self.assertEqual([tip for tip, *_ in self.flames("--comms", "nobody")], ["all (0 samples, 100.00%)"])


@needs_root
@needs("unshare")
@needs_library("traceevent")
class Tracepoints(ExportCase):
    def setUp(self):
        super().setUp()
        if self.attempt(*MOUNT_TRACEFS, "test", "-d", "/sys/kernel/tracing/events/sched").returncode:
            self.skipTest("tracefs cannot be mounted")

    def decoded_by_perf(self):
        text = self.call("perf", "script", "-G", "-F", "trace:trace")
        return collections.Counter(line.strip() for line in text.splitlines() if line.strip())

    def test_are_listed(self):
        self.assertIn("sched:sched_switch", self.call(*MOUNT_TRACEFS, PTOP, "list"))

    def test_are_named_and_decoded_from_the_file_alone(self):
        self.call(*MOUNT_TRACEFS, PTOP, "record", "-e", "sched:sched_switch", "--", self.workload(), "children", 5)
        rows = self.table("report", "--sort", "trace")
        self.assertEqual({row["event_name"] for row in rows}, {"sched:sched_switch"})
        waits = [row for row in rows if re.match(r"prev_comm=burn prev_pid=\d+ .* prev_state=S ==> ", row["trace"])]
        self.assertGreaterEqual(sum(int(row["samples"]) for row in waits), 4)
        self.assertTrue(any(re.search(r"wait4.*schedule", ";".join(stack)) for stack in self.folded()))

    @needs("perf")
    def test_perf_decodes_the_same_fields(self):
        for recorder in (PTOP, "perf"):
            with self.subTest(recorder):
                self.call(*MOUNT_TRACEFS, recorder, "record", "-o", "perf.data", "-e", "sched:sched_process_fork",
                          "--", self.workload(), "children", 3)
                self.assertEqual(len(self.decoded_by_perf()), 3)
                self.assertEqual(self.reported(key="trace"), self.decoded_by_perf())

    def test_without_tracefs_the_error_says_how_to_mount_it(self):
        if re.search(" (trace|debug)fs ", Path("/proc/mounts").read_text()):
            self.skipTest("tracefs is mounted")
        self.refused(1, "mount -t tracefs", "record", "-e", "sched:sched_switch", "--", "true")


if __name__ == "__main__":
    main()
