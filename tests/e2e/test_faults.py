"""Faults and planted files. None may crash or hang ptop, give a wrong name or harm a file."""
import glob
import os
import re
import resource
import shutil
import signal
import struct
import unittest
from pathlib import Path

import harness
import puppetry
from harness import PTOP, needs, needs_root
from puppetry import QUICK

PRECIOUS = b"an earlier file\n"
# 2 reaches each caller of an allocating helper. More is more thorough, and takes minutes.
DEPTH = os.environ.get("STARVE_DEPTH", "2")
SH_SIZE_OFFSET = 32


class Faults(puppetry.Case):
    def assert_explained(self, done):
        self.assertIn(done.returncode, (0, 1), done.stderr)
        if done.returncode:
            self.assertRegex(done.stderr, r"(?m)^ptop: \S")

    def assert_no_wrong_name(self, report):
        """In a report by dso and sym of a puppet that burns, `original` is on top or has no name."""
        rows = [line.split("\t") for line in report.splitlines()[1:]]
        for row in [row for row in rows if row[-2] == "puppet" and int(row[2]) > 10][:1]:
            self.assertRegex(row[-1], r"^(original|puppet\+0x\w+|\[unknown.*)$")

    def assert_saved_or_spared(self, done, folder="."):
        """The earlier perf.data is intact, and a new one is whole."""
        self.assert_explained(done)
        files = {path.name: path.read_bytes() for path in Path(folder).glob("perf.data*")}
        self.assertIn(PRECIOUS, files.values(), done.stderr)
        self.assertTrue(done.returncode or files["perf.data"] != PRECIOUS, done.stderr)
        if files["perf.data"] != PRECIOUS:
            self.assert_no_wrong_name(self.ptop("report", "-s", "dso,sym", "--format", "tsv", cwd=folder))


@unittest.skipIf(harness.SANITIZED, "the sanitizer has its own allocator")
class Memory(Faults):
    def starve(self, arguments, check):
        """Runs ptop until each of its allocation sites has failed once."""
        shim = self.workload("starve.c", "-shared", "-fPIC")
        log = Path("starved").absolute()
        log.touch()

        def run(number):
            folder = Path(f"run-{number}").absolute()
            folder.mkdir()
            (folder / "perf.data").write_bytes(PRECIOUS)
            env = {**self.env, "HOME": str(folder), "LD_PRELOAD": shim, "STARVE_LOG": str(log),
                   "STARVE_DEPTH": DEPTH}
            done = self.attempt(PTOP, *arguments, env=env, cwd=folder, timeout=harness.PATIENCE)
            with self.subTest(run=number):
                check(done, folder)
            shutil.rmtree(folder)

        runs, size = 0, -1
        while size < (size := log.stat().st_size):
            run(runs := runs + 1)
        self.assertGreater(runs, 30)

    def test_record(self):
        self.starve(["record", *QUICK, "--call-graph", "dwarf,1024", "--", self.puppet(), "burn", 0.005],
                    self.assert_saved_or_spared)

    def test_save(self):
        self.starve(["record", *QUICK, "--snapshot", "--no-buildid-cache", "--", self.puppet(), "burn", 0.005,
                     "signal", "-"], self.assert_saved_or_spared)

    def test_report(self):
        def check(done, _):
            self.assert_explained(done)
            self.assert_no_wrong_name(done.stdout)
            self.assertTrue(done.returncode or "puppet" in done.stdout)

        self.record(self.puppet(), "burn", 0.02, "dump", "0=jitted", "jit", 0)
        self.starve(["report", "-i", os.path.abspath("perf.data"), "--children", "-s", "dso,sym", "--format", "tsv"],
                    check)

    def enlarge(self, program, section, size):
        """Makes a section of strings go on into a hole at the end of the file."""
        headers = self.call("readelf", "-hSW", program)
        first, step = (int(re.search(rf"{field} of section headers: +(\d+)", headers)[1]) for field in ("Start", "Size"))
        number, offset = re.search(rf"(\d+)\] {section} +\w+ +\w+ (\w+)", headers).groups()
        with open(program, "r+b") as file:
            file.seek(first + int(number) * step + SH_SIZE_OFFSET)
            file.write(struct.pack("Q", size))
            file.truncate(int(offset, 16) + size)

    def test_names_and_lines_that_do_not_fit_are_not_taken_for_stripped_ones(self):
        for section, key, hot in (".strtab", "sym", "original"), (".debug_str", "srcline", r"puppet\.c:\d+"):
            with self.variant(section):
                self.enlarge(self.puppet(), section, 128 << 20)
                self.record("./puppet", "burn", 0.02)
                self.drop_saved_names()
                self.assertRegex(self.samples(key=key, dso="puppet").most_common(1)[0][0], hot)
                done = self.attempt("prlimit", f"--data={100 << 20}", PTOP, "report", "--sort", key)
                self.assertEqual((done.returncode, done.stdout), (1, ""))
                self.assertIn("memory", done.stderr)


