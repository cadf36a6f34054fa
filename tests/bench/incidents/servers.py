"""The programs that the cases run, and their clients."""
from __future__ import annotations

import http.client
import os
import pwd
import shutil
import signal
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastcgi
from rig import Failure, Word, run, wait_until
from scene import Action, Scene, children, find_program

HERE = Path(__file__).resolve().parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return int(spare.getsockname()[1])


def joining(cgroup: Path | None) -> list[Word]:
    """Gives the words that make the command after them run in a cgroup."""
    return ["sh", "-c", 'echo $$ >"$0"; exec "$@"', cgroup] if cgroup else []


@dataclass(frozen=True)
class Plant:
    """A running plant.c."""
    pid: int

    def trouble(self) -> None:
        os.kill(self.pid, signal.SIGUSR1)

    def relief(self) -> None:
        os.kill(self.pid, signal.SIGUSR2)


def plant(scene: Scene, name: str, *arguments: Word, cgroup: Path | None = None) -> Plant:
    program = scene.builds / "plant"
    if not program.exists():
        run(find_program("cc"), "-O1", "-g", "-pthread", HERE / "plant.c", "-o", program)
    (scene.folder / name).symlink_to(program)
    process = scene.start(*joining(cgroup), scene.folder / name, *arguments, stdout=subprocess.PIPE)
    if not process.stdout or not process.stdout.readline():
        raise Failure(f"{name} did not start")
    return Plant(process.pid)


@dataclass(frozen=True)
class WebServer:
    scene: Scene
    pid: int
    port: int

    def client(self, path: str) -> Action:
        """Gives a request for `path`, on a connection that is kept alive."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)

        def request() -> None:
            try:
                connection.request("GET", path)
                connection.getresponse().read()
            except (OSError, http.client.HTTPException) as error:
                connection.close()
                raise ConnectionError(path) from error
        return request

    def load(self, path: str, clients: int, period: float) -> None:
        self.scene.load(clients, period, lambda: self.client(path))


def web_server(scene: Scene, port: int, *command: Word) -> WebServer:
    def answers() -> bool:
        with socket.socket() as client:
            return not client.connect_ex(("127.0.0.1", port))

    server = WebServer(scene, scene.start(*command).pid, port)
    wait_until(answers, "server")
    server.client("/")()
    return server


def node(scene: Scene) -> WebServer:
    port = free_port()
    return web_server(scene, port, find_program("node"), HERE / "shop.js", port)


def jvm(scene: Scene) -> WebServer:
    if not (scene.builds / "Shop.class").exists():
        run(find_program("javac"), "-d", scene.builds, HERE / "Shop.java")
    port = free_port()
    server = web_server(scene, port, find_program("java"), "-Xmx64m", "-cp", scene.builds, "Shop", port)
    # A server that has run for a while has compiled its usual paths.
    for _ in range(3000):
        server.client("/")()
    return server


def go_release(scene: Scene, release: int) -> Path:
    program = scene.builds / f"release-{release}/shop"
    if not program.exists():
        run(find_program("go"), "build", "-ldflags", f"-X main.release={release}", "-o", program, HERE / "shop.go")
    return program


def go(scene: Scene) -> WebServer:
    port = free_port()
    return web_server(scene, port, go_release(scene, 1), port)


def puma(scene: Scene) -> WebServer:
    port = free_port()
    return web_server(scene, port, find_program("puma"), "-q", "-e", "production", "-t", "8:8",
                      "-b", f"tcp://127.0.0.1:{port}", HERE / "shop.ru")


def gunicorn(scene: Scene, *options: Word) -> WebServer:
    """Its pid is that of its one worker."""
    port = free_port()
    master = web_server(scene, port, find_program("gunicorn"), "--threads", 8, "--keep-alive", 60, "--pythonpath", HERE,
                        "-b", f"127.0.0.1:{port}", *options, "shop:application")
    return WebServer(scene, children(master.pid)[0], port)


@dataclass(frozen=True)
class PhpFpm:
    scene: Scene
    path: Path

    def load(self, page: str, clients: int, period: float, argument: Word = "") -> None:
        self.scene.load(clients, period, lambda: lambda: fastcgi.request(
            str(self.path), SCRIPT_FILENAME=str(HERE / "shop.php"), PAGE=page, ARGUMENT=str(argument)))


def php_fpm(scene: Scene) -> PhpFpm:
    path = scene.folder / "fpm"
    (scene.folder / "fpm.conf").write_text(fastcgi.configuration(str(path)) + "pm.max_children = 8\n")
    scene.start(find_program("php-fpm", "usr/sbin/php-fpm*"), "-FR", "-y", scene.folder / "fpm.conf",
                stop=signal.SIGTERM)
    wait_until(path.exists, "socket of php-fpm")
    return PhpFpm(scene, path)


@dataclass(frozen=True)
class Redis:
    scene: Scene
    pid: int
    path: Path

    def client(self, command: str) -> Action:
        """Gives a request whose answer must be short."""
        connection = self.scene.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(str(self.path))

        def request() -> None:
            connection.sendall(f"{command}\r\n".encode())
            if connection.recv(4096).startswith(b"-"):
                raise Failure(f"Redis refused {command}")
        return request

    def load(self, command: str, clients: int, period: float) -> None:
        self.scene.load(clients, period, lambda: self.client(command))


def redis(scene: Scene, *options: Word) -> Redis:
    path = scene.folder / "redis"
    pid = scene.start(find_program("redis-server"), "--port", 0, "--unixsocket", path, "--save", "", *options).pid
    wait_until(path.exists, "socket of Redis")
    return Redis(scene, pid, path)


class Postgres:
    """A new cluster with pgbench's tables. Its clients are not recorded."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.programs = find_program("postgres", "usr/lib/postgresql/*/bin/postgres").parent
        home = scene.folder / "postgres"
        home.mkdir()
        user: dict[str, Any] = {}
        if os.geteuid() == 0:
            shutil.chown(home, "nobody")
            user = {"user": "nobody", "group": pwd.getpwnam("nobody").pw_gid, "extra_groups": []}
        scene.environment.update(PGHOST=str(home), PGUSER="shop", PGDATABASE="postgres", PGDATA=str(home / "data"))
        if self.start("initdb", "-N", "-A", "trust", "-U", "shop", **user).wait():
            raise Failure("initdb failed")
        scene.start(self.programs / "postgres", "-k", home, "-h", "", "-c", "synchronous_commit=off", "-c", "jit=off",
                    stop=signal.SIGQUIT, **user)
        wait_until(lambda: not self.start("pg_isready").wait(), "PostgreSQL", pause=0.1)
        if self.start("pgbench", "-i").wait():
            raise Failure("pgbench -i failed")

    def start(self, program: str, *arguments: Word, **options: Any) -> subprocess.Popen[bytes]:
        return self.scene.start(self.programs / program, *arguments, recorded=False, **options)

    def load(self, clients: int, per_second: int, *options: Word) -> None:
        self.start("pgbench", "-n", "-T", 600, "-c", clients, "-R", per_second, *options)

    def session(self, statements: str) -> tuple[int, Action]:
        """Gives the pid of a new backend, and an action that sends it the statements without waiting."""
        psql = self.start("psql", "-XAtq", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert psql.stdin and psql.stdout
        send = psql.stdin.write
        send(b"SELECT pg_backend_pid();\n")
        return int(psql.stdout.readline()), lambda: send(f"{statements}\n".encode())
