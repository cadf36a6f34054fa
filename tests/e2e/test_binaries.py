"""Names come from the bytes that ran, wherever those are by now, and never from other bytes."""
import os
import shutil
import sys
from pathlib import Path

import harness
import puppetry
from harness import PTOP, TESTS, needs, needs_library, needs_root
from puppetry import LIBRARY, LINGER, NO_ID

BURN = ("burn", 0.06)
UNKNOWN = r"\[unknown: .*\]"


@needs("unshare", "mount")
class Containers(puppetry.Case):
    def setUp(self):
        super().setUp()
        self.need_namespaces()

    def contained(self, *flags):
        """The host has another program at the same path."""
        self.puppet(*flags, name="server", hot="on_the_host")
        self.puppet(*flags, name="image", hot="in_the_container")
        return "unshare", "-mpf", "sh", "-ec", 'mount --bind image server; exec "$@"', "sh"

    def test_mount_and_pid_namespaces(self):
        for flags in [], [NO_ID]:
            with self.variant(flags):
                self.let_go(self.start(*self.contained(*flags), "./server", *BURN, *LINGER), "/server")
                self.assert_hot("in_the_container", dso="server")

    def test_container_that_is_gone_gets_no_names_of_the_host(self):
        for flags in [], [NO_ID]:
            with self.variant(flags):
                inside = self.contained(*flags)
                self.finish(self.unseen("/bin/sh", "-c", '"$@"; echo 0 >done', "sh", *inside, "./server", *BURN))
                self.assert_hot(UNKNOWN, dso="server")

    def test_brief_process_is_reached_through_its_parent(self):
        inside = self.contained()
        self.puppet()
        recorder = self.unseen("/usr/bin/env", *inside, "./puppet", "shell", "./server burn .06", *LINGER)
        self.let_go(recorder, "/server")
        self.assert_hot("in_the_container", dso="server")

    def test_chroot(self):
        self.puppet("-static", name="server", hot="in_the_jail")
        self.let_go(self.start(self.puppet(), "chroot", ".", "exec", "/server", *BURN, *LINGER), "/server")
        self.assert_hot("in_the_jail", dso="server")


class ChangingFiles(puppetry.Case):
    def test_deleted(self):
        for flags in [], [NO_ID]:
            with self.variant(flags):
                self.let_go(self.unseen(self.puppet(*flags), "shell", "rm puppet", *BURN, *LINGER), "/puppet")
                self.assert_hot("original", dso="puppet")

    def test_deleted_before_ptop_starts(self):
        burner = self.spawn(self.puppet(), "say", "ready", "burn", 60)
        self.heard("ready")
        os.remove("puppet")
        self.watch(burner.pid, "/puppet")
        self.assert_hot("original", dso="puppet")

    @needs_root
    def test_deleted_library(self):
        library = self.puppet(*LIBRARY, name="libgone.so", hot="in_library")
        self.let_go(self.unseen(self.puppet(), "load", library, "shell", "rm libgone.so", "call", 0.06, *LINGER),
                    "libgone.so")
        self.assert_hot("in_library", dso="libgone.so")

    def test_replaced(self):
        self.puppet(name="new", hot="successor")
        self.let_go(self.unseen(self.puppet(), "shell", "mv new puppet", *BURN, *LINGER), "/puppet")
        self.assert_hot("original", dso="puppet")

    def test_overwritten_in_place(self):
        for flags in [], [NO_ID]:
            with self.variant(flags):
                self.puppet(*flags)
                self.puppet(*flags, name="new", hot="successor")
                recorder = self.start("sh", "-ec", "./puppet rename before burn .06 busy seen;"
                                      "cp new puppet; ./puppet rename after burn .06")
                self.let_go(recorder, "/puppet")
                self.assert_hot("original", comm="before")
                for line in self.samples(key="srcline", comm="before", sym="original"):
                    self.assertNotIn("puppet.c", line)
                self.assert_hot("successor", comm="after")

    def test_replaced_by_a_build_without_an_id(self):
        self.puppet()
        self.puppet(NO_ID, name="new", hot="successor")
        recorder = self.start("sh", "-ec", "./puppet rename before burn .06 busy seen;"
                              "mv new puppet; ./puppet rename after burn .06")
        self.let_go(recorder, "/puppet")
        self.assert_hot("original", comm="before")
        self.assert_hot("successor", comm="after")

    def test_overwritten_within_a_poll(self):
        for flags in [], [NO_ID]:
            with self.variant(flags):
                self.puppet(*flags, name="new", hot="successor")
                self.puppet(*flags)
                self.finish(self.unseen("/bin/sh", "-ec", "./puppet rename before burn .06; cp -p new puppet;"
                                        "sleep .02; ./puppet rename after burn .06 say done"))
                self.assert_hot(r"\[unknown: (file changed|build-id mismatch)\]", comm="before")
                self.assert_hot("successor", comm="after")

    def test_overwritten_after_the_recording(self):
        for flags, reason in ([], "build-id mismatch"), ([NO_ID], "file changed"):
            with self.variant(flags):
                self.record(self.puppet(*flags), *BURN)
                shutil.copy("perf.data", "bare.data")
                self.drop_saved_names("bare.data")
                self.assert_hot("original", "-i", "bare.data")
                self.wait_until(lambda: os.path.getmtime(self.puppet(*flags, hot="successor"))
                                > os.path.getmtime("bare.data"), "a later mtime")
                self.assert_hot("original")
                self.assert_hot(rf"\[unknown: {reason}\]", "-i", "bare.data")

    def test_memfd(self):
        self.puppet(name="image", hot="in_memory")
        self.let_go(self.start(self.puppet(), "memfd", "image", *BURN, *LINGER), "memfd:puppet")
        self.assert_hot("in_memory", dso="memfd:puppet")

    def test_exit_within_one_poll(self):
        self.puppet()
        self.finish(self.unseen("/bin/sh", "-ec", "./puppet burn .03; echo 0 >done"))
        self.assert_hot("original", comm="puppet")

    def test_fifo_at_a_mapped_path(self):
        self.puppet()
        self.finish(self.unseen("/bin/sh", "-ec", "./puppet burn .03; rm puppet; mkfifo puppet; echo 0 >done"))
        self.assert_hot(r"\[unknown: file not found\]", dso="puppet")
        self.drop_saved_names()
        self.assert_hot(r"\[unknown: file not found\]", dso="puppet")

    def test_truncated_while_in_use(self):
        """Before ptop opens the library, and after it has read the symbols but not the lines."""
        for size in 0, 1000, 9000:
            with self.variant(size):
                library = self.puppet(*LIBRARY, name="libcut.so", hot="in_library")
                recorder = self.unseen(self.puppet(), "library", library, "say", "done",
                                       meanwhile=lambda: os.truncate(library, size),
                                       options=["--call-graph", "dwarf,1024"])
                self.finish(recorder)
                self.assert_hot(UNKNOWN + r"|in_library|libcut.so\+0x\w+", dso="libcut.so")
        library = self.puppet(*LIBRARY, name="libcut.so", hot="in_library")
        recorder = self.start(self.puppet(), "library", library, "say", "unloaded", "busy", "cut",
                              options=["--call-graph", "dwarf,1024"])
        self.heard("unloaded")
        self.saved_so_far("libcut.so")
        self.await_polls(2)
        os.truncate(library, 0)
        Path("cut").touch()
        self.finish(recorder)
        self.assert_hot(UNKNOWN + "|in_library", dso="libcut.so")
        self.assertTrue(self.samples(key="srcline", dso="libcut.so"))


