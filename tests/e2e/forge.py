"""Makes perf.data files byte by byte, for what no recorder on this machine can write."""
from __future__ import annotations

from pathlib import Path
from struct import pack

HARDWARE, SOFTWARE = 0, 1
KERNEL, USER, EXACT_IP, HAS_BUILD_ID = 1, 2, 1 << 14, 1 << 14
IN_KERNEL, IN_USER = 2**64 - 128, 2**64 - 512
SAMPLE_TYPE = 0x10127  # identifier, ip, tid, time, period and call chain
SAMPLE_ID_ALL, PRECISE = 1 << 18, 2 << 15
EVENT_DESC = 12


def padded(text: str, unit: int = 8) -> bytes:
    raw = text.encode()
    return raw + bytes(unit - len(raw) % unit)


class Recording:
    """One process, with pid 7."""

    def __init__(self) -> None:
        self.events: list[tuple[str, bytes]] = []
        self.data = bytearray()
        self.time = 10**9

    def event(self, name: str, kind: int = SOFTWARE, config: int = 0, flags: int = 0) -> None:
        attr = pack("<IIQQQQQ", kind, 128, config, 10**6, SAMPLE_TYPE, 0, flags | SAMPLE_ID_ALL)
        self.events.append((name, attr.ljust(128, b"\0")))

    def raw(self, kind: int, misc: int, body: bytes) -> None:
        self.data += pack("<IHH", kind, misc, 8 + len(body)) + body

    def record(self, kind: int, misc: int, body: bytes, tail: bytes = b"") -> None:
        self.raw(kind, misc, body + pack("<IIQQ", 7, 7, self.time, 1) + tail)

    def comm(self, name: str) -> None:
        self.record(3, 0, pack("<II", 7, 7) + padded(name))

    def map(self, start: int, path: str, file: bytes = bytes(24), misc: int = USER, protection: int = 5) -> None:
        self.record(10, misc, pack("<IIQQQ", 7, 7, start, 0x10000, 0) + file + pack("<II", protection, 2)
                    + padded(path))

    def sample(self, ip: int, *chain: int, misc: int = USER, event: int = 0, period: int = 10**6,
               time: int = 0) -> None:
        self.time += 10**6
        self.raw(9, misc, pack(f"<QQIIQQQ{len(chain)}Q", event + 1, ip, 7, 7, time or self.time, period,
                               len(chain), *chain))

    def save(self, path: str = "perf.data") -> None:
        count = len(self.events)
        ids = pack(f"<{count}Q", *range(1, count + 1))
        attrs = b"".join(attr + pack("<QQ", 104 + 8 * i, 8) for i, (_, attr) in enumerate(self.events))
        names = pack("<II", count, 128) + b"".join(
            attr + pack("<II", 1, len(padded(name, 64))) + padded(name, 64) + pack("<Q", i + 1)
            for i, (name, attr) in enumerate(self.events))
        start = 104 + len(ids) + len(attrs)
        head = pack("<8s12Q", b"PERFILE2", 104, 144, 104 + len(ids), len(attrs), start, len(self.data), 0, 0,
                    1 << EVENT_DESC, 0, 0, 0)
        table = pack("<QQ", start + len(self.data) + 16, len(names))
        Path(path).write_bytes(head + ids + attrs + self.data + table + names)
