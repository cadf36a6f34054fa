"""Runs ptop, stock perf and small workloads from outside, as a user would."""
import collections
import contextlib
import csv
import io
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
ROOT = TESTS.parent
PTOP = os.path.abspath(os.environ.get("PTOP", ROOT / "build/ptop"))
PATIENCE = 30
SANITIZED = re.search(rb"__[at]san_init", Path(PTOP).read_bytes())
# For watching whole CPUs: the memory of other people's processes is none of a test's business.
DISCREET = ("--call-graph", "fp", "--no-cmdlines")
OWN_PID_NAMESPACE = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
WITHOUT_BPF = ("setpriv", "--bounding-set=-bpf,-sys_admin", "--inh-caps=-bpf,-sys_admin")
SKIPPED = 77  # the exit status by which automake knows a skipped test

_built = tempfile.TemporaryDirectory(prefix="ptop-workloads-")
_programs = {}
# With an empty cache, each build of a Go program would compile the standard library again.
GO_CACHE = os.environ.get("GOCACHE", f"{_built.name}/go")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return unittest.skipIf(missing, f"{' and '.join(missing)} is not installed")


needs_root = unittest.skipUnless(os.geteuid() == 0, "it needs root")


def has_library(name):
    return name in subprocess.run([PTOP, "--version"], capture_output=True, text=True).stdout.split()


def needs_library(name):
    return unittest.skipUnless(has_library(name), f"ptop was built without {name}")


def _stolen_seconds():
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def _may_sample():
    paranoid = Path("/proc/sys/kernel/perf_event_paranoid")
    return paranoid.exists() and (os.geteuid() == 0 or int(paranoid.read_text()) <= 2)


