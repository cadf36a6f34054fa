#!/usr/bin/env python3
"""What other recorders, other hardware and faulty kernels put in a file."""
import os
import re
import shutil
import time
from pathlib import Path
from struct import pack

import forge
import harness
import puppetry
from forge import EXACT_IP, HARDWARE, IN_KERNEL, IN_USER, KERNEL, USER
from harness import PTOP, needs


@needs("gcc", "nm")
class Forged(harness.Case):
    def recording(self, *event, **options):
        self.program = self.workload("burn.c", "-no-pie")
        lines = [line.split() for line in self.call("nm", self.program).splitlines()]
        self.at = {line[2]: int(line[0], 16) for line in lines if len(line) == 3}
        file = forge.Recording()
        file.event(*event, **options)
        file.comm("burn")
        file.map(0x400000, self.program)
        return file

    def folded(self, *options):
        return self.ptop("export", "--format", "folded", "-o", "-", *options).splitlines()

    def test_a_precise_ip_replaces_the_start_of_the_chain(self):
        file = self.recording("cycles:pp", HARDWARE, flags=forge.PRECISE)
        heavy, work = self.at["heavy"], self.at["work"]
        file.sample(heavy + 1, IN_USER, heavy + 9, work + 9, misc=USER | EXACT_IP)
        file.sample(heavy + 1, IN_KERNEL, 2**64 - 2**31, 2**64 - 2**30, IN_USER, heavy + 9, work + 9)
        file.save()
        self.assertEqual(self.folded("--weight", "samples"), ["burn;work;heavy 2"])

    def test_folded_stacks_weigh_periods_and_a_clock_counts_its_shortest(self):
        for event, default in (("cycles", HARDWARE), [9000, 20]), (("cpu-clock",), [900, 2]):
            file = self.recording(*event)
            for name, period in ("heavy", 9000), ("light", 10), ("light", 10):
                file.sample(self.at[name], period=period)
            file.save()
            for options, weights in ((), default), (("--weight", "period"), [9000, 20]), (("--weight=samples",), [1, 2]):
                self.assertEqual([int(line.split()[1]) for line in self.folded(*options)], weights)
        self.refused(2, "neither period nor samples", "export", "--weight", "bytes", "-o", "x.folded")

    def test_folded_stacks_of_equal_periods_count_samples(self):
        file = self.recording("cpu-clock")
        for name in ["heavy"] * 7 + ["light"] * 3:
            file.sample(self.at[name], period=1001001)
        file.save()
        self.assertEqual([int(line.split()[1]) for line in self.folded()], [7, 3])

    def test_core_types_are_one_event(self):
        file = self.recording("cpu_atom/cycles/P", HARDWARE, 10 << 32)
        file.event("cpu_core/cycles/P", HARDWARE, 4 << 32)
        file.sample(self.at["light"])
        for _ in range(9):
            file.sample(self.at["heavy"], event=1)
        file.save()
        self.assertEqual(self.shares(), {"heavy": 90, "light": 10})
        self.assertIn("10 samples of cycles:P", self.ptop("report", "-e", "cycles"))
        self.assertEqual(self.shares("-e", "cpu_atom/cycles/P"), {"light": 100})

    def test_perfs_off_cpu_samples_do_not_stretch_time(self):
        file = self.recording("cpu-clock")
        file.event("offcpu-time", config=10)
        for _ in range(1001):
            file.sample(self.at["heavy"])
        file.sample(self.at["light"], event=1, time=(2**64 - 2**32) + 1)
        file.save()
        self.assertEqual(re.findall(r"of (\S+) in (\w+)", self.ptop("report")),
                         [("cpu-clock", "1s"), ("offcpu-time", "1s")])

    def test_the_build_id_flag_over_a_device_is_ignored(self):
        for major in os.major(os.stat(".").st_dev), 8, 259:
            file = self.recording("cpu-clock")
            status = os.stat(self.program)
            device = pack("<IIQQ", major, os.minor(status.st_dev), status.st_ino, 0)
            file.map(0x400000, self.program, device, misc=USER | forge.HAS_BUILD_ID)
            file.sample(self.at["heavy"])
            file.save()
            same_device = major == os.major(status.st_dev)
            self.assertEqual(list(self.shares()), ["heavy" if same_device else "[unknown: file changed]"])

    def test_a_ksymbol_with_an_unwritten_tail(self):
        file, address = self.recording("cpu-clock"), 2**64 - 2**30
        file.record(17, 0, pack("<QIHH", address, 64, 1, 0) + forge.padded("bpf_prog_x"), tail=b"\x7f" * 24)
        file.sample(address + 8, misc=KERNEL)
        file.save()
        self.assertEqual(list(self.shares()), ["bpf_prog_x"])

    def test_simpleperf(self):
        file = self.recording("cpu-clock")
        payload = (b"\x17\x08Dtracing0.5\0\0\x08" + pack("<I", 4096) + b"header_page\0" + bytes(8)
                   + b"header_event\0").ljust(124, b"\0")
        file.raw(66, 0, pack("<I", len(payload)) + payload)
        file.map(0x900000, "/data/jit_app_cache:1-2", protection=0x4000)
        file.sample(0x900010)
        file.save()
        done = self.attempt(PTOP, "report", "--sort", "dso")
        self.assertIn("jit_app_cache", done.stdout)
        self.assertNotIn("damaged", done.stderr)

    def test_few_samples_are_owned_up_to(self):
        for periods, caveat in (([10**6] * 25, "too few samples: only 25, so a share may be off by 20 points"),
                                ([10**6] * 4 + [1] * 500, "uneven periods make them worth 4,"), ([10**6] * 500, None)):
            file = self.recording("page-faults", config=2)
            for period in periods:
                file.sample(self.at["heavy"], period=period)
            file.save()
            for text in self.ptop("report"), self.attempt(PTOP, "report", "--format", "tsv").stderr:
                self.assertIn(caveat, text) if caveat else self.assertNotIn("too few", text)


@needs("gcc")
class TwoBuildsAtOnePath(puppetry.Case):
    def job(self, *flags, install="cp -p"):
        for name in "alpha", "bravo":
            os.utime(self.puppet(*flags, name=name, hot=name), (10**9, 10**9))
        return "sh", "-c", "; sleep 0.3; ".join(
            f"{install} {name} app; ./app say {name}.pid burn 0.3" for name in ("alpha", "bravo"))

    def assert_no_run_is_misnamed(self, file="perf.data"):
        first, second = (self.samples("-i", file, pid=Path(f"{name}.pid").read_text()) for name in ("alpha", "bravo"))
        self.assertTrue(first)
        self.assertNotIn("bravo", first)
        self.assertEqual(second.most_common(1)[0][0], "bravo")

    def test_without_a_build_id(self):
        job = self.job(puppetry.NO_ID)
        self.record(*job)
        self.assert_no_run_is_misnamed()
        Path("stream").write_bytes(self.ptop("record", *puppetry.QUICK, "-N", "-o", "-", "--", *job,
                                             text=False, errors=None))
        time.sleep(0.05)
        self.assert_no_run_is_misnamed(shutil.copy("stream", "copy"))

    @needs("perf")
    def test_in_a_file_of_perf(self):
        for install in "cp -p", "install":
            with self.variant(install):
                self.call("perf", "record", "-N", "-k", "mono", "-e", "cpu-clock:u", "-o", "perf.data", "--",
                          *self.job(install=install))
                self.assert_no_run_is_misnamed()


if __name__ == "__main__":
    harness.main()
