"""Real programs in Java, JavaScript, Ruby and PHP, each under load, and what reading them costs."""
from __future__ import annotations

import collections
import contextlib
import re
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rig import Child, Rig, Word, cpu_seconds, run, wait_until

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE.parent / "e2e/workloads"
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


Stacks = list[tuple[list[str], int]]


def recorded_stacks(rig: Rig) -> Stacks:
    lines = run(rig.ptop, "export", "-q", "-i", "runtime.data", "--format", "folded", "-o", "-").splitlines()
    return [(line.rsplit(" ", 1)[0].split(";"), int(line.rsplit(" ", 1)[1])) for line in lines]


def share_where(stacks: Stacks, holds: Callable[[list[str]], bool]) -> float:
    return 100 * sum(count for frames, count in stacks if holds(frames)) / sum(count for _, count in stacks)


def measure(rig: Rig, name: str) -> str:
    with PROGRAMS[name]() as pid:
        time.sleep(8)
        with Child(rig.ptop, "record", "-q", "-N", "-o", "runtime.data", "-F", 999, "--duration", 9, "-p", pid) as ptop:
            time.sleep(3)
            own, target = family_seconds(ptop.pid), family_seconds(pid)
            time.sleep(5)
            cost = 100 * (family_seconds(ptop.pid) - own) / (family_seconds(pid) - target)
            ptop.process.wait()
    whole = share_where(recorded_stacks(rig), lambda frames: "[broken stack]" not in frames)
    return f"{whole:5.1f}% whole; {cost:4.1f}% of a core for each busy CPU"


def shop_judge(_: Stacks) -> Callable[[str, str], bool]:
    """Only a function whose name begins with even or odd calls the function of just that name."""
    def is_wrong(caller: str, callee: str) -> bool:
        name = callee.removeprefix("Shop.")
        return name in ("even", "odd") and not caller.startswith((name + "_", "[broken"))
    return is_wrong


def javac_judge(stacks: Stacks) -> Callable[[str, str], bool]:
    """By javap, a method of javac's calls only those that its bytecode names, and lambdas."""
    classes = {frame.rsplit(".", 1)[0] for frames, _ in stacks for frame in frames if frame.startswith("com.sun.tools.")}
    called: dict[str, set[str]] = collections.defaultdict(set)
    referred = {"<clinit>"}
    owner = method = ""
    for line in run("javap", "-p", "-v", *sorted(classes)).splitlines():
        if found := re.match(r"  this_class: .*// (\S+)", line):
            owner = found[1].replace("/", ".")
        elif found := re.match(r"  (?! )[^#]*?([\w.$]+)\(.*;$", line):
            method = "<init>" if found[1] == owner else found[1]
        elif found := re.search(r'invoke\w+ .*// \w*Method (?:\S+\.)?"?([\w$<>]+)"?:', line):
            called[f"{owner}.{method}"].add(found[1])
        elif found := re.search(r'REF_\w+ \S+\."?([\w$<>]+)"?:', line):
            referred.add(found[1])
    return lambda caller, callee: (caller in called and callee.startswith("com.sun.tools.")
                                   and callee.rsplit(".", 1)[1] not in called[caller] | referred)


# Each has its command, the seconds that it gets to warm up, and what tells a call that cannot be.
HARD_CASES: dict[str, tuple[list[Word], int, Callable[[Stacks], Callable[[str, str], bool]]]] = {
    "javac": (["java", "Compiler", 60], 6, javac_judge),
    "javac with 4 MB of code cache": (["java", "-XX:ReservedCodeCacheSize=4m", "Compiler", 60], 6, javac_judge),
    "classes unloaded 5 times a second": (["java", "Shop", "churn", 60], 1, shop_judge),
    "classes unloaded all the time": (["java", "-XX:+UseSerialGC", "-Xmx16m", "Shop", "purge", 60], 1, shop_judge),
    "fresh closures": (["node", WORKLOADS / "shop.js", "closures", 60], 1, shop_judge),
    "new code, collected 5 times a second": (["node", "--expose-gc", WORKLOADS / "shop.js", "churn", 60], 1, shop_judge),
    "new code, collected all the time": (["node", "--expose-gc", WORKLOADS / "shop.js", "purge", 60], 1, shop_judge),
}


def measure_names(rig: Rig, name: str) -> str:
    command, warm_up, judge = HARD_CASES[name]
    if not Path("Shop.class").exists():
        run("javac", "-encoding", "UTF-8", "-d", ".", HERE / "Compiler.java", WORKLOADS / "Shop.java")
    with Child(*command) as target:
        time.sleep(warm_up)
        run(rig.ptop, "record", "-q", "-N", "-o", "runtime.data", "--duration", 8, "-p", target.pid)
    stacks = recorded_stacks(rig)
    is_wrong = judge(stacks)
    wrong = share_where(stacks, lambda frames: any(map(is_wrong, frames, frames[1:])))
    return f"{wrong:5.2f}% wrong; {share_where(stacks, lambda frames: '[broken stack]' in frames):4.1f}% cut"
