"""What a case is set up with: processes, cgroups, load, and the recorder."""
from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rig import QUIET, Failure, Word, wait_until

Action = Callable[[], object]


class Lacking(Exception):
    """The machine lacks something that the case needs."""


def find_program(name: str, pattern: str | None = None) -> Path:
    """Looks for the glob `pattern` from the root, and then for `name` in the PATH."""
    found = max(Path("/").glob(pattern), default=None) if pattern else None
    path = found or shutil.which(name)
    if not path:
        raise Lacking(name)
    return Path(path)


def children(pid: int) -> list[int]:
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


class Scene(contextlib.ExitStack):
    """One run of one case. All that it starts ends with the `with` block."""

    def __init__(self, ptop: Path, folder: Path, builds: Path, output: Path) -> None:
        super().__init__()
        self.ptop, self.folder, self.builds, self.output = ptop, folder, builds, output
        self.environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(folder),
                            "PYTHONDONTWRITEBYTECODE": "1", "PERF_BUILDID_DIR": os.environ["PERF_BUILDID_DIR"]}
        self.targets: list[int] = []
        self.began = 0.0
        self.ended = threading.Event()

    def start(self, *command: Word, recorded: bool = True, stop: int = signal.SIGKILL,
              **options: Any) -> subprocess.Popen[bytes]:
        """Starts a process group, which the signal `stop` will end. `options` are those of Popen."""
        with open(self.folder / "log", "ab") as log:
            options = {"stdin": QUIET, "stdout": log, "stderr": log, **options}
            process: subprocess.Popen[bytes] = subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=self.environment, process_group=0, **options)

        def end() -> None:
            self.ended.set()
            # Once it has been reaped, its pid may be another process's.
            if process.returncode is None:
                os.killpg(process.pid, stop)
            process.wait()

        self.callback(end)
        if recorded:
            self.targets.append(process.pid)
        return process

    def cgroup(self, controller: str, first: tuple[str, str], second: tuple[str, str]) -> Path:
        """Gives `cgroup.procs` of a new cgroup, with a file and value for either version of cgroups.

        Make it before the processes that are to join it, so that it is removed after them.
        """
        mounts = Path("/proc/mounts").read_text()
        old = re.findall(rf"^\S+ (\S+) cgroup rw\S*,{controller}\b", mounts, re.M)
        roots = old or re.findall(r"^\S+ (\S+) cgroup2 rw", mounts, re.M)
        if not roots or not os.access(roots[0], os.W_OK):
            raise Lacking("the right to make a cgroup")
        group = Path(roots[0], f"ptop-incident-{os.getpid()}")
        group.mkdir()
        self.callback(group.rmdir)
        members = group / "cgroup.procs"
        self.callback(wait_until, lambda: not members.read_text(), "empty cgroup")
        name, value = first if old else second
        if not (group / name).exists():
            raise Lacking(f"the cgroup controller {controller}")
        (group / name).write_text(value)
        return members

    def load(self, clients: int, period: float, make_client: Callable[[], Action]) -> None:
        """From now on each client sends a request every `period` seconds, or as soon as it can."""
        def send(request: Action, pause: float) -> None:
            while not self.ended.wait(pause):
                start = time.monotonic()
                # Some cases restart their server, or have it killed.
                with contextlib.suppress(OSError):
                    request()
                pause = max(0.001, start + period - time.monotonic())

        for i in range(clients):
            threading.Thread(target=send, args=(make_client(), period * i / clients), daemon=True).start()

    def elapsed(self) -> float:
        """Gives the seconds since the recording began."""
        return time.monotonic() - self.began

    def record(self, seconds: float, script: Iterable[tuple[float, Action]] = (), archive: bool = False) -> None:
        """Records the targets, and takes each action of `script` at its time from the start.

        All cases are recorded with the same events, so that those give no hint.
        """
        # Starting up is no part of any case.
        time.sleep(1.5)
        recorder = self.start(self.ptop, "record", "-q", "--off-cpu", "--memory", "--duration", f"{seconds:g}",
                              "-p", ",".join(map(str, self.targets)), "--archive" if archive else "-o", self.output,
                              recorded=False, stderr=subprocess.PIPE)
        # Only its main loop waits in ppoll.
        wait_until(lambda: recorder.poll() is not None or "poll" in Path(f"/proc/{recorder.pid}/wchan").read_text(),
                   "recorder")
        self.began = time.monotonic()
        for offset, action in script:
            time.sleep(max(0, offset - self.elapsed()))
            action()
        _, errors = recorder.communicate()
        if recorder.returncode:
            raise Failure(f"ptop record: {errors.decode().strip()}")
