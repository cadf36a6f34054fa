#!/usr/bin/env python3
"""Measures ptop beside stock perf, on the same work in the same run.

Run it on an idle machine, with the right to profile all of it. $PTOP names the binary, and
$BENCH_SCALE the program built from scale.c. Without names it runs all but the three that
take many minutes: lasting, churn and large.
"""
import argparse
import os
import re
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rig import (Child, Cost, Failure, Rig, Terminal, Word, cost, cost_once, cpu_seconds, megabytes,
                 run, share_of_core, wait_until)
from runtimes import HARD_CASES, PROGRAMS, measure, measure_names

Benchmark = Callable[[Rig], None]
BENCHMARKS: dict[str, Benchmark] = {}
SERVICE_ROW = r"f\d+_\d+"
ANY_ROW = r"\d\.\d\d%.*\[[.k]\]|\d\.\d\d% +\d+\.\d\d"
WATCHED_SECONDS = 8
LONG = ("unit", "tail", "lasting", "churn", "large")


def benchmark(function: Benchmark) -> Benchmark:
    BENCHMARKS[function.__name__] = function
    return function


def show(what: str, figure: str) -> None:
    print(f"  {what:<44} {figure}", flush=True)


def compare(what: str, ptop: float, perf: float, unit: str) -> None:
    show(what, f"ptop {ptop:8.3f} {unit:<3} perf {perf:8.3f} {unit:<3} {perf / ptop:6.1f}x")


def samples_in(rig: Rig, path: Word) -> int:
    rows = run(rig.ptop, "report", "-i", path, "-s", "cpu", "--format", "tsv").splitlines()
    return sum(int(row.split("\t")[2]) for row in rows[1:])


def save_history(pid: int, path: Path) -> None:
    path.unlink(missing_ok=True)
    assert pid > 1
    os.kill(pid, signal.SIGUSR2)
    wait_until(path.exists, "snapshot")


def watch_both(rig: Rig, target: list[Word], options: list[Word], row: str) -> None:
    """Runs each of the two on a fresh copy of the target."""
    figures = []
    for tool in ([rig.ptop], ["perf", "top"]):
        with Child(*target) as child:
            time.sleep(0.3)
            watched = [child.pid if word == "PID" else word for word in options]
            with Terminal(*tool, "-e", "cpu-clock", "-d", 1, *watched) as terminal:
                first = terminal.seconds_until(row)
                time.sleep(1)
                cpu = share_of_core(terminal.pid, WATCHED_SECONDS)
                figures.append((cpu, megabytes(terminal.pid, "VmHWM"), first))
    for index, (what, unit) in enumerate([("own CPU, of one core", "%"), ("peak memory", "MB"),
                                          ("first named rows", "s")]):
        compare(what, figures[0][index], figures[1][index], unit)


@benchmark
def live(rig: Rig) -> None:
    """two busy threads that keep frame pointers, at 4 kHz with stacks"""
    for stacks in ["-g"], ["--call-graph", "fp"]:
        show("with", " ".join(stacks))
        watch_both(rig, [rig.service(), 2, 600], [*stacks, "-F", 4000, "-p", "PID"], SERVICE_ROW)


@benchmark
def lasting(rig: Rig) -> None:
    """the same after six minutes, when the history is full and being evicted"""
    with Child(rig.service(), 2, 600) as child, Terminal(
            rig.ptop, "-e", "cpu-clock", "-F", 4000, "-p", child.pid) as terminal:
        time.sleep(360)
        show("own CPU, of one core", f"{share_of_core(terminal.pid, 60):.2f}%")
        show("peak memory", f"{megabytes(terminal.pid, 'VmHWM'):.0f} MB")


