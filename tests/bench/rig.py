"""What the benchmarks run on: child processes, a terminal, and readings from /proc."""
from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Word = str | int | Path
QUIET = subprocess.DEVNULL


class Failure(Exception):
    """A figure could not be measured."""


def run(*command: Word) -> str:
    done = subprocess.run(list(map(str, command)), stdin=QUIET, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"{shlex.join(done.args)}: {done.stderr.strip()}")
    return done.stdout


def wait_until(condition: Callable[[], object], what: str, patience: float = 60,
               pause: float = 0.005) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"no {what} after {patience:.0f} s")
        time.sleep(pause)


def cpu_seconds(pid: int) -> float:
    """Of all the threads of a process, to the nanosecond: this is its POSIX CPU clock."""
    return time.clock_gettime(~pid << 3 | 2)


def megabytes(pid: int, field: str) -> float:
    found = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    if not found:
        raise Failure(f"process {pid} has exited")
    return int(found[1]) / 1024


def share_of_core(pid: int, seconds: float) -> float:
    cpu, start = cpu_seconds(pid), time.monotonic()
    time.sleep(seconds)
    return 100 * (cpu_seconds(pid) - cpu) / (time.monotonic() - start)


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float


def cost_once(*command: Word) -> Cost:
    words, start = list(map(str, command)), time.monotonic()
    silence = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    _, status, usage = os.wait4(os.posix_spawnp(words[0], words, os.environ, file_actions=silence), 0)
    if status:
        raise Failure(f"{shlex.join(words)} failed")
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def cost(*command: Word) -> Cost:
    """The median of three runs, or one run of something slow."""
    runs = [cost_once(*command)]
    if runs[0].wall < 2:
        runs += [cost_once(*command), cost_once(*command)]
    return Cost(statistics.median(one.wall for one in runs),
                statistics.median(one.cpu for one in runs), max(one.megabytes for one in runs))


class Child:
    """A process group that ends with the `with` block."""

    def __init__(self, *command: Word) -> None:
        self.process = subprocess.Popen(list(map(str, command)), stdin=QUIET, stdout=QUIET,
                                        stderr=QUIET, start_new_session=True)
        self.pid = self.process.pid

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        # Once it has been reaped, its pid may be another process's.
        if self.process.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()


class Terminal:
    """A program in a tmux server of its own, driven in control mode so that a look is cheap."""

    def __init__(self, *command: Word) -> None:
        self.tmux = subprocess.Popen(
            ["tmux", "-S", f"tmux-{time.monotonic_ns()}", "-f", os.devnull, "-u", "-C",
             "new-session", "sleep 86400"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, errors="replace")
        self.reply()
        self.ask("refresh-client -C 160,50")
        self.ask("refresh-client -f no-output")
        self.started = time.monotonic()
        self.ask("respawn-pane -k " + shlex.join(map(str, command)))
        self.pid = int(self.ask("display-message -p '#{pane_pid}'"))
        if self.pid <= 1:
            raise Failure(f"tmux did not start {command[0]}")
        # Unlike the pid, this never comes to mean another process.
        self.pidfd = os.pidfd_open(self.pid)

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfd, signal.SIGKILL)
        os.close(self.pidfd)
        with contextlib.suppress(BrokenPipeError):
            self.tmux.communicate("kill-server\n")

    def reply(self) -> str:
        lines: list[str] = []
        for line in self.tmux.stdout or ():
            if line.startswith("%begin"):
                lines.clear()
            elif line.startswith(("%end", "%error")):
                return "".join(lines)
            else:
                lines.append(line)
        raise Failure("the program in the terminal has exited")

    def ask(self, command: str) -> str:
        print(command, file=self.tmux.stdin, flush=True)
        return self.reply()

    def screen(self) -> str:
        return self.ask("capture-pane -p")

    def seconds_until(self, pattern: str) -> float:
        """From the start of the program."""
        wait_until(lambda: re.search(pattern, self.screen()), f"'{pattern}' on the screen")
        return time.monotonic() - self.started

    def press(self, key: str) -> float:
        """Milliseconds until the screen has changed, in its text or its colours."""
        before, start = self.ask("capture-pane -pe"), time.monotonic()
        self.ask(f"send-keys {shlex.quote(key)}")
        wait_until(lambda: self.ask("capture-pane -pe") != before, f"answer to {key}", 10, 0.001)
        return 1000 * (time.monotonic() - start)


@dataclass(frozen=True)
class Rig:
    ptop: Path
    scale: Path | None
    churn_minutes: float

    def service(self, frame_pointers: bool = True) -> Path:
        program = Path("service" if frame_pointers else "service-nofp").absolute()
        if not program.exists():
            Path("service.c").write_text(run(sys.executable, Path(__file__).with_name("service.py")))
            run("cc", "-O1", "-g", "-pthread", "service.c", "-o", program,
                "-fno-omit-frame-pointer" if frame_pointers else "-fomit-frame-pointer")
        return program

    def run_scale(self, *arguments: Word) -> dict[str, float]:
        if not self.scale:
            raise Failure("BENCH_SCALE does not name the program built from scale.c")
        pairs = (word.split("=") for word in run(self.scale, *arguments).split())
        return {name: float(value) for name, value in pairs}
