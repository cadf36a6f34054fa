"""The cases. Each plants one cause, or none, records it, and returns the truth.

The truth follows from how the cause was planted. It is never adjusted to what ptop prints.
"""
from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import servers
from rig import run, wait_until
from scene import Lacking, Scene
from servers import Postgres, gunicorn, jvm, node, php_fpm, plant, puma, redis
from truth import Truth

Setup = Callable[[Scene], Truth]

# Either the process or its thread is a right `comm`.
JAVA = r"java|pool-\d+-thread-\d*"
PUMA = r"puma.*|ruby.*"
GUNICORN = r"gunicorn.*|ThreadPoolExec.*"
PHP = r"php-fpm.*"


@dataclass(frozen=True)
class Case:
    setup: Setup
    in_real_server: bool


CASES: dict[str, Case] = {}


def case(*, real: bool) -> Callable[[Setup], None]:
    def add(setup: Setup) -> None:
        CASES[setup.__name__.replace("_", "-")] = Case(setup, real)
    return add


def literal(text: object) -> str:
    return re.escape(str(text))


def confine(pid: int, niceness: int) -> None:
    """Puts all threads of a process on the last CPU."""
    for tid in map(int, os.listdir(f"/proc/{pid}/task")):
        os.sched_setaffinity(tid, {max(os.sched_getaffinity(0))})
        os.setpriority(os.PRIO_PROCESS, tid, niceness)


def tenth_of_a_cpu(scene: Scene) -> Path:
    return scene.cgroup("cpu", ("cpu.cfs_quota_us", "10000"), ("cpu.max", "10000 100000"))


def little_memory(scene: Scene) -> Path:
    if len(Path("/proc/swaps").read_text().splitlines()) > 1:
        raise Lacking("memory without swap")
    return scene.cgroup("memory", ("memory.limit_in_bytes", "64M"), ("memory.max", "64M"))


def need_disk(scene: Scene) -> None:
    if run("stat", "-f", "-c", "%T", scene.folder).strip() in ("tmpfs", "ramfs"):
        raise Lacking(f"a disk under {scene.folder.parent}")


# Hot code

@case(real=False)
def cpu_c(scene: Scene) -> Truth:
    shop = plant(scene, "shop", "hot")
    scene.record(5)
    return Truth("cpu", "shop", "shift_orders", pid=shop.pid)


@case(real=True)
def cpu_php(scene: Scene) -> Truth:
    """Logins keep one CPU busy, and the work is spread over eight workers."""
    server = php_fpm(scene)
    server.load("home", 4, 0.2)
    server.load("login", 1, 0)
    scene.record(5)
    return Truth("cpu", PHP, "hash_password")


@case(real=True)
def cpu_jvm(scene: Scene) -> Truth:
    server = jvm(scene)
    server.load("/", 4, 0.2)
    server.load("/coupon", 4, 0.22)
    scene.record(5)
    return Truth("cpu", JAVA, r"Shop\.checkCoupon", pid=server.pid)


# Spikes

@case(real=False)
def spike_c(scene: Scene) -> Truth:
    """Over the whole recording, the steady neighbour uses more CPU time than the spike."""
    plant(scene, "shop", "serve")
    indexer = plant(scene, "indexer", "reindex")
    scene.record(9, [(5, indexer.trouble), (6, indexer.relief)])
    return Truth("spike", "indexer", "rebuild_index", pid=indexer.pid, starts=[5], ends=[6])


@case(real=True)
def spike_node_recurring(scene: Scene) -> Truth:
    server = node(scene)
    server.load("/", 4, 0.1)
    starts = [1.0, 3.0, 5.0, 7.0, 9.0]
    scene.record(10, [(start, server.client("/rebuild")) for start in starts])
    return Truth("spike", "node", "rebuildCatalog", pid=server.pid, starts=starts,
                 ends=[start + 0.4 for start in starts])


