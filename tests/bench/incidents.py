"""Plants incidents, records them, and scores what `ptop why` says of them. PTOP names the program.

An incident scores if the first finding is its planted cause, and a calm run if there is no finding.
The cases are in incidents/cases.py. The exit status is 1 if one could not be recorded or read.
"""
from __future__ import annotations

import argparse
import contextlib
import dataclasses
import fnmatch
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE / "incidents"), str(HERE.parent / "e2e")]
from cases import CASES  # noqa: E402
from rig import QUIET, Failure, run  # noqa: E402
from scene import Lacking, Scene  # noqa: E402
from truth import Finding, Truth  # noqa: E402


@dataclass(frozen=True)
class Result:
    name: str
    is_calm: bool
    is_right: bool
    is_in_first_three: bool = False
    # This is None where there was no finding whose command could be tried.
    command_works: bool | None = None
    remark: str = ""


def record(ptop: Path, folder: Path, name: str) -> None:
    """Leaves NAME.data, which is a file or an archive, and then its truth in NAME.json."""
    data, stated = folder / f"{name}.data", folder / f"{name}.json"
    stated.unlink(missing_ok=True)
    if data.is_dir():
        shutil.rmtree(data)
    data.unlink(missing_ok=True)
    # /tmp is often in memory, and some cases need a disk.
    with tempfile.TemporaryDirectory(prefix="ptop-", dir="/var/tmp") as scratch:
        # PostgreSQL runs as another user.
        os.chmod(scratch, 0o711)
        with Scene(ptop, Path(scratch), folder / "builds", data) as scene:
            truth = CASES[name].setup(scene)
    stated.write_text(json.dumps(dataclasses.asdict(truth)) + "\n")


def command_fault(ptop: Path, command: str) -> str | None:
    """Runs the command of a finding. Without a terminal, one for the screen prints a report."""
    words = shlex.split(command)
    if words[:1] != ["ptop"] or "-i" not in words:
        return "it does not read the recording"
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run([str(ptop), *words[1:]], cwd=scratch, stdin=QUIET, capture_output=True, text=True,
                              errors="replace")
    if done.returncode or not done.stdout.strip():
        return done.stderr.strip().rpartition("\n")[2] or "it prints nothing"
    return None


def score(ptop: Path, folder: Path, name: str, verbose: bool) -> Result:
    stated = folder / f"{name}.json"
    if not stated.exists():
        raise Lacking(f"a recording in {folder}")
    truth = Truth(**json.loads(stated.read_text()))
    time = ["--time", truth.time] if truth.time else []
    findings: list[Finding] = json.loads(run(ptop, "why", "-i", folder / f"{name}.data", *time, "--format", "json"))["rows"]
    if not findings:
        return Result(name, not truth.kind, not truth.kind, remark="no finding" if truth.kind else "")

    remarks = truth.differences(findings[0]) if truth.kind else [findings[0]["text"]]
    is_right = not remarks
    is_near = bool(truth.kind) and not all(map(truth.differences, findings[:3]))
    fault = command_fault(ptop, findings[0]["command"])
    if fault:
        remarks.append(f"its command fails: {fault}")
    listing = "".join(f"\n    {one['kind']}: {one['text']}\n      {one['command']}" for one in findings if verbose)
    return Result(name, not truth.kind, is_right, is_near, not fault, "; ".join(remarks) + listing)


def print_score(results: list[Result]) -> None:
    def line(label: str, among: list[Result], holds: Callable[[Result], bool | None]) -> None:
        real = [result for result in among if CASES[result.name].in_real_server]
        print(f"{label:34}{sum(bool(holds(result)) for result in among):3} of {len(among):2}"
              f"   (in real servers {sum(bool(holds(result)) for result in real)} of {len(real)})")

    incidents = [result for result in results if not result.is_calm]
    print()
    line("the cause is the first finding", incidents, lambda result: result.is_right)
    line("it is among the first three", incidents, lambda result: result.is_in_first_three)
    line("calm runs without a finding", [result for result in results if result.is_calm],
         lambda result: result.is_right)
    line("first findings whose command runs", [result for result in results if result.command_works is not None],
         lambda result: result.command_works)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="cases: " + " ".join(CASES))
    parser.add_argument("cases", nargs="*", default=["*"], metavar="CASE", help="a name or a glob, such as 'lock-*'")
    kept = parser.add_mutually_exclusive_group()
    kept.add_argument("--keep", type=Path, metavar="DIR", help="keep the recordings in this folder")
    kept.add_argument("--rescore", type=Path, metavar="DIR", help="score kept recordings, and run no workload")
    parser.add_argument("--no-score", action="store_true", help="only record")
    parser.add_argument("-v", "--verbose", action="store_true", help="print every finding")
    arguments = parser.parse_args()
    if "PTOP" not in os.environ:
        parser.error("PTOP does not name the program")
    for pattern in arguments.cases:
        if not fnmatch.filter(CASES, pattern):
            parser.error(f"no case is named {pattern}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    ptop = Path(os.environ["PTOP"]).absolute()
    names = [name for name in CASES if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.cases)]
    results, skipped, failed = [], [], []
    with contextlib.ExitStack() as stack:
        folder = Path(arguments.keep or arguments.rescore or stack.enter_context(tempfile.TemporaryDirectory())).absolute()
        os.environ["PERF_BUILDID_DIR"] = str(folder / "buildid")
        if not arguments.rescore:
            # The workloads are built afresh, since their sources may have changed.
            shutil.rmtree(folder / "builds", ignore_errors=True)
            (folder / "builds").mkdir(parents=True)
        for name in names:
            verdict, remark = "recorded", ""
            try:
                if not arguments.rescore:
                    record(ptop, folder, name)
                if not arguments.no_score:
                    result = score(ptop, folder, name, arguments.verbose)
                    results.append(result)
                    verdict = "right" if result.is_right else "not first" if result.is_in_first_three else "wrong"
                    remark = result.remark
            except Lacking as lack:
                skipped.append(name)
                verdict, remark = "skipped", f"for lack of {lack}"
            except (Failure, OSError) as failure:
                failed.append(name)
                verdict, remark = "failed", str(failure)
            print(f"{name:26}{verdict:10}{remark}".rstrip(), flush=True)
    if results:
        print_score(results)
    for label, left_out in ("skipped", skipped), ("failed", failed):
        if left_out:
            print(f"{label}, and not in the score: {' '.join(left_out)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