@benchmark
def pauses(rig: Rig) -> None:
    """what the overwrite rings miss of the same work"""
    with Child(rig.service(), 2, 600) as child:
        time.sleep(0.3)
        figures = rig.run_scale("pauses", child.pid, WATCHED_SECONDS)
    show("time that a ring is paused", f"{figures['paused']:.4f}%")
    show("samples lost", f"{figures['lost']:.4f}% of {figures['samples']:,.0f}")


def recording(rig: Rig) -> Path:
    path = Path("million.data")
    if not path.exists():
        run("perf", "record", "-N", "-o", path, "-g", "-e", "cpu-clock", "-F", 20000, "-m", 2048,
            "--", rig.service(), 2, 25)
    return path


def compare_reports(rig: Rig, path: Path, option: str) -> None:
    options: list[Word] = ["report", "-i", path, "--stdio", "-s", "comm,dso,sym", option]
    ptop, perf = cost(rig.ptop, *options), cost("perf", *options, "-g", "none", "--no-inline")
    compare(f"{option}: time", ptop.wall, perf.wall, "s")
    compare(f"{option}: CPU time", ptop.cpu, perf.cpu, "s")
    compare(f"{option}: peak memory", ptop.megabytes, perf.megabytes, "MB")


@benchmark
def report(rig: Rig) -> None:
    """a histogram of a million samples"""
    show("samples", f"{samples_in(rig, recording(rig)):,}")
    compare_reports(rig, recording(rig), "--children")
    compare_reports(rig, recording(rig), "--no-children")


@benchmark
def dwarf(rig: Rig) -> None:
    """a histogram of 30,000 stack copies"""
    path = Path("dwarf.data")
    run("perf", "record", "-N", "-o", path, "--call-graph", "dwarf", "-m", 2048, "-e", "cpu-clock",
        "-F", 3000, "--", rig.service(frame_pointers=False), 2, 5)
    show("samples", f"{samples_in(rig, path):,}")
    compare_reports(rig, path, "--children")
    path.unlink()


@benchmark
def export(rig: Rig) -> None:
    """a million samples to each format"""
    for name in ("folded", "pprof", "svg", "sqlite"):
        with tempfile.TemporaryDirectory(dir=".") as directory:
            spent = cost(rig.ptop, "export", "-i", recording(rig), "--format", name, "--force",
                         "-o", Path(directory, name))
            size = Path(directory, name).stat().st_size / 2**20
        show(name, f"{spent.wall:.2f} s, {spent.megabytes:.0f} MB of memory, {size:.1f} MB written")


@benchmark
def large(rig: Rig) -> None:
    """ten million samples"""
    run("perf", "record", "-N", "-o", "large.data", "-g", "-e", "cpu-clock", "-F", 20000, "-m", 2048,
        "--", rig.service(), 2, 255)
    with Terminal(rig.ptop, "-i", "large.data") as terminal:
        seconds = terminal.seconds_until(SERVICE_ROW)
        time.sleep(3)
        show("named rows on screen", f"{seconds:.1f} s, {megabytes(terminal.pid, 'VmHWM'):.0f} MB")
    for name in "folded", "svg":
        spent = cost(rig.ptop, "export", "-i", "large.data", "--force", "-o", f"large.{name}", "--format", name)
        size = Path(f"large.{name}").stat().st_size / 2**20
        show(name, f"{spent.wall:.1f} s, {spent.megabytes:.0f} MB of memory, {size:.1f} MB written")
    Path("large.data").unlink()