class Descriptors(Faults):
    def each_limit(self, *arguments):
        """Raises the limit on open files from next to none, until a run has all its names."""
        for limit in range(5, 64 + 8 * os.cpu_count()):
            done = self.attempt(PTOP, *arguments,
                                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)))
            self.assert_explained(done)
            self.assertNotIn("file not found", done.stdout)
            yield done

    def test_record(self):
        Path("perf.data").write_bytes(PRECIOUS)
        for done in self.each_limit("record", *QUICK, "--", self.puppet("-static"), "burn", 0.01):
            self.assert_saved_or_spared(done)
            if not done.returncode and "original" in self.samples() and os.path.exists(".debug/.build-id"):
                return
        self.fail("no limit was enough")

    def test_report(self):
        self.record(self.puppet(), "burn", 0.02)
        self.drop_saved_names()
        for done in self.each_limit("report", "-s", "dso,sym", "--format", "tsv"):
            self.assert_no_wrong_name(done.stdout)
            if "original" in done.stdout:
                return
        self.fail("no limit was enough")


@needs("unshare", "mount")
class FullDisk(Faults):
    def setUp(self):
        super().setUp()
        self.need_namespaces()
        os.mkdir("disk")
        holder = self.spawn("unshare", "-m", "sh", "-c",
                            f"mount -t tmpfs -o size=32k none disk && exec {self.puppet()} say mounted await never")
        self.heard("mounted")
        self.disk = Path(f"/proc/{holder.pid}/cwd/disk")
        (self.disk / "perf.data").write_bytes(PRECIOUS)

    def fill_with(self, *arguments):
        done = self.attempt(PTOP, *arguments, cwd=self.disk)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("No space left", done.stderr)
        self.assertEqual((self.disk / "perf.data").read_bytes(), PRECIOUS)

    def test_recording_keeps_what_fitted(self):
        self.fill_with("record", *QUICK, "-F", 400, "--", os.path.abspath("puppet"), "burn", 20)
        self.assert_hot("original", "-i", self.disk / "perf.data.partial")

    def test_snapshot_leaves_nothing(self):
        self.fill_with("record", *QUICK, "--snapshot", "--", os.path.abspath("puppet"), "burn", 0.3, "signal", "-")
        self.assertEqual(os.listdir(self.disk), ["perf.data"])

    def test_full_cache_does_not_fail_a_recording(self):
        self.env["PERF_BUILDID_DIR"] = str(self.disk / "cache")
        self.record(self.puppet("-static", name="large"), "burn", 0.02, options=())
        self.assert_hot("original")
        self.fill_with("buildid-cache", "--add", os.path.abspath("large"))
        self.assertNotIn("large", self.ptop("buildid-cache", "--list"))
        self.assertFalse((self.disk / "cache/.ptop/incoming").exists())


