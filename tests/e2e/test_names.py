#!/usr/bin/env python3
"""Code that toolchains and loaders hide has its own name, and never another's."""
import os
import re
import struct
from pathlib import Path

import harness
from harness import PTOP, Terminal, needs, needs_library

LOOP = "for (unsigned long i = 0; i < 400000000; i++) total += i;"
PRELUDE = "volatile unsigned long total;\n#define DISTINCT __attribute__((noinline))\n"
INLINED = PRELUDE + f"""static inline __attribute__((always_inline)) void inner(void) {{ {LOOP} }}
static inline __attribute__((always_inline)) void between(void) {{ inner(); }}
DISTINCT void host(void) {{ between(); }}
int main(void) {{ host(); return 0; }}
"""
REMAPPED = PRELUDE + f"""#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
extern char __executable_start[], etext[];
DISTINCT void hot(void) {{ {LOOP} }}
int main(int argc, char **argv)
{{
    char *start = (char *)((unsigned long)hot & -4096);
    size_t size = (etext - start + 4095) & -4096;
    char *copy = memcpy(mmap(0, size, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), start, size);

    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
    mprotect(start, size, PROT_READ | PROT_EXEC);
    fclose(fopen("remapped", "w"));
    do hot(); while (argc > 1);
    return 0;
}}
"""