class Names(puppetry.Case):
    @needs("nm", "strip")
    def test_stripped_code_is_one_row_for_each_function(self):
        address = next(int(line.split()[0], 16) for line in self.call("nm", self.puppet()).splitlines()
                       if line.endswith(" hidden"))
        self.call("strip", "puppet")
        self.record("./puppet", "hidden", 0.06)
        self.assert_hot(rf"puppet\+{address:#x}", dso="puppet")
        self.assertLessEqual(len(self.samples(dso="puppet")), 3)

    def test_plt(self):
        self.record(self.puppet(), "plt", 0.15)
        self.assertIn("labs@plt", self.samples(dso="puppet"))

    def test_vdso(self):
        self.record(self.puppet(), "vdso", 0.1)
        names = self.samples(dso="[vdso]")
        self.assertTrue(names)
        for name in names:
            self.assertRegex(name, r"clock_gettime|^\[vdso\]\+0x")

    @needs("g++")
    @needs_library("libiberty")
    def test_cxx(self):
        self.record(self.workload("mangled.cc"))
        self.assert_hot(r"shapes::Grid<long>::fill(\(int\))?")

    @needs("rustc")
    @needs_library("libiberty")
    def test_rust(self):
        for version in [], ["-Csymbol-mangling-version=v0"]:
            self.call("rustc", "-O", "-Cstrip=debuginfo", *version, TESTS / "e2e/workloads/mangled.rs", env=None)
            self.record("./mangled")
            self.assert_hot("mangled::shapes::fill")