@case(real=True)
def spike_redis(scene: Scene) -> Truth:
    """Someone runs KEYS on a large database, for a second."""
    server = redis(scene, "--enable-debug-command", "yes")
    server.client("DEBUG POPULATE 300000")()
    server.load("INCR visits", 4, 0.02)
    keys = server.client("KEYS *nothing*")

    def search() -> None:
        while scene.elapsed() < 5:
            keys()

    scene.record(8, [(4, search)])
    return Truth("spike", "redis-server", "keysCommand|dictNext|stringmatchlen.*", pid=server.pid,
                 starts=[4], ends=[5])


@case(real=True)
def spike_puma_archive(scene: Scene) -> Truth:
    """A second spike lies outside the range."""
    server = puma(scene)
    server.load("/", 1, 0.05)
    scene.record(11, [(3, server.client("/export")), (9, server.client("/export"))], archive=True)
    return Truth("spike", PUMA, "Shop#export_orders", pid=server.pid, starts=[3], ends=[4], time="0,7.5")


# Changes

@case(real=False)
def change_c(scene: Scene) -> Truth:
    shop = plant(scene, "shop", "serve")
    scene.record(10, [(5, shop.trouble)])
    return Truth("change", "shop", "check_signature", pid=shop.pid, starts=[5])


@case(real=True)
def change_go_deploy(scene: Scene) -> Truth:
    """A new build takes the old one's path, and a supervisor restarts the server."""
    program, port = scene.folder / "shop", servers.free_port()
    shutil.copy(servers.go_release(scene, 1), program)
    shutil.copy(servers.go_release(scene, 2), scene.folder / "shop.new")
    server = servers.web_server(scene, port, "sh", "-c", 'while :; do "$@"; done', "sh", program, port)
    server.load("/", 4, 0.1)

    def deploy() -> None:
        (scene.folder / "shop.new").rename(program)
        with contextlib.suppress(ConnectionError):
            server.client("/quit")()

    scene.record(10, [(5, deploy)])
    return Truth("change", "shop", r"main\.formatReceipt", starts=[5])


@case(real=True)
def change_gunicorn_archive(scene: Scene) -> Truth:
    """A feature is switched on, and adds work to every request."""
    server = gunicorn(scene)
    server.load("/", 1, 0.025)
    scene.record(11, [(6, server.client("/audit"))], archive=True)
    return Truth("change", GUNICORN, "audit_request", pid=server.pid, starts=[6], time="1,10.5")


# Locks

@case(real=False)
def lock_mutex(scene: Scene) -> Truth:
    shop = plant(scene, "shop", "mutex")
    shop.trouble()
    scene.record(5)
    return Truth("lock", "shop", "fetch_config", "lock cache_lock", shop.pid)


@case(real=False)
def lock_mutex_archive(scene: Scene) -> Truth:
    """Hot code follows, outside the range."""
    shop, indexer = plant(scene, "shop", "mutex"), plant(scene, "indexer", "reindex")
    scene.record(10, [(2, shop.trouble), (5, shop.relief), (7.5, indexer.trouble)], archive=True)
    return Truth("lock", "shop", "fetch_config", "lock cache_lock", shop.pid, time="1,6.5")


@case(real=False)
def lock_file_never_released(scene: Scene) -> Truth:
    """The waits begin before the recording, and do not end in it."""
    path = scene.folder / "ledger"
    plant(scene, "shop", "append", path)
    backup = plant(scene, "backup", "backup", path)
    scene.record(5)
    return Truth("lock", "backup", "upload_backup", literal(path), backup.pid)


@case(real=True)
def lock_php_session(scene: Scene) -> Truth:
    server, path = php_fpm(scene), scene.folder / "session"
    server.load("cart", 5, 0.1, path)
    server.load("checkout", 1, 1, path)
    scene.record(6)
    return Truth("lock", PHP, "send_invoice", literal(path))