@needs("gcc")
class Names(harness.Case):
    def build(self, source, *flags, compiler="gcc", name="a.c"):
        Path(name).write_text(source)
        self.call(compiler, "-O2", "-D_GNU_SOURCE", name, *flags, "-o", "program")

    def record(self):
        self.ptop("record", "-N", "-F", 8000, "--", "./program")

    def hottest(self, *options, key="sym"):
        name, share = self.shares(*options, key=key).most_common(1)[0]
        self.assertGreater(share, 80, name)
        return name

    def assert_inlined(self):
        self.record()
        self.assertIn(";host;between (inlined);inner (inlined) ",
                      self.ptop("export", "--inline", "--format", "folded", "-o", "-"))
        self.assertEqual(self.hottest(key="srcline"), "a.c:3")

    def test_zstd_debug_sections(self):
        self.build(INLINED, "-g", "-Wl,--compress-debug-sections=zstd")
        self.assert_inlined()

    def test_loose_split_dwarf(self):
        for version in 4, 5:
            self.build(INLINED, f"-gdwarf-{version}", "-gsplit-dwarf")
            self.assert_inlined()

    @needs("clang")
    def test_split_dwarf_of_clang(self):
        self.build(INLINED, "-g", "-gsplit-dwarf", "-fno-split-dwarf-inlining", compiler="clang")
        self.assert_inlined()

    @needs("llvm-dwp")
    def test_packaged_split_dwarf(self):
        Path("b.c").write_text("int other(int n) { return n + 1; }")
        for version in 4, 5:
            self.build(INLINED, "b.c", f"-gdwarf-{version}", "-gsplit-dwarf", compiler="clang")
            parts = sorted(Path().glob("*.dwo"), reverse=True)
            self.call("llvm-dwp", *parts, "-o", "program.dwp")
            for part in parts:
                part.unlink()
            self.assert_inlined()

    def test_a_split_file_of_another_build_is_not_used(self):
        self.build(INLINED.replace("inner", "wrong"), "-g", "-gsplit-dwarf")
        part = next(Path().glob("*.dwo"))
        wrong = part.read_bytes()
        self.build(INLINED, "-g", "-gsplit-dwarf")
        part.write_bytes(wrong)
        self.record()
        self.assertEqual(self.hottest("--inline"), "host")

    def test_no_section_headers(self):
        for style in "gnu", "sysv":
            self.build(INLINED, "-rdynamic", f"-Wl,--hash-style={style}")
            image = bytearray(Path("program").read_bytes())
            struct.pack_into("<Q", image, 40, 0)
            struct.pack_into("<HH", image, 60, 0, 0)
            Path("program").write_bytes(image)
            self.record()
            self.assertEqual(self.hottest(), "host")

    def test_text_on_anonymous_memory_when_launched_and_when_attached(self):
        self.build(REMAPPED)
        self.record()
        self.assertEqual(self.hottest(), "hot")
        os.remove("remapped")
        target = self.spawn("./program", "on")
        self.wait_until(Path("remapped").exists, "the move")
        self.ptop("record", "-N", "-p", target.pid, "--duration", 0.3)
        self.assertEqual(self.hottest(), "hot")

    @needs("ld.lld", "tmux")
    def test_folded_functions_show_as_such(self):
        names = "first", "second", "third"
        self.build(PRELUDE + "".join(f"DISTINCT void {name}(void) {{ {LOOP} }}\n" for name in names)
                   + "int main(int n, char **v) { if (n > 5) first(); if (n > 6) third(); second(); }",
                   "-fno-ipa-icf", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
        self.record()
        self.assertRegex(self.hottest(), r"^second \[or (first|third) or 1 more\]$")
        self.assertEqual(self.hottest("--symbols", "second"), self.hottest())
        screen = Terminal(self, PTOP, "--", "./program")
        screen.wait(r"(?s)ENDED.*second \[or")
        screen.press("i")
        for name in names:
            screen.wait(rf" {name}\b(?! (\[or|or))")

    @needs("tmux")
    def test_details_begin_with_the_process_and_tell_of_missing_inlines(self):
        for option in "-g0", "-g":
            self.build(INLINED, option)
            self.record()
            screen = Terminal(self, PTOP, "-i", "perf.data", "--children")
            screen.wait("host")
            # This function only calls another, whereas "main" would also match the loader's dl_main.
            screen.press("/", "libc_start_main", "Enter")
            screen.wait("filter 'libc_start_main'")
            screen.press("i")
            shown = screen.wait(r"About this row.*\n.*Process +program \(\d+\)(.*\n)*.*Esc closes").string
            self.assertIn("in what it calls", re.sub(r"\s+", " ", shown))
            screen.press("Escape", "Escape", "/", "host", "Enter")
            screen.wait("filter 'host'")
            screen.press("i")
            shown = screen.wait(r"Symbol +host(.*\n)*.*Esc closes").string
            self.assertEqual("Inlined functions count as their callers" in shown, option == "-g0")

    def test_aliases_are_not_called_folded(self):
        self.build(PRELUDE + f"DISTINCT void work(void) {{ {LOOP} }}\n"
                   + "".join(f'void {name}(void) __attribute__((alias("work")));\n' for name in ("__work", "work64"))
                   + "int main(void) { work(); }")
        self.record()
        self.assertEqual(self.hottest(), "work64")

    def test_labels_in_a_function_without_a_size(self):
        if os.uname().machine != "x86_64":
            self.skipTest("the assembly is for x86-64")
        Path("k.s").write_text(".text; .globl kernel; .type kernel, @function\n"
                               "kernel: nop; again: dec %rdi; jnz again; ret\n"
                               '.section .note.GNU-stack, "", @progbits\n')
        self.build("void kernel(long); int main(void) { kernel(400000000); }", "k.s")
        self.record()
        self.assertEqual(self.hottest(), "kernel")

    @needs("g++")
    @needs_library("libiberty")
    def test_a_very_long_cxx_name(self):
        types = [f"PolicyWithARatherLongName{number:03}" for number in range(200)]
        self.build(PRELUDE + "".join(f"struct {name};" for name in types)
                   + f"template <class...> DISTINCT void run() {{ {LOOP} }} int main() {{ run<{','.join(types)}>(); }}",
                   compiler="g++", name="a.cc")
        self.record()
        self.assertEqual(self.hottest(), f"run<{', '.join(types)}>()")

    @needs("go", "perf")
    def test_go_goes_by_its_own_build_id_and_perf_keeps_its_names(self):
        self.go_workload("spin.go", name="program")
        self.ptop("record", "--", "./program")
        self.assertEqual(self.perf_shares().most_common(1)[0][0], "main.spin")
        own = self.call("go", "tool", "buildid", "program").strip().split("/")[-1]
        self.assertRegex(self.ptop("buildid-list"), f"{own.encode().hex()} .*program")
        os.remove("program")
        self.assertRegex(self.hottest(key="dso"), "program")
        self.assertTrue(any(re.match(r"spin\.go:\d", line) for line in self.shares(key="srcline")))


if __name__ == "__main__":
    harness.main()
