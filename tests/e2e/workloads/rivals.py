"""The thread "reader" waits in a library, below read_order(), for what "writer" computes in one."""
import fractions
import socket
import threading
import time

near, far = socket.socketpair()


def compute_order():
    end = time.monotonic() + 0.03
    while time.monotonic() < end:
        fractions.Fraction("355/113").limit_denominator(10)


def write_orders():
    while True:
        compute_order()
        far.send(b"order\n")
        time.sleep(0.001)


def read_order():
    for _ in near.makefile():
        pass


threading.Thread(target=write_orders, name="writer", daemon=True).start()
threading.Thread(target=read_order, name="reader", daemon=True).start()
time.sleep(1.5)
