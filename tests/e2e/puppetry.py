"""What the tests of names, the cache and faults share: recording workloads/puppet.c."""
import collections
import contextlib
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import harness
from harness import PTOP

NOBODY = 65534
# Without the kernel's symbols to load and store, a run takes a few milliseconds.
QUICK = ("-e", "cpu-clock:u", "-F", "4000")
NO_ID = "-Wl,--build-id=none"
LIBRARY = ("-shared", "-fPIC")
# The last steps of a puppet that stays until let_go().
LINGER = ("say", "done", "busy", "seen")


class Case(harness.Case):
    def puppet(self, *flags, name="puppet", hot="original"):
        return self.workload("puppet.c", f"-DHOT={hot}", "-fno-builtin", "-Wl,--build-id", *flags, "-ldl",
                             name=name)

    def build_id(self, path):
        return re.search(r"Build ID: (\w+)", self.call("readelf", "-n", path))[1]

    def record(self, *command, options=("--no-buildid-cache",)):
        self.ptop("record", *QUICK, *options, "--", *command)

    def start(self, *command, options=("--no-buildid-cache",), sampling=QUICK):
        """Records in the background."""
        return self.spawn(PTOP, "record", *sampling, *options, "--", *command, stderr=subprocess.PIPE, text=True)

    def finish(self, recorder):
        said = recorder.communicate(timeout=harness.PATIENCE)[1]
        self.assertEqual(recorder.returncode, 0, said)

    def heard(self, file):
        """The pid of the puppet, once it has done `say FILE`."""
        return int(self.wait_until(lambda: os.path.exists(file) and Path(file).read_text(),
                                   f"the puppet to say {file}"))

    def unseen(self, *command, meanwhile=lambda: None, **how):
        """Records with ptop stopped, so that all from `await go` to `say done` is within one poll."""
        # With the build-id of another puppet, the starter could lend it names.
        starter = self.puppet(name="starter", hot="in_starter")
        recorder = self.start(starter, "say", "ready", "await", "go", "exec", *command, **how)
        self.heard("ready")
        recorder.send_signal(signal.SIGSTOP)
        self.wait_until(lambda: self.state(recorder.pid) == "T", "ptop to stop")
        Path("go").touch()
        self.heard("done")
        meanwhile()
        recorder.send_signal(signal.SIGCONT)
        return recorder

    def state(self, pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        except OSError:
            return None

    def saved_so_far(self, name):
        """Waits until a recorder has taken in a mapping of that name, and so a sample in it."""
        partial = Path("perf.data.partial")
        self.wait_until(lambda: partial.exists() and name.encode() in partial.read_bytes(), f"samples in {name}")

    def await_polls(self, count):
        """The file grows with each poll that has samples."""
        for _ in range(count):
            size = os.path.getsize("perf.data.partial")
            self.wait_until(lambda: os.path.getsize("perf.data.partial") > size, "another poll")

    def let_go(self, recorder, name):
        """Ends a puppet that lingers, once ptop has had time to reach the file @name."""
        self.saved_so_far(name)
        self.await_polls(2)
        Path("seen").touch()
        self.finish(recorder)

    def watch(self, pid, name, sampling=QUICK):
        """Records a running process, until it has been sampled in the file @name."""
        recorder = self.spawn(PTOP, "record", *sampling, "--no-buildid-cache", "-p", pid, stderr=subprocess.PIPE)
        self.saved_so_far(name)
        recorder.send_signal(signal.SIGINT)
        self.finish(recorder)

    @contextlib.contextmanager
    def variant(self, label):
        """A subtest in an empty folder of its own."""
        home = os.getcwd()
        os.chdir(tempfile.mkdtemp(dir=home))
        with self.subTest(label):
            yield
        os.chdir(home)

    def samples(self, *options, key="sym", **where):
        """Samples by @key, of the rows whose other keys have the given values."""
        counts = collections.Counter()
        for row in self.table("report", "--sort", ",".join([*where, key]), *options):
            if all(row[column] == str(value) for column, value in where.items()):
                counts[row[key]] += int(row["samples"])
        return counts

    def assert_hot(self, pattern, *options, **where):
        """The hottest symbol matches, and has most of the samples."""
        counts = self.samples(*options, **where)
        self.assertTrue(counts, f"no samples where {where}")
        name, count = counts.most_common(1)[0]
        self.assertRegex(name, f"^(?:{pattern})$", counts)
        self.assertGreater(count, sum(counts.values()) / 2, counts)
        return name

    def drop_saved_names(self, file="perf.data"):
        """Spoils the trailer, which leaves a file such as perf writes."""
        os.truncate(file, os.path.getsize(file) - 1)

    def need_namespaces(self):
        if self.attempt("unshare", "-mpf", "true").returncode:
            self.skipTest("this user may not create namespaces")

    def as_nobody(self, *command):
        self.call(*command, user=NOBODY, group=NOBODY, extra_groups=[])