@unittest.skipUnless(_may_sample(), "this user may not use perf_event_open")
class Case(unittest.TestCase):
    """Each test runs in an empty folder, which is also its HOME."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="ptop-test-")
        self.addCleanup(scratch.cleanup)
        self.addCleanup(os.chdir, "/")
        os.chdir(scratch.name)
        self.stolen_before = _stolen_seconds()
        # Bare on purpose: stack copies can contain the environment.
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": scratch.name,
                    "TMPDIR": scratch.name, "TERM": "xterm-256color", "LANG": "C.UTF-8",
                    "ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99",
                    "TSAN_OPTIONS": "exitcode=99 halt_on_error=1"}

    def attempt(self, *command, **options):
        options = {"stdin": subprocess.DEVNULL, "timeout": 4 * PATIENCE, "env": self.env,
                   "text": True, "errors": "surrogateescape", **options}
        return subprocess.run([str(word) for word in command], capture_output=True, **options)

    def call(self, *command, **options):
        """The standard output of a command that must succeed."""
        done = self.attempt(*command, **options)
        self.assertEqual(done.returncode, 0, f"{command}: {done.stderr}")
        return done.stdout

    def ptop(self, *arguments, **options):
        return self.call(PTOP, *arguments, **options)

    def refused(self, status, text, *arguments):
        done = self.attempt(PTOP, *arguments)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(text, done.stderr)

    def spawn(self, *command, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "env": self.env, **options}
        process = subprocess.Popen([str(word) for word in command], start_new_session=True, **options)

        def stop():
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.__exit__(None, None, None)
        self.addCleanup(stop)
        return process

    def wait_until(self, condition, what):
        end = time.monotonic() + PATIENCE
        while not (result := condition()):
            if time.monotonic() > end:
                self.fail(f"waited in vain for {what() if callable(what) else what}")
            time.sleep(0.02)
        return result

    def workload(self, source="burn.c", *flags, name=None):
        """Compiles a file of tests/e2e/workloads once, and copies it here."""
        if (source, flags) not in _programs:
            built = Path(_built.name) / str(len(_programs))
            self.call("g++" if source.endswith(".cc") else "gcc", "-O1", "-g", "-fno-omit-frame-pointer",
                      "-pthread", "-D_GNU_SOURCE", TESTS / "e2e/workloads" / source, *flags, "-o", built)
            _programs[source, flags] = built
        return os.path.abspath(shutil.copy(_programs[source, flags], name or Path(source).stem))

    def go_workload(self, source, *flags, name=None, cgo=False):
        """Builds a Go file of tests/e2e/workloads here."""
        self.call("go", "build", *flags, "-o", name or Path(source).stem, TESTS / "e2e/workloads" / source,
                  env={**self.env, "GOCACHE": GO_CACHE, "CGO_ENABLED": str(int(cgo))})

    def table(self, *arguments):
        text = self.ptop(*arguments, "--format", "tsv")
        return list(csv.DictReader(io.StringIO(text), delimiter="\t", quoting=csv.QUOTE_NONE))

    def shares(self, *options, column="self", key="sym"):
        rows = self.table("report", "--sort", key, *options)
        return collections.Counter({row[key]: float(row[column]) for row in rows})

    def record_short_run(self, function, *command):
        """Gives its output. On a busy machine ptop may get no CPU before the command ends, so it has three tries."""
        for _ in range(3):
            output = self.ptop("record", "-N", "--", *command)
            if self.shares()[function] > 10:
                break
        return output

    def perf_samples(self, file="perf.data"):
        """(comm, symbol, period) of each sample, as stock perf reads the file."""
        text = self.call("perf", "script", "-i", file, "-G", "-F", "comm,period,ip,sym")
        found = re.findall(r"^\s*(.+?)\s+(\d+)\s+[0-9a-f]+ (.*)$", text, re.M)
        self.assertTrue(found, f"perf finds no samples in {file}")
        return [(comm, symbol.strip(), int(period)) for comm, period, symbol in found]

    def perf_shares(self, file="perf.data"):
        samples, shares = self.perf_samples(file), collections.Counter()
        total = sum(period for _, _, period in samples)
        for _, symbol, period in samples:
            shares[symbol] += 100 * period / total
        return shares

    def cgroup(self):
        """The folder of a new cgroup. Make it before the processes that are to join it."""
        mounts = re.findall(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.M)
        if not mounts or not os.access(mounts[0], os.W_OK):
            self.skipTest("no cgroup can be made")
        group = Path(mounts[0], f"ptop-test-{os.getpid()}")
        group.mkdir()
        self.addCleanup(group.rmdir)
        return group

    def obedient(self, seconds=0.15, prefix=()):
        """A running `burn obey`, for order()."""
        target = self.spawn(*prefix, self.workload(), "obey", seconds, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, bufsize=0)
        self.order(target, ".")
        return target

    def order(self, target, letters):
        """Returns when the target has done the work."""
        for letter in letters.encode():
            target.stdin.write(bytes([letter]))
            self.assertEqual(target.stdout.read(1), bytes([letter]))

    def recorder(self, *options, prefix=(), program=PTOP):
        """A `ptop record` that has begun to sample. What it says is in the file `log`."""
        with open("log", "w") as log:
            process = self.spawn(*prefix, program, "record", *options, stderr=log)
        # Only its main loop waits in ppoll.
        self.wait_until(lambda: process.poll() is not None
                        or "poll" in Path(f"/proc/{process.pid}/wchan").read_text()
                        or "kill -USR2" in Path("log").read_text()
                        or any(file.stat().st_size > 1000 for file in Path().glob("*.partial")),
                        "the recorder to start")
        self.assertIsNone(process.poll(), Path("log").read_text())
        return process

    def finish(self, process, number=signal.SIGINT, status=0):
        if number:
            process.send_signal(number)
        self.assertEqual(process.wait(PATIENCE), status, Path("log").read_text())

    def seconds(self, *options, key="sym"):
        """The sampled CPU time of each row."""
        rows = self.table("report", "--sort", key, *options)
        return collections.Counter({row[key]: int(row["period"]) / 1e9 for row in rows})

    def assert_cpu_time(self, seconds, true, delta):
        """perf's clocks run on while a hypervisor has taken the CPU away, and the workload's does not."""
        self.assertGreaterEqual(seconds, true - delta)
        self.assertLessEqual(seconds, true + delta + _stolen_seconds() - self.stolen_before)

    def assert_mix(self, share_of):
        """The true profile of `burn mix`."""
        for symbol, true in {"heavy": 70, "medium": 20, "light": 10}.items():
            self.assertAlmostEqual(share_of(symbol), true, delta=7, msg=symbol)


class Terminal:
    """A command in a tmux window of its own. The window outlives it, and then shows its status."""

    def __init__(self, case, *command, size=(120, 40), prefix=""):
        self.case = case
        self.tmux = ["tmux", "-u", "-f", "/dev/null", "-S", tempfile.mktemp(dir=".")]
        line = f"{prefix} {shlex.join(map(str, command))}; echo exit status $?; exec sleep 600"
        case.call(*self.tmux, "new", "-d", "-x", size[0], "-y", size[1], "sh", "-c", line)
        case.addCleanup(self.close, int(self.ask("pane_pid")))

    def close(self, shell):
        """Kills the command first: hung up on while it exits, LeakSanitizer can spin for ever."""
        # Only while tmux still has the shell as its child is the pid sure to be the shell's.
        pane = self.case.attempt(*self.tmux, "display", "-p", "#{pane_pid} #{pane_dead}").stdout
        if shell > 1 and pane.split() == [str(shell), "0"]:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell, signal.SIGKILL)
        self.case.attempt(*self.tmux, "kill-server")

    def ask(self, variable):
        return self.case.call(*self.tmux, "display", "-p", f"#{{{variable}}}").strip()

    @property
    def pid(self):
        shell = self.ask("pane_pid")
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text().split()[0])

    def signal(self, number):
        pid = self.pid
        self.case.assertGreater(pid, 1)
        os.kill(pid, number)

    def screen(self, *options):
        return self.case.call(*self.tmux, "capture-pane", "-p", *options)

    def press(self, *keys):
        for key in keys:
            self.case.call(*self.tmux, "send-keys", key)
            if key == "Escape":
                time.sleep(0.1)  # or it would begin a sequence with the next key

    def resize(self, width, height):
        self.case.call(*self.tmux, "resize-window", "-x", width, "-y", height)

    def until(self, condition, what):
        return self.case.wait_until(condition, lambda: f"{what}; the screen is:\n{self.screen()}")

    def wait(self, pattern):
        return self.until(lambda: re.search(pattern, self.screen(), re.M), repr(pattern))

    def wait_gone(self, pattern):
        self.until(lambda: not re.search(pattern, self.screen(), re.M), f"{pattern!r} to go")

    def share(self, *words):
        """The sum of the first percentage of each row that has all the words."""
        rows = (row for row in self.screen().splitlines() if all(word in row for word in words))
        return sum(float(found[1]) for row in rows if (found := re.match(r"\s*(\d+\.\d+)%", row)))


def main():
    # Under nohup or in a shell's background these are ignored, and children would inherit that.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    result = unittest.main(exit=False, verbosity=2).result
    sys.exit(1 if not result.wasSuccessful() else SKIPPED if len(result.skipped) == result.testsRun else 0)