@benchmark
def peers(rig: Rig) -> None:
    """recording xz, which has no frame pointers, with whole stacks at 4 kHz"""
    script = 'xz -1 <$(gcc -print-prog-name=cc1) >/dev/null; times >times'
    tools: dict[str, list[Word]] = {
        "alone": [], "ptop": [rig.ptop, "record", "-N", "-F", 4000, "-o", "peer.data", "--"],
        "perf, not yet unwound": ["perf", "record", "-N", "-F", 4000, "--call-graph", "dwarf", "-o", "peer.data", "--"]}
    samply: list[Word] = ["samply", "record", "--save-only", "-r", 4000, "-o", "peer.json.gz", "--"]
    try:
        run(*samply, "true")
        tools["samply"] = samply
    except (Failure, OSError) as failure:
        show("samply", f"not measured: {' '.join(str(failure).split())[:250]}")
    own: dict[str, list[Cost]] = {name: [] for name in tools}
    work: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(7):
        for name, command in tools.items():
            own[name].append(cost_once(*command, "sh", "-c", script))
            work[name].append(sum(60 * int(minutes) + float(seconds)
                                  for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", Path("times").read_text())))
            for file in Path().glob("peer.*"):
                file.unlink()
    for name in list(tools)[1:]:
        cpu = statistics.median(100 * (whole.cpu / part - 1) for whole, part in zip(own[name], work[name]))
        slower = statistics.median(a / b for a, b in zip(work[name], work["alone"]))
        show(name, f"own CPU {cpu:.1f}% of the work's, {own[name][-1].megabytes:.0f} MB; the work takes {slower:.2f}x")


@benchmark
def sqlite(rig: Rig) -> None:
    """a million samples with their call paths, beside perf's export-to-sqlite.py"""
    path = recording(rig)
    script = Path(run("perf", "--exec-path").strip(), "scripts/python/export-to-sqlite.py")
    ptop = cost_once(rig.ptop, "export", "-i", path, "--format", "sqlite", "-o", "ptop.db")
    try:
        # perf's embedded Python takes its modules from the first python3 in the path.
        perf = cost_once("env", "PATH=/usr/bin:/bin", "perf", "script", "-i", path, "-s", script,
                         "perf.db", "all", "calls", "callchains")
    except Failure as failure:
        raise Failure(f"{failure}; it needs python3-pyside2.qtsql and libqt5sql5-sqlite") from None
    compare("time", ptop.wall, perf.wall, "s")


def show_latencies(what: str, times: list[float]) -> None:
    show(what, f"median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms"
               f" of {len(times)} keys")


def fill_history(pid: int) -> None:
    """Waits until a process sampled at 20 kHz has given more than 64 MB can hold."""
    wait_until(lambda: cpu_seconds(pid) * 20000 > 3_500_000, "full history", 300, 0.5)


@benchmark
def keys(rig: Rig) -> None:
    """from a key to the new screen, with the window on all of a full 64 MB history"""
    # The long delay keeps a periodic redraw from passing for an answer.
    with Child(rig.service(), 2, 600) as child, Terminal(
            rig.ptop, "-e", "cpu-clock", "-F", 20000, "-m", 1024, "--window", "all", "-d", 3600,
            "-p", child.pid) as terminal:
        fill_history(child.pid)
        for what, presses in [("move", ["Down", "Up"]), ("freeze and resume", ["f", "f"]),
                              ("new query: a sort key", ["2", "2"]),
                              ("new query: a zoom", ["t", "BSpace"]), ("next view", ["Tab"] * 5)]:
            redraws, answers = [], []
            for key in presses * 4:
                start = time.monotonic()
                redraws.append(terminal.press(key))
                wait_until(lambda: "Counting" not in terminal.screen(), "rows")
                answers.append(1000 * (time.monotonic() - start))
                time.sleep(0.2)
            show_latencies(what, redraws)
            show_latencies("  until its rows are there", answers)
        show("peak memory", f"{megabytes(terminal.pid, 'VmHWM'):.0f} MB")


@benchmark
def loading(rig: Rig) -> None:
    """from a key to the new screen, while the symbols of node load"""
    if not shutil.which("node"):
        raise Failure("node is not installed")
    with Child("node", "-e", "for (;;) JSON.parse(JSON.stringify(process.versions))") as child:
        time.sleep(0.5)
        with Terminal(rig.ptop, "-p", child.pid) as terminal:
            terminal.seconds_until("node")
            times, named = [], 0.0
            while not named or time.monotonic() < terminal.started + 1:
                times.append(terminal.press("2"))
                if not named and "v8::" in terminal.screen():
                    named = time.monotonic() - terminal.started
                if time.monotonic() > terminal.started + 30:
                    raise Failure("no names from node")
    show_latencies("a sort key", times)
    show("first named rows", f"{named:.2f} s")


@benchmark
def idle(rig: Rig) -> None:
    """the defaults, on a machine that does nothing else"""
    with Terminal(rig.ptop) as terminal:
        time.sleep(10)
        show("own CPU, of one core", f"{share_of_core(terminal.pid, 30):.3f}%")
        show("peak memory", f"{megabytes(terminal.pid, 'VmHWM'):.1f} MB")


@benchmark
def scale(rig: Rig) -> None:
    """272 simulated rings and 20,000 threads through a live session, with a 1 GB history"""
    best = 0.0
    for rate in (2000, 4000, 6000, 8000, 9200, 12000, 16000):
        figures = rig.run_scale("rings", rate)
        show(f"{rate} Hz, {272 * rate:,} samples a second",
             f"{figures['cpu']:.0f}% of a core, {figures['skipped']:.1f}% skipped,"
             f" longest turn {figures['turn']:.0f} ms, 5 s query {figures['query']:.0f} ms")
        if figures["skipped"] or figures["cpu"] > 100:
            break
        best = 272 * rate
    show("highest rate without skipping", f"{best:,.0f} samples a second")


@benchmark
def growth(rig: Rig) -> None:
    """ten times the work: to take it in, and to query it with totals"""
    base = {"samples": 200_000, "threads": 2_000, "maps": 10_000, "stacks": 20_000}
    small = rig.run_scale("growth", *base.values())
    show("base", f"{small['seconds']:.3f} s, {small['megabytes']:.1f} MB")
    for grown in [*([name] for name in base), list(base)]:
        large = rig.run_scale("growth", *(count * (10 if name in grown else 1)
                                          for name, count in base.items()))
        show("10x " + ", ".join(grown), f"{large['seconds'] / small['seconds']:.1f}x the time,"
                                        f" {large['megabytes'] / small['megabytes']:.1f}x the memory")


@benchmark
def startup(rig: Rig) -> None:
    """the whole machine, with 5,000 more processes on it"""
    script = "for i in $(seq 5000); do sleep 600 & done; touch crowded; wait"
    with Child("sh", "-c", script):
        wait_until(Path("crowded").exists, "5,000 processes")
        time.sleep(3)  # the last of them have yet to exec
        with Child(rig.service(), 1, 600):
            times = []
            for tool in ([rig.ptop], ["perf", "top"]):
                with Terminal(*tool, "-e", "cpu-clock", "-g", "-d", 1) as terminal:
                    times.append(terminal.seconds_until(SERVICE_ROW))
    compare("first named rows", times[0], times[1], "s")


@benchmark
def build(rig: Rig) -> None:
    """the whole machine at 999 Hz with stacks, during a parallel C build"""
    sources = Path(__file__).resolve().parents[2] / "src"
    script = ('while :; do find "$0" -name "*.c" | xargs -P "$(nproc)" -n 1'
              ' cc -O2 -D_GNU_SOURCE -I "$0" -c -o /dev/null; done')
    for stacks in ["-g"], ["--call-graph", "fp"]:
        show("with", " ".join(stacks))
        watch_both(rig, ["sh", "-c", script, sources], [*stacks, "-F", 999, "-a"], r"%.* cc1 +(\[\.\] )?[a-z_]")


PYTHON_WORK = """import argparse, ast, inspect, signal, time
source, rounds, start = inspect.getsource(argparse), 0, time.process_time()
def tell(*_):
    global rounds, start
    open("pace.new", "w").write(str((time.process_time() - start) / rounds))
    __import__("os").rename("pace.new", "pace")
    rounds, start = 0, time.process_time()
signal.signal(signal.SIGUSR1, tell)
while True:
    ast.unparse(ast.parse(source[:source.index("class HelpFormatter")] * 4))
    rounds += 1
"""


def pace_of(pid: int) -> float:
    """CPU seconds for each round of PYTHON_WORK since the last call."""
    assert pid > 1
    Path("pace").unlink(missing_ok=True)
    os.kill(pid, signal.SIGUSR1)
    wait_until(Path("pace").exists, "the workload's answer")
    return float(Path("pace").read_text())


@benchmark
def python(rig: Rig) -> None:
    """a running python3 beside py-spy: the profiler's CPU, and the target's against --native"""
    for rate in 100, 999:
        record = [rig.ptop, "record", "-q", "-N", "-o", "/dev/null", "-F", rate]
        tools: dict[str, list[Word]] = {"ptop --native": [*record, "--native", "-p"], "ptop": [*record, "-p"]}
        if shutil.which("py-spy"):
            tools["py-spy"] = ["py-spy", "record", "-o", "spy.txt", "-f", "raw", "-r", rate, "-p"]
        cpu: dict[str, list[float]] = {name: [] for name in tools}
        pace: dict[str, list[float]] = {name: [] for name in tools}
        with Child(sys.executable, "-c", PYTHON_WORK) as target:
            for _ in range(7):
                for name, command in tools.items():
                    with Child(*command, target.pid) as tool:
                        time.sleep(0.6)
                        pace_of(target.pid)
                        cpu[name].append(share_of_core(tool.pid, 1))
                        pace[name].append(pace_of(target.pid))
        for name in tools:
            slower = statistics.median(a / b for a, b in zip(pace[name], pace["ptop --native"]))
            show(f"{name} at {rate} Hz", f"{statistics.median(cpu[name]):5.2f}% of a core; target {slower:.3f}x")


@benchmark
def runtimes(rig: Rig) -> None:
    """javac, a Node server, a Rack application and php-fpm at 999 Hz: whole stacks, and ptop's CPU"""
    for name in PROGRAMS:
        show(name, measure(rig, name))


@benchmark
def runtime_names(rig: Rig) -> None:
    """Java and Node where code is freed or moved: stacks with a call that cannot be, and those that are cut"""
    for name in HARD_CASES:
        show(name, measure_names(rig, name))


def whole_share(rig: Rig, path: Path, comm: str) -> float:
    lines = run(rig.ptop, "export", "-q", "-i", path, "--comms", comm, "--format", "folded", "-o", "-").splitlines()
    counts = [("[broken stack]" not in line, int(line.rsplit(" ", 1)[1])) for line in lines]
    total = sum(count for _, count in counts)
    return 100 * sum(count for is_whole, count in counts if is_whole) / total if total else float("nan")


@benchmark
def whole(rig: Rig) -> None:
    """stacks of Debian's own programs that reach their root, and ptop's CPU, by default and with fp"""
    here = Path(__file__).resolve().parent
    sources, noise = here.parents[1] / "src", "$(gcc -print-prog-name=cc1)"
    postgres = next(Path("/usr/lib/postgresql").glob("*/bin"), Path("missing"))
    Path().chmod(0o777)
    jobs = {
        "postgres": (postgres / "postgres", f"setpriv --reuid=nobody --regid=nogroup --clear-groups sh -c '"
                     f"PATH={postgres}:$PATH; rm -rf db; initdb db; pg_ctl -w -D db -o \"-h \\\"\\\" -k $PWD -F\" start;"
                     " pgbench -h $PWD -i -s 5 postgres; pgbench -h $PWD -c 2 -T 5 postgres; pg_ctl -D db stop'"),
        "redis-server": ("redis-server", "redis-server --port 0 --unixsocket redis --save '' & sleep 0.5;"
                         " redis-benchmark -s redis -t set,lpush,lrange_100; redis-cli -s redis shutdown"),
        "xz": ("xz", "xz -1 -T2 <$(gcc -print-prog-name=cc1)"),
        "cc1": ("gcc", f"for f in {sources}/query/*.c; do gcc -O2 -D_GNU_SOURCE -I{sources} -c $f -o /dev/null; done"),
        "AES-GCM": ("openssl", "openssl speed -seconds 3 -bytes 16384 -evp aes-128-gcm"),
        "SHA-512": ("openssl", "openssl speed -seconds 3 -bytes 16384 -evp sha512"),
        "cjpeg": ("cjpeg", f"(echo P6 2048 4096 255; cat {noise}) >a.ppm; for i in $(seq 40); do cjpeg a.ppm; done"),
        "x264": ("x264", f"x264 --input-res 640x360 --frames 90 --demuxer raw -o /dev/null {noise}"),
        "OpenBLAS": ("gcc", f"gcc -O2 {here}/gemm.c -l:libopenblas.so.0 -o gemm && ./gemm"),
        "luajit": ("luajit", "luajit -joff -e 's = 0 for i = 1, 3e8 do s = s + math.floor(i / 3) % 7.5 end'"),
        "Go": ("go", f"GOCACHE=$PWD/cache go build -o service {here}/service.go && ./service"),
    }
    comms = {"AES-GCM": "openssl", "SHA-512": "openssl", "OpenBLAS": "gemm", "Go": "service"}
    for name, (program, script) in jobs.items():
        comm = comms.get(name, name)
        if not shutil.which(program):
            show(name, "is not installed")
            continue
        figures = []
        for mode in "auto", "fp":
            path = Path(f"{name}-{mode}.data")
            with Child(rig.ptop, "record", "-q", "-N", "-o", path, "--call-graph", mode, "--", "sh", "-c",
                       f"({script}) >/dev/null 2>&1; touch ended; exec sleep 600") as recorder:
                time.sleep(1)
                start, before = time.monotonic(), cpu_seconds(recorder.pid)
                wait_until(Path("ended").exists, "the end of the work", 300)
                cpu = 100 * (cpu_seconds(recorder.pid) - before) / (time.monotonic() - start)
                Path("ended").unlink()
                os.kill(recorder.pid, signal.SIGTERM)
                wait_until(path.exists, "the file")
            figures.append(f"{mode} {whole_share(rig, path, comm):5.1f}% whole for {cpu:.1f}% of a core")
        show(name, "; ".join(figures))


@benchmark
def reach(rig: Rig) -> None:
    """how much the default history holds; a high rate fills it sooner with the same samples"""
    path = Path("reach.data")
    with Child(rig.service(), 2, 600) as child, Child(
            rig.ptop, "record", "--snapshot", "--no-buildid-cache", "-e", "cpu-clock", "-F", 20000,
            "-m", 1024, "-o", path, "-p", child.pid) as recorder:
        fill_history(child.pid)
        show("resident memory", f"{megabytes(recorder.pid, 'VmRSS'):.0f} MB")
        save_history(recorder.pid, path)
    samples = samples_in(rig, path)
    show("samples held", f"{samples:,}, or {samples / (4 * 999) / 60:.1f} minutes of 4 busy CPUs")
    path.unlink()


@benchmark
def churn(rig: Rig) -> None:
    """memory with --history 2M, while short processes and new binaries come and go"""
    script = ('while :; do i=$((i + 1)); cp /bin/ls "./ls$i"; "./ls$i" -l /usr/bin | sort | cksum;'
              ' rm "./ls$i"; sleep 0.05; done')
    with Child("sh", "-c", script) as child, Terminal(
            rig.ptop, "--history", "2M", "-F", 4000, "-p", child.pid) as terminal:
        for step in range(1, 11):
            time.sleep(rig.churn_minutes * 6)
            show(f"after {rig.churn_minutes * step / 10:.1f} minutes",
                 f"{megabytes(terminal.pid, 'VmRSS'):.1f} MB resident")


@benchmark
def archive(rig: Rig) -> None:
    """record --archive of the whole machine with two busy threads, at its default rate and at 999 Hz"""
    for rate in 99, 999:
        with Child(rig.service(), 2, 600), Child(rig.ptop, "record", "--archive", f"days{rate}", "-F", rate) as recorder:
            time.sleep(4)
            cpu, memory = share_of_core(recorder.pid, 28), megabytes(recorder.pid, "VmHWM")
        size = size_of_archive(f"days{rate}")
        show(f"{rate} Hz", f"{cpu:.2f}% of a core, {memory:.0f} MB, {size / samples_in(rig, f'days{rate}'):.1f} bytes a sample")


def size_of_archive(path: str) -> int:
    return sum(file.stat().st_size for file in Path(path).iterdir())


@benchmark
def unit(rig: Rig) -> None:
    """the command of contrib/ptop-archive.service beside two busy threads, for one whole segment and its sums"""
    [command] = [line for line in (Path(__file__).parents[2] / "contrib/ptop-archive.service").read_text().splitlines()
                 if line.startswith("ExecStart=")]
    words = command.replace("/var/lib/ptop-archive", "kept").split()[1:]
    with Child(rig.service(), 2, 600), Child(rig.ptop, *words) as recorder:
        time.sleep(10)
        cpu, memory = share_of_core(recorder.pid, 300), megabytes(recorder.pid, "VmHWM")
    show("cost", f"{cpu:.2f}% of a core, {memory:.0f} MB at most")
    show("a day of such segments", f"{288 * min(Path('kept').glob('*.ptop')).stat().st_size / 2**20:,.0f} MB")


def read_week(rig: Rig, minutes: int) -> None:
    if not rig.scale:
        raise Failure("BENCH_SCALE does not name the program built from scale.c")
    run("perf", "record", "-N", "-o", "seed.data", "-g", "-e", "cpu-clock", "-F", 10000, "--", rig.service(), 2, 6)
    run(rig.scale.with_name("week"), "seed.data", "week", minutes)
    show("size", f"{size_of_archive('week') / 2**20:,.0f} MB")
    for what, options in [("first screen", []), ("ten minutes", ["--time", "-3000m,-2990m"]),
                          ("a day", ["--time", "-3d,-2d"]), ("the week", ["--window", "all"])]:
        with Terminal(rig.ptop, "-i", "week", *options) as terminal:
            seconds = terminal.seconds_until(SERVICE_ROW)
            time.sleep(1)
            show(what, f"{seconds:.2f} s, {megabytes(terminal.pid, 'VmHWM'):.0f} MB")
    shutil.rmtree("week")


@benchmark
def week(rig: Rig) -> None:
    """reading a generated archive: a week of 16 busy CPUs at 19 Hz and 200 sleepers, which repeats after five minutes"""
    read_week(rig, 5)


@benchmark
def tail(rig: Rig) -> None:
    """the same, but new stacks keep coming for a whole day"""
    read_week(rig, 24 * 60)


@benchmark
def sleepers(rig: Rig) -> None:
    """--off-cpu on a process with 5,000 sleeping threads"""
    run("cc", "-O1", "-pthread", "-D_GNU_SOURCE", Path(__file__).parents[1] / "e2e/workloads/waiter.c", "-o", "waiter")
    with Child("./waiter", "crowd", 5000) as child:
        time.sleep(1)
        with Terminal(rig.ptop, "--off-cpu", "-p", child.pid) as terminal:
            show("first rows", f"{terminal.seconds_until('take_nap'):.2f} s")
            time.sleep(8)
            before = megabytes(terminal.pid, "VmRSS")
            show("own CPU, of one core", f"{share_of_core(terminal.pid, 20):.2f}%")
            show("memory", f"{before:.1f} MB, and {megabytes(terminal.pid, 'VmRSS'):.1f} MB after 20 s more")
        with Child(rig.ptop, "record", "--snapshot", "--off-cpu", "-p", child.pid) as recorder:
            time.sleep(5)
            show("own CPU without a screen", f"{share_of_core(recorder.pid, 20):.2f}%")


@benchmark
def probes(rig: Rig) -> None:
    """what --memory, --heap and --calls take of a program's pace, beside a plain recording"""
    run("cc", "-O2", "-D_GNU_SOURCE", Path(__file__).with_name("pace.c"), "-o", "pace")
    unlimited: list[Word] = ["--probe-budget", 100]
    cases: list[tuple[list[Word], list[Word]]] = [
        (["--memory"], ["pages"]), (["--memory"], ["blocks", 0]),
        (["--heap"], ["blocks", 100000]), (["--heap"], ["blocks", 0]), (["--heap", *unlimited], ["blocks", 5000]),
        (["--calls", "handle"], ["calls", 200000]), (["--calls", "handle", *unlimited], ["calls", 5000])]
    for options, work in cases:
        plain, probed = zip(*([float(run(rig.ptop, "record", "-q", "-N", "-o", "/dev/null", *chosen, "--", "./pace", *work))
                               for chosen in ([], options)] for _ in range(3)))
        before, after = statistics.median(plain), statistics.median(probed)
        show(" ".join(map(str, [*options, "on", *work])),
             f"{before:,.0f} rounds a second, {100 * (1 - after / before):.1f}% fewer; {1e6 / after - 1e6 / before:.2f} us each")


@benchmark
def blame(rig: Rig) -> None:
    """finding the causes of 10 s of waits, beside a plain report of them"""
    run("cc", "-O1", "-pthread", "-D_GNU_SOURCE", Path(__file__).parents[1] / "e2e/workloads/causes.c", "-o", "causes")
    for mode, waiter, workers in ("brief", "ask_app", 0), ("mutex", "lookup", 40), ("mutex", "lookup", 2000):
        run("env", f"WORKERS={workers}", rig.ptop, "record", "-q", "--off-cpu", "--", "./causes", mode, 10)
        plain = cost(rig.ptop, "report", "-e", "offcpu-time", "--children", "--format", "tsv")
        causes = cost(rig.ptop, "report", "--blame", waiter, "--format", "tsv")
        show(f"{workers} threads on a mutex" if workers else "a chain of short waits",
             f"{causes.wall:.2f} s, and {plain.wall:.2f} s without --blame")


def enter_own_pid_namespace() -> None:
    """The whole machine is then the benchmark's own processes, and no stranger's stack is copied."""
    if "BENCH_IS_APART" not in os.environ:
        os.environ["BENCH_IS_APART"] = "yes"
        # The shell is there to reap orphans, as the first process of a namespace must.
        os.execvp("unshare", ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
                              "sh", "-c", '"$@" & wait $!', "sh", sys.executable, "-B", *sys.argv])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--churn-minutes", type=float, default=10)
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark '{name}'")
    enter_own_pid_namespace()
    scale_program = os.environ.get("BENCH_SCALE")
    rig = Rig(Path(os.environ.get("PTOP", "ptop")).resolve(),
              Path(scale_program).resolve() if scale_program else None,
              arguments.churn_minutes)
    status = 0
    with tempfile.TemporaryDirectory(prefix="ptop-bench-") as directory:
        os.chdir(directory)
        # Neither tool may find the user's caches or settings, or leave anything there.
        os.environ["HOME"] = directory
        for variable in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "DEBUGINFOD_URLS", "TMUX"):
            os.environ.pop(variable, None)
        for name in arguments.names or [name for name in BENCHMARKS if name not in LONG]:
            print(f"{name}: {BENCHMARKS[name].__doc__}", flush=True)
            try:
                BENCHMARKS[name](rig)
            except (Failure, OSError) as failure:
                show("not measured", str(failure))
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
