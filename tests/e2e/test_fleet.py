#!/usr/bin/env python3
"""Beyond one machine: pushing to a stand-in for Pyroscope, and loading into PostgreSQL."""
import http.server
import os
import re
import shutil
import ssl
import subprocess
import threading
import time
import unittest
import urllib.parse
from pathlib import Path

from harness import PTOP, TESTS, Case, main, needs, needs_library
from test_export import find_pprof

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


class Ingest(http.server.BaseHTTPRequestHandler):
    """Pyroscope's POST /ingest, as Grafana documents it."""

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        is_sound = self.path.startswith("/ingest?") and {"name", "from", "until", "format"} <= set(self.query)
        self.status = self.server.answer(self) if is_sound else 400
        self.server.requests.append(self)
        self.send_response(self.status)
        self.send_header("Content-Length", "6")
        self.end_headers()
        self.wfile.write(b"\x1b[2Jno")

    def log_message(self, *_):
        pass


@needs_library("libcurl")
@needs_library("zlib")
class Push(Case):
    def store(self, answer=lambda request: 200, tls=None):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ingest)
        server.answer, server.requests, server.handle_error = answer, [], lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.requests = server.requests
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"

    def push(self, seconds, *options):
        return self.attempt(PTOP, "record", "-N", "--push", self.url, "--push-interval", 1, "-F", 999, *options,
                            "--", self.workload(), "mix", seconds)

    def pprof(self, *options):
        taken = [request for request in self.requests if request.status == 200]
        for number, request in enumerate(taken):
            Path(f"{number}.pprof").write_bytes(request.body)
        return self.call(find_pprof(), *options, *Path().glob("*.pprof"))

    def test_every_sample_arrives_once_although_the_store_fails_at_first(self):
        self.store(lambda request: 200 if len(self.requests) > 1 else 503)
        done = self.push(2.5, "-o", "perf.data", "--label", "region=eu west")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn(r"cannot push: HTTP 503: \x1b[2Jno; trying again", done.stderr)
        top = self.pprof("-top", "-nodefraction=0", "-sample_index=samples")
        rows = {row["sym"]: row["samples"] for row in self.table("report", "-s", "sym")}
        self.assertRegex(top, rf" {rows['heavy']} .* heavy\n")
        query = self.requests[-1].query
        self.assertEqual(query["name"], f"ptop{{host={os.uname().nodename},service_name=burn,region=eu west}}")
        self.assertAlmostEqual(int(query["until"]), time.time(), delta=300)

    def test_a_token_a_login_and_a_tenant(self):
        self.store()
        Path("token").write_text("t" * 3000 + "\n")
        self.push(0.1, "--push-token-file", "token", "--push-tenant", "team-a")
        self.assertEqual(self.requests[-1].headers["Authorization"], "Bearer " + "t" * 3000)
        self.assertEqual(self.requests[-1].headers["X-Scope-OrgID"], "team-a")
        self.assertFalse(Path("perf.data").exists())
        self.env["PTOP_PUSH_LOGIN"] = "ann:secret"
        self.push(0.1)
        self.assertEqual(self.requests[-1].headers["Authorization"], "Basic YW5uOnNlY3JldA==")
        self.assertNotIn("secret", self.ptop("record", "--push", self.url, "--", "env"))

    def test_what_is_refused_is_dropped_and_told(self):
        self.store(lambda request: 401)
        done = self.push(1.5)
        self.assertEqual(done.returncode, 1)
        self.assertIn("HTTP 401", done.stderr)
        self.assertIn(f"{len(self.requests)} profiles did not reach the store", done.stderr)

    def test_a_store_that_hangs_does_not_hold_up_sampling(self):
        released = threading.Event()
        self.store(lambda request: released.wait() and 200)
        self.addCleanup(released.set)
        self.assertIn("did not reach the store", self.push(2, "-o", "perf.data").stderr)
        self.assertAlmostEqual(sum(self.seconds().values()), 2, delta=0.3)

    @needs("openssl")
    def test_a_certificate_must_be_trusted(self):
        self.call("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
                  "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain("cert.pem", "key.pem")
        self.store(tls=tls)
        self.assertIn("certificate", self.push(0.1).stderr)
        self.assertEqual(self.requests, [])
        self.env["CURL_CA_BUNDLE"] = "cert.pem"
        self.assertEqual(self.push(0.1).returncode, 0)
        self.assertIn("heavy", self.pprof("-top"))

    def test_bad_options_are_refused_before_anything_is_sent(self):
        self.store()
        push = "record", "--push", self.url
        self.refused(2, "is not KEY=VALUE", *push, "--label", "a b")
        self.refused(2, "have the same key", *push, "--label", "a=1", "--label", "a=2")
        self.refused(2, "cannot be sent in a header", *push, "--push-tenant", "a\r\nb: c", "--", "true")
        self.refused(2, "the store's address", "record", "--push", "store", "--", "true")
        self.refused(2, "need --push", "record", "--label", "a=1", "--", "true")
        self.assertEqual(self.requests, [])


@unittest.skipUnless(POSTGRES, "postgresql is not installed")
class Postgresql(Case):
    def setUp(self):
        super().setUp()
        os.chmod(".", 0o777)
        nobody = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups") if os.geteuid() == 0 else ()
        self.call(*nobody, POSTGRES / "initdb", "-N", "-U", "ptop", "-E", "UTF8", "db")
        self.spawn(*nobody, POSTGRES / "postgres", "-F", "-D", "db", "-h", "", "-k", os.getcwd(), stderr=subprocess.DEVNULL)
        self.addCleanup(self.attempt, *nobody, POSTGRES / "pg_ctl", "-D", "db", "-m", "immediate", "stop")
        self.wait_until(lambda: not self.attempt(POSTGRES / "pg_isready", "-h", os.getcwd()).returncode, "PostgreSQL")

    def psql(self, *options):
        return self.call(POSTGRES / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-h", os.getcwd(), "-U", "ptop", "postgres", *options)

    def test_several_hosts_share_a_database_and_text_stays_text(self):
        name = "a'\\.\t\"b;--"
        self.ptop("record", "-N", "--", self.workload(), "names", 0.2, name, "plain")
        shutil.copy(TESTS / "fixtures/spike.data", "other.data")
        for file in "perf.data", "other.data":
            self.ptop("export", "-i", file, "--format", "postgresql", "-o", f"{file}.sql")
            self.psql("-f", f"{file}.sql")
        counts = dict(re.findall(r"(.*)\|(\d+)", self.psql("-c", "select symbol, count(*) from samples_view where id > 0 group by 1")))
        rows = self.table("report", "-i", "perf.data", "other.data", "-s", "sym")
        for symbol in "surge", "under_first_name", "under_second_name":
            self.assertEqual(int(counts[symbol]), sum(int(row["samples"]) for row in rows if row["sym"] == symbol))
        self.assertEqual(sum(map(int, counts.values())), sum(int(row["samples"]) for row in rows))
        self.assertIn("a'\\.\\x09\"b;--\n", self.psql("-c", "select comm from comms"))


if __name__ == "__main__":
    main()