@case(real=True)
def lock_gil(scene: Scene) -> Truth:
    """One thread computes, and the six that serve pages queue for the GIL."""
    server = gunicorn(scene)
    server.load("/", 6, 0.03)
    server.load("/report", 1, 0)
    scene.record(5)
    return Truth("lock", GUNICORN, "build_report", "GIL", server.pid)


@case(real=True)
def lock_jvm_monitor(scene: Scene) -> Truth:
    server = jvm(scene)
    server.load("/", 8, 0.1)
    server.load("/reload", 1, 1)
    scene.record(6)
    return Truth("lock", JAVA, r"Shop\.reloadPrices", "lock .*", server.pid)


@case(real=True)
def lock_postgres_row(scene: Scene) -> Truth:
    """A slow transaction holds the one row that all others update. Only the pid tells its backend."""
    database = Postgres(scene)
    database.load(6, 60)
    pid, hold = database.session("BEGIN; UPDATE pgbench_branches SET bbalance = 0; SELECT pg_sleep(5); COMMIT;")
    scene.record(7, [(1, hold)])
    return Truth("lock", "postgres", pid=pid)


# Peers

@case(real=False)
def peer_unix(scene: Scene) -> Truth:
    path = scene.folder / "stock.sock"
    backend = plant(scene, "stock", "backend", path)
    wait_until(path.exists, "socket")
    plant(scene, "shop", "client", path)
    scene.record(5)
    return Truth("peer", "stock", "scan_table", literal(f"unix {path}"), backend.pid)


@case(real=True)
def peer_php_to_node(scene: Scene) -> Truth:
    """Six workers wait over TCP for a backend that computes."""
    backend = node(scene)
    php_fpm(scene).load("quote", 6, 0.1, f"http://127.0.0.1:{backend.port}/quote")
    scene.record(5)
    return Truth("peer", "node", "quoteShipping", literal(f"tcp 127.0.0.1:{backend.port}"), backend.pid)


@case(real=True)
def peer_puma_to_gunicorn(scene: Scene) -> Truth:
    """Six threads wait over a Unix socket for a backend that sleeps, so no CPU is busy."""
    path = scene.folder / "rates.sock"
    backend = gunicorn(scene, "-b", f"unix:{path}")
    scene.environment["RATES"] = str(path)
    puma(scene).load("/rates", 6, 0.35)
    scene.record(5)
    return Truth("peer", GUNICORN, "load_rates", literal(f"unix {path}"), backend.pid)


# The disk

@case(real=False)
def disk_c(scene: Scene) -> Truth:
    need_disk(scene)
    path = scene.folder / "journal"
    shop = plant(scene, "shop", "journal", path)
    scene.record(5)
    return Truth("disk", "shop", "write_journal", literal(path), shop.pid)


@case(real=True)
def disk_redis(scene: Scene) -> Truth:
    """Redis syncs its log before every answer."""
    need_disk(scene)
    server = redis(scene, "--appendonly", "yes", "--appendfsync", "always")
    server.load("INCR visits", 8, 0)
    scene.record(5)
    return Truth("disk", "redis-server", "flushAppendOnlyFile", r".*/appendonly\.aof.*", server.pid)


# Starvation and quotas

@case(real=False)
def starved_c(scene: Scene) -> Truth:
    shop, batch = plant(scene, "shop", "crowd"), plant(scene, "logrotate", "batch")
    confine(shop.pid, 19)
    confine(batch.pid, 0)
    scene.record(5)
    return Truth("starved", "logrotate", "compress_logs", pid=batch.pid)


@case(real=True)
def starved_go(scene: Scene) -> Truth:
    server, batch = servers.go(scene), plant(scene, "logrotate", "batch")
    confine(server.pid, 19)
    confine(batch.pid, 0)
    server.load("/", 8, 0.05)
    scene.record(5)
    return Truth("starved", "logrotate", "compress_logs", pid=batch.pid)


