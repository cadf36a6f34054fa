"""A FUSE file system that shows a folder, and can stop answering.

Usage: stalling_fs.py FOLDER MOUNTPOINT. It writes a line when it has mounted, and echoes each command
on standard input: after `hold` it reads requests and keeps them, and after `answer` it replies to those
and to all later ones. Its end aborts every request, so nothing stays stuck once it is gone.
"""
import ctypes
import errno
import os
import select
import struct
import sys

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS, RELEASE, FLUSH, INIT, INTERRUPT, BATCH_FORGET = (
    1, 2, 3, 14, 15, 17, 18, 25, 26, 36, 42)
KEEP_CACHE = 2
HEADER_SIZE = 40

folder, mountpoint = sys.argv[1:]
paths = [None, folder]


def attributes(node):
    status = os.stat(paths[node])
    seconds, nanoseconds = divmod(status.st_mtime_ns, 10 ** 9)
    return struct.pack("6Q10I", node, status.st_size, status.st_blocks, *[seconds] * 3, *[nanoseconds] * 3,
                       status.st_mode, 1, 0, 0, 0, 4096, 0)


def result(operation, node, body):
    """Nothing may be cached but pages, so that every look at a path comes here."""
    if operation == INIT:
        return struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096)
    if operation == LOOKUP:
        path = os.path.join(paths[node], body.rstrip(b"\0").decode())
        if path not in paths:
            paths.append(path)
        return struct.pack("4Q2I", paths.index(path), 0, 0, 0, 0, 0) + attributes(paths.index(path))
    if operation == GETATTR:
        return bytes(16) + attributes(node)
    if operation == OPEN:
        return struct.pack("Q2I", 0, KEEP_CACHE, 0)
    if operation == READ:
        _, offset, size = struct.unpack_from("2QI", body)
        with open(paths[node], "rb") as file:
            return os.pread(file.fileno(), size, offset)
    if operation == STATFS:
        return bytes(80)
    if operation in (FLUSH, RELEASE):
        return b""
    raise OSError(errno.ENOSYS, "not implemented")


def answer(device, request):
    _, operation, unique, node = struct.unpack_from("2I2Q", request)
    if operation in (FORGET, BATCH_FORGET, INTERRUPT):
        return
    try:
        code, body = 0, result(operation, node, request[HEADER_SIZE:])
    except OSError as error:
        code, body = -error.errno, b""
    os.write(device, struct.pack("IiQ", 16 + len(body), code, unique) + body)


def serve():
    device = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    if ctypes.CDLL(None, use_errno=True).mount(b"stalling", mountpoint.encode(), b"fuse", 0, options):
        sys.exit(os.strerror(ctypes.get_errno()))
    os.write(1, b"mounted\n")
    command, held = b"answer\n", []
    while command:
        ready = select.select([0, device], [], [])[0]
        if 0 in ready:
            command = os.read(0, 64)
            os.write(1, command)
        try:
            held.append(os.read(device, 1 << 20))
        except BlockingIOError:
            pass
        while held and command == b"answer\n":
            answer(device, held.pop(0))


serve()
