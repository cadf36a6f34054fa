"""Real programs in Java, JavaScript, Ruby and PHP, each under load, and what reading them costs."""
from __future__ import annotations

import contextlib
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from rig import Child, Rig, Word, cpu_seconds, run, wait_until

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "e2e"))
import fastcgi  # noqa: E402


def family_seconds(pid: int) -> float:
    """The CPU time of a process and its children, as ptop reads memory in helpers of its own."""
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return cpu_seconds(pid) + sum(cpu_seconds(int(child)) for child in children.split())


def answers(port: int) -> bool:
    with socket.socket() as client:
        return not client.connect_ex(("127.0.0.1", port))


@contextlib.contextmanager
def web_server(*command: Word) -> Iterator[int]:
    """The command gets the port as its last word."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with Child(*command[:-1], f"{command[-1]}{port}") as server:
        wait_until(lambda: answers(port), "server")
        with Child("wrk", "-t1", "-c4", "-d1h", f"http://127.0.0.1:{port}/"):
            yield server.pid


@contextlib.contextmanager
def javac() -> Iterator[int]:
    run("javac", "-d", ".", HERE / "Compiler.java")
    with Child("java", "Compiler", 3600) as compiler:
        yield compiler.pid


@contextlib.contextmanager
def php_fpm() -> Iterator[int]:
    path = Path("fpm").absolute()
    Path("fpm.conf").write_text(fastcgi.configuration(str(path)))
    with Child(next(Path("/usr/sbin").glob("php-fpm*")), "-FR", "-y", "fpm.conf") as server:
        wait_until(path.exists, "socket")
        with Child(sys.executable, "-B", fastcgi.__file__, path, HERE / "service.php"):
            yield server.pid


PROGRAMS = {
    "javac": javac,
    "node": lambda: web_server("node", HERE / "service.js", ""),
    "puma": lambda: web_server("puma", "-q", "-e", "production", HERE / "service.ru", "-b", "tcp://127.0.0.1:"),
    "php-fpm": php_fpm,
}


def measure(rig: Rig, name: str) -> str:
    with PROGRAMS[name]() as pid:
        time.sleep(8)
        with Child(rig.ptop, "record", "-q", "-N", "-o", "runtime.data", "-F", 999, "--duration", 9, "-p", pid) as ptop:
            time.sleep(3)
            own, target = family_seconds(ptop.pid), family_seconds(pid)
            time.sleep(5)
            cost = 100 * (family_seconds(ptop.pid) - own) / (family_seconds(pid) - target)
            ptop.process.wait()
    lines = run(rig.ptop, "export", "-q", "-i", "runtime.data", "--format", "folded", "-o", "-").splitlines()
    counts = [("[broken stack]" not in line, int(line.rsplit(" ", 1)[1])) for line in lines]
    whole = 100 * sum(count for is_whole, count in counts if is_whole) / sum(count for _, count in counts)
    return f"{whole:5.1f}% whole; {cost:4.1f}% of a core for each busy CPU"