@needs("objcopy", "strip")
class DebugFiles(puppetry.Case):
    def split(self, *flags):
        """Records a stripped puppet, whose symbols are in hidden/puppet.debug."""
        os.mkdir("hidden")
        self.call("objcopy", "--only-keep-debug", self.puppet(*flags), "hidden/puppet.debug")
        self.call("objcopy", "--strip-all", "--add-gnu-debuglink=hidden/puppet.debug", "puppet")
        self.record("./puppet", *BURN)
        self.assert_hot(r"puppet\+0x\w+")

    def assert_lines(self):
        self.assert_hot(r".*puppet\.c:\d+", key="srcline", sym="original")

    def test_debuglink(self):
        self.split()
        self.puppet(name="puppet.debug", hot="another_build")
        self.assert_hot(r"puppet\+0x\w+")
        os.rename("hidden", ".debug")
        self.assert_hot("original")
        self.assert_lines()

    def test_debuglink_by_checksum(self):
        self.split(NO_ID)
        shutil.copy("hidden/puppet.debug", ".")
        self.record("./puppet", *BURN)
        self.assert_hot("original")
        self.puppet(NO_ID, name="puppet.debug", hot="another_build")
        self.record("./puppet", *BURN)
        self.assert_hot(r"puppet\+0x\w+")

    @needs("unshare", "mount")
    def test_by_build_id(self):
        self.need_namespaces()
        if not os.path.isdir("/usr/lib/debug"):
            self.skipTest("there is no /usr/lib/debug to mount over")
        self.split()
        build = self.build_id("puppet")
        os.renames("hidden/puppet.debug", f"tree/.build-id/{build[:2]}/{build[2:]}.debug")
        installed = "unshare", "-m", "sh", "-ec", 'mount --bind tree /usr/lib/debug; exec "$@"', "sh"
        self.assertIn("original", self.call(*installed, PTOP, "report"))
        self.let_go(self.start(*installed, "./puppet", *BURN, *LINGER), "/puppet")
        self.assert_hot("original")

    @needs("dwz")
    def test_dwz(self):
        self.puppet("-gdwarf-4", name="twin", hot="another_build")
        self.puppet("-gdwarf-4")
        self.call("dwz", "-m", "common.debug", "-M", "common.debug", "puppet", "twin")
        self.record("./puppet", *BURN)
        self.assert_lines()
        os.remove("common.debug")
        self.assert_hot("original")
        self.samples(key="srcline")

    @needs("xz")
    @needs_library("lzma")
    def test_mini_debug_info(self):
        self.split()
        self.call("objcopy", "--strip-debug", "hidden/puppet.debug", "mini")
        self.call("xz", "mini")
        self.call("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "puppet")
        self.assert_hot("original")

    @needs("debuginfod")
    @needs_library("debuginfod")
    def test_debuginfod(self):
        self.need_namespaces()
        self.split()
        os.rename("puppet", "hidden/puppet")
        self.assertIn("original", self.call("unshare", "-n", sys.executable, "-c", WITH_DEBUGINFOD,
                                            self.build_id("hidden/puppet"), PTOP, "report"))
        self.assert_hot("original")  # from the download, with the server gone


# debuginfod listens on every address, so it runs in a network that has only a loopback.
WITH_DEBUGINFOD = """
import fcntl, os, socket, struct, subprocess, sys, time, urllib.request
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
url = "http://127.0.0.1:8002"
server = subprocess.Popen("debuginfod -d :memory: -p 8002 -c 1 -F hidden".split(), stdout=subprocess.DEVNULL)
try:
    for _ in range(1000):
        try:
            for kind in "debuginfo", "executable":
                urllib.request.urlopen(f"{url}/buildid/{sys.argv[1]}/{kind}")
            break
        except OSError:
            time.sleep(0.03)
    subprocess.run(sys.argv[2:], env={**os.environ, "DEBUGINFOD_URLS": url}, check=True)
finally:
    server.kill()
"""


@needs_root
class Kernel(puppetry.Case):
    def test_recording_of_another_kernel(self):
        with open("/proc/kallsyms") as symbols:
            if not any(int(line.split()[0], 16) for line in symbols):
                self.skipTest("this kernel hides its symbols")
        if b"GNU\0" not in Path("/sys/kernel/notes").read_bytes():
            self.skipTest("this kernel has no build-id")
        self.ptop("record", "-e", "cpu-clock", "-F", 4000, "--no-buildid-cache", "--",
                  "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=20")
        listed = [line.split()[0] for line in self.ptop("buildid-list").splitlines() if "kernel" in line]
        names = self.samples(dso="[kernel.kallsyms]")
        self.assertTrue(names)
        self.assertEqual([name for name in names if name.startswith("[unknown")], [])
        build = bytes.fromhex(listed[0])
        Path("perf.data").write_bytes(Path("perf.data").read_bytes().replace(build, build[::-1]))
        self.drop_saved_names()
        self.assertEqual(list(self.samples(dso="[kernel.kallsyms]")), ["[unknown: another kernel]"])

    def test_bpf_program(self):
        """One is announced by a KSYMBOL record, and the other was there before ptop."""
        knob = Path("/proc/sys/net/core/bpf_jit_enable")
        if self.attempt(self.puppet(), "bpf", "probe", "filter", 0.001).returncode or knob.read_text() == "0\n":
            self.skipTest("this kernel does not compile and run BPF programs for us")
        sampling = "-e", "cpu-clock", "-F", 4000
        self.finish(self.start("./puppet", "bpf", "announced", "filter", 0.1, sampling=sampling))
        self.assert_hot(r"bpf_prog_\w+_announced")
        burner = self.spawn("./puppet", "bpf", "resident", "say", "ready", "filter", 60)
        self.heard("ready")
        self.watch(burner.pid, "_resident", sampling=sampling)
        self.assert_hot(r"bpf_prog_\w+_resident")


if __name__ == "__main__":
    harness.main()
