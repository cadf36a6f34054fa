#!/usr/bin/env python3
"""Beyond one machine: pushing to a stand-in for Pyroscope, and loading into PostgreSQL."""
import collections
import os
import re
import shutil
import ssl
import subprocess
import threading
import time
import unittest
from pathlib import Path

import pyroscope
from harness import OWN_PID_NAMESPACE, PTOP, TESTS, Case, main, needs, needs_library, needs_root
from test_export import find_pprof

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
TAKEN = 200, ""
CPU_TYPE = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"


@needs_library("libcurl")
class Push(Case):
    def store(self, answer=lambda request: TAKEN, tls=None):
        server = pyroscope.Server(answer)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.requests, self.series = server.requests, server.series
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
        self.store(lambda request: TAKEN if len(self.requests) > 1 else (503, "\x1b[2Jno"))
        done = self.push(2.5, "-o", "perf.data", "--label", "region=eu west")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn(r"cannot push: HTTP 503: \x1b[2Jno; trying again", done.stderr)
        top = self.pprof("-top", "-nodefraction=0", "-sample_index=samples")
        rows = {row["sym"]: row["samples"] for row in self.table("report", "-s", "sym")}
        self.assertRegex(top, rf" {rows['heavy']} .* heavy\n")
        query = self.requests[-1].query
        self.assertEqual(query["name"], f"ptop{{host={os.uname().nodename},service_name=burn,region=eu west}}")
        self.assertAlmostEqual(int(query["until"]), time.time(), delta=300)

    def totals(self):
        """The sum of what was taken, by the last type of each profile."""
        totals = collections.Counter()
        for request in self.requests:
            self.assertEqual(request.status, 200)
            totals[request.profile.type_ids[-1]] += request.profile.total()
        return totals

    def record(self, *arguments):
        self.ptop("record", "-N", "--push", self.url, "-o", "perf.data", *arguments)

    def period(self, *options):
        return sum(int(row["period"]) for row in self.table("report", "-s", "comm", *options))

    def test_each_event_is_a_profile_of_its_own(self):
        self.store()
        self.record("-e", "cpu-clock:u,page-faults:u", "--off-cpu", "--", self.workload("waiter.c"), "grow", 0.5)
        self.assertEqual(self.totals(), {
            CPU_TYPE: self.period("-e", "cpu-clock:u"),
            "page_faults_u:page_faults_u:count:page_faults_u:count": self.period("-e", "page-faults:u"),
            "wait:wait:nanoseconds:wait:nanoseconds": self.period("-e", "offcpu-time")})

    def test_many_stacks_and_deep_ones_are_within_the_limits(self):
        self.store()
        self.record("-F", 10000, "--call-graph", "dwarf,40K", "-m", "64M", "--",
                    self.workload("variety.c"), "stacks", 2.5)
        self.assertEqual(self.totals(), {CPU_TYPE: self.period()})
        self.assertEqual(max(sample.depth for request in self.requests for sample in request.profile.samples), 1000)

    def test_the_series_are_bounded(self):
        self.store()
        self.record("-F", 999, "--", self.workload("variety.c"), "names", 200)
        self.assertEqual(self.totals(), {CPU_TYPE: self.period()})
        self.assertIn(len(self.series), range(2 * 48, 2 * 52))

    def test_only_an_invalid_profile_is_not_sent_again_and_the_reason_is_told(self):
        self.store(lambda request: TAKEN if self.requests else pyroscope.failure("unavailable", "no ingester"))
        one_profile = 0.2, "--push-interval", 60
        done = self.push(*one_profile)
        self.assertEqual((done.returncode, [request.status for request in self.requests]), (0, [422, 200]))
        self.assertIn("failed: no ingester; trying again", done.stderr)
        self.store(lambda request: pyroscope.failure("invalid_argument", "too odd"))
        done = self.push(*one_profile)
        self.assertEqual((done.returncode, len(self.requests)), (1, 1))
        self.assertIn("failed: too odd; such profiles are dropped", done.stderr)

    @needs_root
    @needs("unshare")
    def test_a_password_in_the_address_is_sent_and_never_saved(self):
        self.store()
        done = self.attempt(*OWN_PID_NAMESPACE, PTOP, "record", "-N", "-F", 5000, "--duration", 1, "-o", "perf.data",
                            "--push", self.url.replace("//", "//ann:secret@"))
        self.assertEqual(self.requests[-1].headers["Authorization"], "Basic YW5uOnNlY3JldA==")
        self.assertIn(b"//ann:***@", Path("perf.data").read_bytes())
        self.assertNotIn(b"ann:secret", Path("perf.data").read_bytes() + done.stderr.encode())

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
        self.store(lambda request: (401, ""))
        done = self.push(1.5)
        self.assertEqual(done.returncode, 1)
        self.assertIn("HTTP 401", done.stderr)
        self.assertIn(f"{len(self.requests)} profiles did not reach the store", done.stderr)

    def test_a_store_that_hangs_does_not_hold_up_sampling(self):
        released = threading.Event()
        self.store(lambda request: released.wait() and TAKEN)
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

    def test_a_database_of_the_first_release_takes_new_scripts_and_still_takes_old_ones(self):
        self.ptop("export", "-i", TESTS / "fixtures/waits1.data", "--blame", "handle_request", "--format", "postgresql", "-o", "new.sql")
        for script in TESTS / "fixtures/waits1.sql", "new.sql", TESTS / "fixtures/waits1.sql":
            self.psql("-f", script)
        self.assertEqual(self.psql("-c", "select count(*) from contexts where wait = 'pipe' and resource = ''"), "2\n")
        self.assertIn("in handle_request > ", self.psql("-c", "select chain from contexts"))


if __name__ == "__main__":
    main()