@case(real=False)
def quota_c(scene: Scene) -> Truth:
    shop = plant(scene, "shop", "batch", cgroup=tenth_of_a_cpu(scene))
    scene.record(5)
    return Truth("quota", "shop", "compress_logs", "cgroup quota", shop.pid)


@case(real=True)
def quota_node(scene: Scene) -> Truth:
    cgroup = tenth_of_a_cpu(scene)
    server = node(scene)
    cgroup.write_text(str(server.pid))
    server.load("/quote", 2, 0.1)
    scene.record(5)
    return Truth("quota", "node", "quoteShipping", "cgroup quota", server.pid)


# Memory

@case(real=False)
def memory_c(scene: Scene) -> Truth:
    shop = plant(scene, "shop", "leak")
    shop.trouble()
    scene.record(10)
    return Truth("memory", "shop", "remember_session", pid=shop.pid)


@case(real=True)
def memory_node(scene: Scene) -> Truth:
    server = node(scene)
    server.load("/", 4, 0.1)
    server.load("/thumbnail", 1, 0.03)
    scene.record(10)
    return Truth("memory", "node", "cacheThumbnail", pid=server.pid)


@case(real=False)
def oom_c(scene: Scene) -> Truth:
    """A calm neighbour outlives the victim."""
    shop = plant(scene, "shop", "leak", cgroup=little_memory(scene))
    plant(scene, "mailer", "idle")
    scene.record(9, [(0.5, shop.trouble)])
    return Truth("oom", "shop", "remember_session", pid=shop.pid)


@case(real=True)
def oom_gunicorn(scene: Scene) -> Truth:
    """The worker is killed, and gunicorn starts another, which is outside the cgroup."""
    cgroup = little_memory(scene)
    server = gunicorn(scene)
    cgroup.write_text(str(server.pid))
    server.load("/", 2, 0.1)
    upload = server.client("/upload")

    def upload_until_killed() -> None:
        with contextlib.suppress(ConnectionError):
            while not scene.ended.wait(0.03) and scene.elapsed() < 8:
                upload()

    scene.record(8, [(1, upload_until_killed)])
    return Truth("oom", GUNICORN, "keep_upload", pid=server.pid)


# Calm runs

@case(real=False)
def calm_pool(scene: Scene) -> Truth:
    """Threads share a mutex and a file lock that nobody holds for long, and memory is given back."""
    plant(scene, "shop", "mutex")
    plant(scene, "ledger", "append", scene.folder / "entries")
    plant(scene, "images", "leak")
    scene.record(8)
    return Truth()


@case(real=True)
def calm_postgres(scene: Scene) -> Truth:
    database = Postgres(scene)
    database.load(6, 30)
    database.session("")
    scene.record(8)
    return Truth()


@case(real=True)
def calm_node(scene: Scene) -> Truth:
    node(scene).load("/", 10, 0.5)
    scene.record(8)
    return Truth()


@case(real=True)
def calm_jvm(scene: Scene) -> Truth:
    jvm(scene).load("/", 8, 0.4)
    scene.record(8)
    return Truth()


@case(real=True)
def calm_php_to_go(scene: Scene) -> Truth:
    """Some pages ask a backend, which answers in 2 ms."""
    backend, server = servers.go(scene), php_fpm(scene)
    server.load("home", 4, 0.2)
    server.load("quote", 2, 0.2, f"http://127.0.0.1:{backend.port}/")
    scene.record(8)
    return Truth()


@case(real=True)
def calm_puma_and_redis(scene: Scene) -> Truth:
    puma(scene).load("/", 4, 0.25)
    redis(scene, "--appendonly", "yes").load("INCR visits", 4, 0.05)
    scene.record(8)
    return Truth()


@case(real=True)
def calm_gunicorn_archive(scene: Scene) -> Truth:
    """A spike follows, outside the range."""
    server = gunicorn(scene)
    server.load("/", 4, 0.2)
    scene.record(10, [(8.5, server.client("/report"))], archive=True)
    return Truth(time="0,7")
