#!/usr/bin/env python3
"""Holds the compiled BPF programs to the rules in src/bpf/programs/maps.h.

A lock-up needs a hardware PMU and luck, so no run can show that there is none. The code can.
"""
import collections
import ctypes
import os
import shlex
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import PTOP, main, needs_library

SOURCES = Path(__file__).resolve().parents[2] / "src/bpf/programs"
# A helper or a kind of map that is missing here has not been judged, and fails the test.
LOCK_FREE_HELPERS = {
    1: "map_lookup_elem", 5: "ktime_get_ns", 7: "get_prandom_u32", 8: "get_smp_processor_id",
    12: "tail_call", 14: "get_current_pid_tgid", 16: "get_current_comm", 25: "perf_event_output",
    35: "get_current_task", 115: "probe_read_kernel_str",
    37: "current_task_under_cgroup", 112: "probe_read_user", 113: "probe_read_kernel",
    114: "probe_read_user_str", 158: "get_current_task_btf", 165: "snprintf", 175: "task_pt_regs",
    174: "get_attach_cookie", 181: "loop"}
TASK_STORAGE_GET = 156
HELPERS_THAT_LOCK_THEIR_MAP = {130: "ringbuf_output", TASK_STORAGE_GET: "task_storage_get"}
HELPERS_WITH_ANOTHER_LOCK = {180: "find_vma"}
# No helper above changes a map of these kinds, and a look-up takes no lock.
LOCK_FREE_MAPS = {"array", "percpu_array", "hash", "lru_hash", "perf_event_array", "cgroup_array", "prog_array"}
LOCKING_MAPS = {"ringbuf", "task_storage"}
# These run in a task that holds no lock of the scheduler.
MAY_ALLOCATE = {"tp_btf/task_newtask", "iter/task"}

CALL, LOAD_WIDE, MOVE_CONSTANT, LOCAL_CALL = 0x85, 0x18, 0xb7, 1
Symbol = collections.namedtuple("Symbol", "name is_function section start size")
Instruction = collections.namedtuple("Instruction", "code target source constant symbol")


def kinds_of_maps(path):
    libbpf = ctypes.CDLL("libbpf.so.1")
    for function, result in (("bpf_object__open_file", ctypes.c_void_p), ("bpf_object__next_map", ctypes.c_void_p),
                             ("bpf_map__name", ctypes.c_char_p), ("libbpf_bpf_map_type_str", ctypes.c_char_p)):
        getattr(libbpf, function).restype = result
    opened, kinds, entry = ctypes.c_void_p(libbpf.bpf_object__open_file(bytes(path), None)), {}, None
    while entry := ctypes.c_void_p(libbpf.bpf_object__next_map(opened, entry)):
        kinds[libbpf.bpf_map__name(entry).decode()] = libbpf.libbpf_bpf_map_type_str(libbpf.bpf_map__type(entry)).decode()
    libbpf.bpf_object__close(opened)
    return kinds


class ObjectFile:
    def __init__(self, path):
        data = path.read_bytes()
        table, count, names = struct.unpack_from("<40xQ12xHH", data)
        headers = [struct.unpack_from("<I20xQQ", data, table + 64 * i) for i in range(count)]
        strings = data[headers[names][1]:]

        def text(offset):
            return strings[offset:strings.index(0, offset)].decode()
        self.sections = {text(name): data[offset:offset + size] for name, offset, size in headers}
        order = [text(name) for name, _, _ in headers]
        self.symbols = [Symbol(text(name), info & 15 == 2, order[index] if index < count else "", start, size)
                        for name, info, index, start, size in struct.iter_unpack("<IBxHQQ", self.sections[".symtab"])]
        self.functions = {(symbol.section, symbol.start): symbol for symbol in self.symbols if symbol.is_function}
        self.programs = [function for function in self.functions.values() if function.section != ".text"]

    def instructions(self, function):
        relocations = {offset: self.symbols[info >> 32]
                       for offset, info in struct.iter_unpack("<QQ", self.sections.get(".rel" + function.section, b""))}
        for at in range(function.start, function.start + function.size, 8):
            code, registers, constant = struct.unpack_from("<BB2xi", self.sections[function.section], at)
            yield at, Instruction(code, registers & 15, registers >> 4, constant, relocations.get(at))

    def uses(self, function):
        """The maps that a function can reach, and its helpers, each with its fourth argument if that is a constant."""
        maps, helpers, fourth = set(), set(), None
        for at, step in self.instructions(function):
            callee = None
            if step.code == CALL and step.source == LOCAL_CALL:
                callee = (step.symbol.start if step.symbol else at) + 8 * (step.constant + 1)
            elif step.code == CALL:
                # A function of the kernel that is called by name has no number here, so it is never among those judged.
                helpers.add((step.constant, fourth))
            elif step.code == LOAD_WIDE and step.symbol and step.symbol.section == ".text":
                callee = step.symbol.start + step.constant
            elif step.code == LOAD_WIDE and step.symbol and step.symbol.section == ".maps":
                maps.add(step.symbol.name)
            if step.code == CALL or step.target == 4:
                fourth = step.constant if step.code == MOVE_CONSTANT else None
            if callee is not None:
                more_maps, more_helpers = self.uses(self.functions[".text", callee])
                maps, helpers = maps | more_maps, helpers | more_helpers
        return maps, helpers


