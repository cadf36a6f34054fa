"""The build-id cache, which perf shares, and the names that a saved file carries."""
import os
import shutil
from pathlib import Path

import harness
import puppetry
from harness import PTOP, needs

BURN = ("burn", 0.05)
MISSING = r"\[unknown: file not found\]"


class Case(puppetry.Case):
    def listed(self):
        """The base name of each entry."""
        return sorted(os.path.basename(line) for line in self.ptop("buildid-cache", "--list").splitlines())

    def member(self, build, name="elf"):
        return Path(f".debug/.build-id/{build[:2]}/{build[2:]}/{name}")

    def builds(self, *names):
        """Copies of one program, each with a build-id of its own."""
        image = Path(self.puppet()).read_bytes()
        build = bytes.fromhex(self.build_id("puppet"))
        for name in names:
            Path(name).write_bytes(image.replace(build, name.encode().ljust(len(build), b"\x01")))
        return len(image)


@needs("perf")
class WithPerf(Case):
    def test_perf_finds_what_ptop_stored(self):
        self.record(self.puppet(), *BURN, options=())
        self.assertIn(self.build_id("puppet"), self.call("perf", "buildid-cache", "--list"))
        os.remove("puppet")
        self.assertEqual(self.perf_shares().most_common(1)[0][0], "original")

    def test_ptop_finds_what_perf_stored(self):
        self.record(self.puppet(), *BURN)
        self.drop_saved_names()
        self.call("perf", "buildid-cache", "--add", "puppet")
        os.remove("puppet")
        self.assertEqual(self.listed(), ["puppet"])
        self.assert_hot("original")

    def test_eviction_spares_the_entries_of_perf(self):
        self.builds("ours", "theirs")
        self.call("perf", "buildid-cache", "--add", "theirs")
        self.ptop("buildid-cache", "--add", "ours", "--add", "theirs")
        self.ptop("buildid-cache", "--max-size", "1K")
        self.assertEqual(self.listed(), ["theirs"])

    def test_hard_link_of_perf_is_verified_and_never_written(self):
        self.record(self.puppet(), *BURN)
        self.drop_saved_names()
        shutil.copy("puppet", "backup")
        self.call("perf", "buildid-cache", "--add", "puppet")
        rebuilt = Path(self.puppet(hot="successor")).read_bytes()
        self.assertNotIn("successor", self.samples())
        self.ptop("buildid-cache", "--add", "backup")
        self.assert_hot("original")
        self.assertEqual(Path("puppet").read_bytes(), rebuilt)


class Saving(Case):
    def test_binaries_that_were_hit_are_stored(self):
        self.env["PERF_BUILDID_DIR"] = os.path.abspath("chosen/cache")
        self.record(self.puppet(), *BURN, "signal", "-", options=["--snapshot"])
        self.assertIn("puppet", self.listed())
        self.assertFalse(os.path.exists(".debug"))
        self.puppet(hot="successor")
        self.assert_hot(r".*puppet\.c:\d+", key="srcline", sym="original")

    def test_no_buildid_cache(self):
        self.record(self.puppet(), *BURN, options=["--no-buildid-cache"])
        self.assertEqual(self.listed(), [])
        self.assertFalse(os.path.exists(".debug"))

    @needs("unshare", "mount")
    def test_same_rows_with_no_binaries_and_no_cache(self):
        library = self.puppet(*puppetry.LIBRARY, "-s", name="libstripped.so")
        self.ptop("record", "-F", 4000, "--no-buildid-cache", "--", self.puppet(puppetry.NO_ID, name="anonymous"),
                  *BURN, "exec", self.puppet(), *BURN, "library", library, "plt", 0.05, "vdso", 0.05, "storm", 50)
        rows = self.table("report", "--children")
        for file in "puppet", "anonymous", library:
            os.remove(file)
        self.assertEqual(self.table("report", "--children"), rows)
        self.assertIn("original", self.samples(dso="anonymous"))

    def test_saved_names_need_no_kernel_either(self):
        self.need_namespaces()
        self.ptop("record", "-F", 4000, "--no-buildid-cache", "--", self.puppet(), *BURN, "storm", 200)
        self.assertTrue(self.samples(dso="[kernel.kallsyms]"))
        other_kernel = 'mount --bind /dev/null /sys/kernel/notes; mount --bind /dev/null /proc/kallsyms; exec "$@"'
        self.assertEqual(self.call("unshare", "-m", "sh", "-ec", other_kernel, "sh", PTOP, "report", "--children"),
                         self.ptop("report", "--children"))


class Commands(Case):
    def test_add_list_and_remove(self):
        self.builds("one", "two", "three")
        self.ptop("buildid-cache", "--add", "one", "--add", "two", "--add", "three", "--add", "one")
        self.assertEqual(self.listed(), ["one", "three", "two"])
        self.assertIn(f"{self.build_id('one')} {os.getcwd()}/one\n", self.ptop("buildid-cache", "--list"))
        os.remove("three")
        self.ptop("buildid-cache", "--remove", "one", "--remove", self.build_id("two"), "--remove", "three")
        self.assertEqual(self.listed(), [])
        self.assertEqual(os.listdir(".debug"), [".ptop"])

    def test_refusals(self):
        Path("text").write_text("no program")
        os.mkfifo("fifo")
        self.refused(1, "not an ELF file", "buildid-cache", "--add", "text")
        self.refused(1, "not a regular file", "buildid-cache", "--add", "fifo")
        self.refused(1, "--build-id", "buildid-cache", "--add", self.puppet(puppetry.NO_ID))
        self.refused(1, "not in the cache", "buildid-cache", "--add", self.puppet(), "--max-size", "1G", "--list",
                     "--remove", "text")

    def test_limit_is_remembered_and_evicts_the_least_recently_used(self):
        size = self.builds("one", "two", "three")
        self.ptop("buildid-cache", "--max-size", size * 5 // 2)
        for name in "one", "two", "one", "three":
            self.ptop("buildid-cache", "--add", name)
        self.assertEqual(self.listed(), ["one", "three"])
        self.ptop("buildid-cache", "--max-size", "1K")
        self.refused(1, "--max-size", "buildid-cache", "--add", "one")

    def test_several_at_once(self):
        names = [f"build-{number}" for number in range(12)]
        size = self.builds(*names)
        self.ptop("buildid-cache", "--max-size", 8 * size)
        adders = [self.spawn(PTOP, "buildid-cache", *[f"--add={name}" for name in order])
                  for order in (names, names, names[::-1])]
        self.assertEqual([adder.wait(harness.PATIENCE) for adder in adders], [0, 0, 0])
        self.assertEqual(len(self.listed()), 8)
        for name in self.listed():
            self.assertEqual(self.member(self.build_id(name)).read_bytes(), Path(name).read_bytes())

    def test_damaged_entry_is_ignored_and_then_replaced(self):
        other = Path(self.puppet(hot="another_build")).read_bytes()
        self.record(self.puppet(), *BURN)
        self.drop_saved_names()
        os.rename("puppet", "backup")
        member, whole = self.member(self.build_id("backup")), Path("backup").read_bytes()
        self.ptop("buildid-cache", "--add", "backup")
        for damaged in b"", b"junk", whole[:len(whole) // 2], other:
            member.write_bytes(damaged)
            self.assert_hot(MISSING)
            self.ptop("buildid-cache", "--add", "backup")
            self.assert_hot("original")
        shutil.rmtree(member.parent.resolve())
        self.assert_hot(MISSING)
        self.ptop("buildid-cache", "--add", "backup")
        self.assert_hot("original")


if __name__ == "__main__":
    harness.main()
