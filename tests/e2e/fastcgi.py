"""fastcgi.py SOCKET SCRIPT: asks a FastCGI server for one script, again and again."""
from __future__ import annotations

import socket
import struct
import sys

BEGIN, PARAMETERS, INPUT = 1, 4, 5


def record(kind: int, body: bytes) -> bytes:
    return struct.pack(">BBHHH", 1, kind, 1, len(body), 0) + body


def request(path: str, **parameters: str) -> bytes:
    pairs = b"".join(struct.pack(">II", len(name) | 1 << 31, len(value.encode()) | 1 << 31) + (name + value).encode()
                     for name, value in {"REQUEST_METHOD": "GET", **parameters}.items())
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(path)
        server.sendall(record(BEGIN, struct.pack(">H6x", 1)) + record(PARAMETERS, pairs) + record(PARAMETERS, b"")
                       + record(INPUT, b""))
        return b"".join(iter(lambda: server.recv(65536), b""))


def configuration(path: str) -> str:
    """Gives that of a php-fpm with two workers."""
    return (f"[global]\nerror_log = /dev/null\n[www]\nlisten = {path}\npm = static\npm.max_children = 2\n")


if __name__ == "__main__":
    while True:
        request(sys.argv[1], SCRIPT_FILENAME=sys.argv[2])