class Killed(Faults):
    def kill_once_it_exists(self, process, file):
        """False if the file came and went too fast."""
        while process.poll() is None and not os.path.exists(file):
            pass
        process.kill()
        process.wait()
        return os.path.exists(file)

    def test_recording_can_be_read(self):
        Path("perf.data").write_bytes(PRECIOUS)
        burner = self.spawn(self.puppet(), "say", "ready", "burn", 60)
        self.heard("ready")
        recorder = self.spawn(PTOP, "record", *QUICK, "-p", burner.pid)
        partial = Path("perf.data.partial")
        self.wait_until(lambda: partial.exists() and partial.stat().st_size > 20000, "samples")
        self.assertTrue(self.kill_once_it_exists(recorder, partial))
        self.assertEqual(Path("perf.data").read_bytes(), PRECIOUS)
        self.assert_hot("original", "-i", partial)
        left = partial.read_bytes()
        self.record("./puppet", "burn", 0.01)
        self.assertEqual(partial.read_bytes(), left)

    def test_save(self):
        def killed_in_time():
            Path("perf.data").write_bytes(PRECIOUS)
            recorder = self.start(self.puppet(), "burn", 0.1, "signal", "-", options=["--snapshot"])
            return self.kill_once_it_exists(recorder, "perf.data.partial")

        self.wait_until(killed_in_time, "a kill during a save")
        self.assertIn(PRECIOUS, [path.read_bytes() for path in Path().glob("perf.data*")])
        done = self.attempt(PTOP, "report", "-i", "perf.data.partial", "-s", "dso,sym", "--format", "tsv")
        self.assert_explained(done)
        self.assert_no_wrong_name(done.stdout)

    def test_cache_write(self):
        def killed_in_time():
            shutil.rmtree(".debug", ignore_errors=True)
            return self.kill_once_it_exists(self.spawn(PTOP, "buildid-cache", "--add", "puppet"),
                                            ".debug/.ptop/incoming")

        os.truncate(self.puppet(), 32 << 20)
        self.wait_until(killed_in_time, "a kill during a copy")
        self.assertEqual(glob.glob(".debug/.build-id/*/*/elf"), [])
        self.ptop("buildid-cache", "--add", "puppet")
        self.assertEqual([os.path.getsize(path) for path in glob.glob(".debug/.build-id/*/*/elf")], [32 << 20])
        self.assertFalse(os.path.exists(".debug/.ptop/incoming"))


class Tasks(Faults):
    @needs("unshare")
    def test_pid_reuse(self):
        """ptop shares a pid namespace with the workload, where the next pid can be chosen."""
        self.need_namespaces()
        self.puppet(name="one")
        self.puppet(name="two", hot="successor")
        again = "echo 499 >/proc/sys/kernel/ns_last_pid"
        if self.attempt("unshare", "-pf", "--mount-proc", "sh", "-c", again).returncode:
            self.skipTest("the next pid cannot be chosen")
        self.call("unshare", "-pf", "--mount-proc", PTOP, "record", *QUICK, "--no-buildid-cache", "--", "sh", "-ec",
                  f"{again}; ./one burn .06 dump 0=early jit 0; mv jit-500.dump old.dump;"
                  f"{again}; ./two burn .06 jit 0; true")
        one, two = self.samples(pid=500, comm="one"), self.samples(pid=500, comm="two")
        self.assertTrue(one["original"] and two["successor"], (one, two))
        self.assertFalse(one["successor"] or two["original"] or two["early"], (one, two))

    def test_exec_lost_in_a_fork_storm(self):
        """Without randomization, both programs have their hot function at one address."""
        self.puppet("-no-pie")
        self.puppet("-no-pie", name="second", hot="successor")
        cpus = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(0, [min(cpus)])
        recorder = self.unseen("./puppet", "storm", 3500, "exec", "./second", "burn", 0.06, "say", "done",
                               "await", "seen", "burn", 0.06)
        self.saved_so_far("second")
        Path("seen").touch()
        self.finish(recorder)
        self.assert_hot("successor", comm="second")
        self.assertNotIn("original", self.samples())