def review(*paths):
    """Gives what breaks the rules, and the locks of the sampling programs and of the others.

    The loader shares maps by name. A tail call stays among programs of one type, and so on one side.
    """
    kinds = {name: kind for path in paths for name, kind in kinds_of_maps(path).items()}
    faults = {f"{name} is a map of a kind that has not been judged"
              for name, kind in kinds.items() if kind not in LOCK_FREE_MAPS | LOCKING_MAPS}
    sampling, others = set(), set()
    for code, program in ((code, program) for code in map(ObjectFile, paths) for program in code.programs):
        maps, helpers = code.uses(program)
        locks = sampling if program.section == "perf_event" else others
        locks.update(name for name in maps if kinds[name] in LOCKING_MAPS)
        for helper, fourth in helpers:
            if helper in HELPERS_WITH_ANOTHER_LOCK:
                locks.add(HELPERS_WITH_ANOTHER_LOCK[helper])
            elif helper not in LOCK_FREE_HELPERS and helper not in HELPERS_THAT_LOCK_THEIR_MAP:
                faults.add(f"{program.name} calls helper {helper}, which has not been judged")
            if helper == TASK_STORAGE_GET and fourth != 0 and program.section not in MAY_ALLOCATE:
                faults.add(f"{program.name} may allocate")
    return faults | {f"both sides lock {name}" for name in sampling & others}, sampling, others


@needs_library("libbpf")
class Locks(unittest.TestCase):
    def faults_of(self, base, source):
        with tempfile.TemporaryDirectory() as folder:
            built = Path(folder, "bad.o")
            subprocess.run([*shlex.split(os.environ["BPF_COMPILE"]), "-w", "-c", "-xc", "-", "-o", built], check=True,
                           text=True, input=f'#include "bpf/programs/{base}.bpf.c"\n' + source)
            return review(built)[0]

    def test_the_sampling_programs_share_no_lock(self):
        self.assertEqual(review(*(Path(PTOP).with_name(source.stem + ".o") for source in SOURCES.glob("*.bpf.c"))),
                         (set(), {"sampled_codes", "find_vma"}, {"reported_codes", "stamps", "hits", "forks"}))

    def test_a_shared_ring_is_found_behind_calls_and_callbacks(self):
        self.assertEqual(self.faults_of("python", """
            static __noinline long emit(__u64 n) { return bpf_ringbuf_output(&sampled_codes, &n, sizeof(n), 0); }
            static long each(__u32 n, void *unused) { return emit(n); }
            SEC("perf_event") int sample(void *context) { return bpf_loop(2, each, 0, 0); }
            SEC("tp_btf/sched_switch") int leave(__u64 *arguments) { return emit(*arguments); }"""),
            {"both sides lock sampled_codes"})

    def test_changing_a_hash_map_is_found(self):
        self.assertEqual(self.faults_of("python", """
            SEC("perf_event") int sample(void *context) { return bpf_map_delete_elem(&processes, &(__u32){ 1 }); }"""),
            {"sample calls helper 3, which has not been judged"})

    def test_allocating_under_the_scheduler_is_found(self):
        self.assertEqual(self.faults_of("waits", """
            SEC("tp_btf/sched_switch") int leave(void **arguments) { return !create_stamp(arguments[1]); }"""),
            {"leave may allocate"})

    def test_a_new_kind_of_map_is_found(self):
        self.assertEqual(self.faults_of("shared", "DEFINE_MAP(sockets, BPF_MAP_TYPE_SOCKMAP, 1, __u32, __u32);"),
                         {"sockets is a map of a kind that has not been judged"})


if __name__ == "__main__":
    main()