@needs_root
class Planted(Faults):
    """Another user has been in the folder first, and wants root to write to `secret`."""

    def setUp(self):
        super().setUp()
        os.chmod(".", 0o777)
        os.mkdir("vault", 0o700)
        self.secret = Path("vault/secret").absolute()
        self.secret.write_bytes(PRECIOUS)
        self.puppet()

    def tearDown(self):
        self.assertEqual(os.listdir("vault"), ["secret"])
        self.assertEqual(self.secret.read_bytes(), PRECIOUS)

    def test_output(self):
        self.record("./puppet", "burn", 0.01)
        self.as_nobody("ln", "-s", self.secret, "link")
        self.as_nobody("ln", "-s", "vault/new", "dangling")
        self.as_nobody("ln", "-s", "vault", "folder")
        self.as_nobody("mkfifo", "fifo")
        for path in "link", "dangling", "folder/secret", "folder/new", "fifo":
            for command in (["record", "-o", path, "--", "true"], ["record", "--snapshot", "-o", path, "--", "true"],
                            ["export", "--format", "folded", "--force", "-o", path]):
                with self.subTest(command):
                    self.refused(1, "another user", *command)

    def test_names_beside_the_output(self):
        self.as_nobody("ln", "-s", self.secret, "perf.data.partial")
        self.as_nobody("mkfifo", "perf.data.partial-2")
        self.as_nobody("touch", "perf.data")
        with open("perf.data", "rb") as theirs:
            self.record("./puppet", "burn", 0.01)
            self.assertEqual(theirs.read(), b"")
        status = os.lstat("perf.data")
        self.assertEqual((status.st_uid, status.st_mode), (0, 0o100600))

    def test_perf_map(self):
        everything = Path("everything")
        for plant in ["ln", "-s", everything.absolute()], ["mkfifo"], ["cp", everything], None:
            with self.subTest(plant):
                recorder = self.start("./puppet", "say", "ready", "await", "go", "jit", 0)
                path = f"/tmp/perf-{self.heard('ready')}.map"
                everything.write_text("".join(f"{start << 31:x} 80000000 planted\n" for start in range(0xfe00, 0x10000)))
                Path(path).unlink(missing_ok=True)
                self.addCleanup(Path(path).unlink, missing_ok=True)
                if plant:
                    self.as_nobody(*plant, path)
                elif os.stat("/tmp").st_dev == os.stat(".").st_dev:
                    os.link(everything, path)  # anyone may, where fs.protected_hardlinks is off
                Path("go").touch()
                self.finish(recorder)
                os.remove("ready")
                os.remove("go")
                self.assert_hot(r"\[unknown: perf map not trusted\]" if os.path.lexists(path) else r"\[unknown.*")

    def test_way_to_the_cache(self):
        self.as_nobody("ln", "-s", "vault", "link")
        self.as_nobody("mkdir", "theirs")
        for cache in "link", "link/cache", "link/deeper/cache", "theirs", "theirs/cache", "theirs/deeper/cache":
            with self.subTest(cache):
                self.env["PERF_BUILDID_DIR"] = os.path.abspath(cache)
                self.refused(1, "another user", "buildid-cache", "--add", "puppet")
        self.assertEqual(os.listdir("theirs"), [])

    def test_inside_the_cache(self):
        build = self.build_id("puppet")
        entry = f"{os.getcwd()}/puppet/{build}"
        for place in (".ptop", ".ptop/lock", ".ptop/incoming", ".ptop/max-size", ".build-id", entry, f"{entry}/elf",
                      f".build-id/{build[:2]}/{build[2:]}", os.getcwd()):
            for plant in ["ln", "-s", self.secret], ["ln", "-s", self.secret.parent], ["mkfifo"]:
                with self.subTest(place=place, plant=plant):
                    shutil.rmtree(".debug", ignore_errors=True)
                    folder = Path(f".debug/{place}").parent
                    folder.mkdir(parents=True)
                    folder.chmod(0o777)
                    self.as_nobody(*plant, f".debug/{place}")
                    self.assert_explained(self.attempt(PTOP, "buildid-cache", "--add", "puppet", "--list",
                                                       "--max-size", "1G"))
                    self.tearDown()

    def test_forged_cache_entry(self):
        self.record("./puppet", "burn", 0.02)
        self.drop_saved_names()
        build = self.build_id("puppet")
        self.puppet(f"-Wl,--build-id=0x{build}", name="forged", hot="planted")
        os.remove("puppet")
        os.mkdir(".debug")
        os.chmod(".debug", 0o777)
        self.as_nobody("sh", "-ec", f"cd .debug; mkdir -p x/{build} .build-id/{build[:2]}; cp ../forged x/{build}/elf;"
                       f"ln -s ../../x/{build} .build-id/{build[:2]}/{build[2:]}")
        self.assert_hot(r"\[unknown: file not found\]")


class Paths(Faults):
    def test_dots_in_a_recording_stay_inside_the_cache(self):
        """The placeholder is as long as the path that replaces it."""
        climb = "/.." * 2 + os.getcwd()
        os.makedirs("a/cache")
        self.env["PERF_BUILDID_DIR"] = os.path.abspath("a/cache")
        self.record(shutil.copy(self.puppet(), "./" + "x" * 12), "burn", 0.02)
        self.drop_saved_names()
        old = os.path.abspath("x" * 12)
        os.remove(old)
        Path("perf.data").write_bytes(Path("perf.data").read_bytes().replace(old.encode(), f"{climb}/puppet".encode()))
        self.assert_hot("original", dso="puppet")
        self.ptop("buildid-cache", "--add", f"{climb}/puppet")
        self.assertEqual(sorted(os.listdir(".")), ["a", "perf.data", "puppet"])
        self.assertEqual(os.listdir("a"), ["cache"])


if __name__ == "__main__":
    harness.main()
