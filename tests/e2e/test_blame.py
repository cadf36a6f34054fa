#!/usr/bin/env python3
"""What waits are on, and whose fault they are. workloads/causes.c has the truths."""
import collections
import gzip
import os
import re
import sqlite3
from pathlib import Path

from harness import PTOP, TESTS, WITHOUT_BPF, Case, Terminal, main, needs, needs_library, needs_root

WAITS = ("-e", "offcpu-time")
# On a machine that is busy, any thread may have to queue behind other work.
NOISE = r"\[(outside the target|threads ran|an idle CPU|steal)"
PYTHON = "/usr/bin/python3"


class Blame(Case):
    prefix = ()

    def record(self, mode, *options, seconds=1.5, under=()):
        return self.call(*self.prefix, PTOP, "record", "-N", "--off-cpu", *options, "--", *under,
                         self.workload("causes.c"), mode, seconds)

    def rows(self, keys, *options):
        """Seconds by the values of the keys, joined by spaces."""
        return collections.Counter({" ".join(row[key] for key in keys.split(",")): int(row["period"]) / 1e9
                                    for row in self.table("report", "-s", keys, *options)})

    def assert_mostly(self, seconds, pattern, part=0.8):
        found = sum(value for name, value in seconds.items() if re.search(pattern, name))
        other = sum(value for name, value in seconds.items() if not re.search(f"{pattern}|{NOISE}", name))
        self.assertGreater(found, part * (found + other), seconds.most_common(5))

    def assert_cause(self, waiter, pattern, *options, keys="comm,sym", part=0.8):
        self.assert_mostly(self.rows(keys, "--blame", waiter, *options), pattern, part)

    def assert_resource(self, waiter, pattern):
        rows = self.rows("wait,resource", *WAITS, "-S", waiter)
        self.assert_mostly(collections.Counter({name: rows[name] for name in rows if not name.startswith("cpu")}), pattern)

    def under_quota(self):
        """A command's prefix that gives it a fifth of a CPU."""
        mounts = Path("/proc/mounts").read_text()
        first = re.findall(r"^\S+ (\S+) cgroup rw\S*,cpu\b", mounts, re.M)
        group = Path(first[0], f"ptop-test-{os.getpid()}") if first else self.cgroup()
        if first:
            group.mkdir()
            self.addCleanup(group.rmdir)
        limit = group / ("cpu.cfs_quota_us" if first else "cpu.max")
        if not limit.exists():
            self.skipTest("cgroups have no quota of CPU time")
        self.addCleanup(self.wait_until, lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
        limit.write_text("20000")
        return "sh", "-c", f'echo $$ >{group}/cgroup.procs; exec "$@"', "sh"


class EitherWay:
    def test_a_mutex_is_named_and_leads_to_what_its_holder_did_with_it(self):
        self.record("mutex")
        self.assert_resource("lookup", "^lock lock cache$")
        self.assert_cause("lookup", "fetch_config", part=0.7)
        self.assertAlmostEqual(sum(self.rows("sym", "--blame", "lookup").values()),
                               self.rows("sym", *WAITS)["lookup"], places=9)

    def test_a_lock_that_is_never_given_up_leads_to_its_holder(self):
        for mode, waiters, cause in (("flock", ["claim_row"], "holder hold_row"),
                                     ("held", ["lookup", "read_table"], "hold_locks")):
            self.record(mode, seconds=0.8)
            for waiter in waiters:
                self.assert_cause(waiter, cause)

    def test_a_deadlock_is_named_with_its_members(self):
        # A lock has its owner's id as the process knows it, which differs in a container.
        for under in [()] if self.prefix else [(), ("unshare", "--pid", "--fork")]:
            self.record("deadlock", seconds=0.8, under=under)
            self.assert_cause("lookup", r"^\[deadlock\] causes in lookup > (?=.*\(\d+\) in take_ab).*\(\d+\) in take_ba", keys="sym,chain")

    def test_a_file_and_a_peer_are_named(self):
        # Without BPF the thread must be seen in a wait, and on a busy machine it is mostly queued for a CPU.
        self.record("file", seconds=3)
        self.assert_resource("write_journal", "^disk " + re.escape(os.path.realpath("journal.log")) + "$")
        port = self.record("tcp", seconds=0.5).split()[0]
        self.assert_resource("ask_app", rf"^network tcp 127\.0\.0\.1:{port}$")

    def test_a_quota_is_told_from_a_rival(self):
        self.record("crowd", under=self.under_quota())
        rows = self.rows("wait,resource", *WAITS, "-c", "bystander")
        self.assert_mostly(rows, "^cpu cgroup quota$", 0.6)
        self.assert_cause("*", r"\[cgroup quota\]", "-c", "bystander", part=0.6)

    def test_the_run_queue_leads_to_what_ran(self):
        self.record("crowd")
        self.assert_cause("*", "serve|clock_gettime", "-c", "bystander", part=0.6)


@needs_root
@needs("setpriv")
class FromProc(EitherWay, Blame):
    prefix = WITHOUT_BPF

    def test_a_wait_that_cannot_be_followed_says_why(self):
        self.record("pipe", seconds=0.5)
        self.assert_cause("ask_app", r"\[waker not known\]|\[has not ended\]")


@needs_root
@needs_library("libbpf")
class ByBpf(EitherWay, Blame):
    def assert_db(self, waiter, *options, part=0.7):
        self.assert_cause(waiter, r"in ask_db > db\b", *options, keys="sym,chain", part=part)

    def test_a_chain_is_followed_whatever_it_is_made_of(self):
        for mode, resource in (("tcp", "poll tcp 127.0.0.1:PORT"), ("epoll", "poll tcp 127.0.0.1:PORT"),
                               ("select", "poll tcp 127.0.0.1:PORT"), ("unix", "network unix db.socket"),
                               ("pipe", r"pipe pipe \d+")):
            with self.subTest(mode):
                ports = self.record(mode, seconds=1).split() or [""]
                self.assert_resource("ask_db", "^" + resource.replace("PORT", ports[-1]) + "$")
                self.assert_db("ask_app")

    def test_a_chain_of_waits_that_are_sampled_is_followed_too(self):
        self.record("brief")
        self.assert_db("ask_app", part=0.5)

    @needs("unshare", "ip", "nsenter")
    def test_a_packet_keeps_its_sender_across_veth_and_a_bridge(self):
        program = self.workload("causes.c")
        Path("network").write_text(f"""set -e
            ip link add bridge type bridge; ip link set bridge up
            for end in 1:listen 2:connect; do
                number=${{end%:*}}
                PEER=10.9.0.1 unshare --net sh -c "until ip link set end$number up; do sleep 0.05; done 2>/dev/null
                    ip address add 10.9.0.$number/24 dev end$number; exec {program} ${{end#*:}} 1.5" &
                while [ $(readlink /proc/$!/ns/net) = $(readlink /proc/$$/ns/net) ]; do :; done
                ip link add port$number type veth peer name end$number netns $!
                ip link set port$number master bridge up
            done
            wait""")
        self.call(PTOP, "record", "-N", "--off-cpu", "--", "unshare", "--net", "sh", "network")
        self.assert_resource("ask_db", r"tcp 10\.9\.0\.1:15000")
        self.assert_cause("ask_db", "scan_table|clock_gettime", part=0.6)

    def test_a_cause_outside_the_target_is_named_with_a_command(self):
        target = self.spawn(self.workload("causes.c"), "pipe", 100)
        children = Path(f"/proc/{target.pid}/task/{target.pid}/children")
        self.wait_until(lambda: len(children.read_text().split()) == 2, "the children")
        app = children.read_text().split()[1]
        self.ptop("record", "-N", "--off-cpu", "--no-descendants", "-p", target.pid, "--duration", 1)
        self.assert_cause("ask_app", rf"^app {app} \[outside the target: add -p {app}\] .*ptop --off-cpu -p {target.pid},{app}$",
                          keys="comm,pid,sym,chain")

    def test_a_window_an_archive_and_the_exports_have_the_causes(self):
        self.record("pipe", "--archive", "days", "-o", "perf.data")
        self.assert_db("ask_app", "--time", "0.5,0.7")
        self.assert_db("ask_app", "-i", "days")
        total = sum(self.rows("sym", "--blame", "ask_app").values())
        folded = self.ptop("export", "-q", "--blame", "ask_app", "--format", "folded", "-o", "-")
        self.assertRegex(folded, r"(?m)^db;.*;db;scan_table \d+$")
        self.assertAlmostEqual(sum(map(int, re.findall(r" (\d+)$", folded, re.M))) / 1e9, total, places=6)
        self.ptop("export", "-q", *WAITS, "--format", "pprof", "-o", "out.pb.gz")
        self.assertRegex(gzip.open("out.pb.gz").read(), rb"(?s)resource.*pipe \d+")

    @needs_library("sqlite")
    def test_a_database_has_resources_and_chains(self):
        self.record("mutex", seconds=0.6)
        for options, column, expected in (WAITS, "resource", "lock cache"), (("--blame", "lookup"), "chain", "causes in lookup > causes"):
            self.ptop("export", "-q", "-f", *options, "--format", "sqlite", "-o", "out.db")
            with sqlite3.connect("out.db") as database:
                self.assertIn((expected,), database.execute(f"SELECT {column} FROM contexts").fetchall())

    @needs(PYTHON)
    def test_python_has_its_own_frames_in_a_cause_and_under_its_libraries(self):
        self.call(PTOP, "record", "-N", "--off-cpu", "--", PYTHON, TESTS / "e2e/workloads/rivals.py")
        self.assert_mostly(self.rows("sym", *WAITS, "-c", "reader", "--fold-libraries"), "^read_order$")
        self.assert_mostly(self.rows("sym", *WAITS, "-c", "reader"), "readinto")
        self.assert_cause("read_order", "^writer (compute_order|write_orders)$", "--fold-libraries", part=0.6)
        self.assert_mostly(self.rows("sym", "-e", "cpu-clock", "-c", "writer", "--fold-libraries"), "^compute_order$", 0.6)

    @needs("go")
    def test_the_parked_threads_of_go_are_idle(self):
        self.go_workload("spin.go")
        self.ptop("record", "-N", "--off-cpu", "--", "./spin")
        self.assert_mostly(self.rows("wait", *WAITS, "-S", "runtime.futex*"), "idle|cpu")
        self.assertIn("goroutines' own waits are not seen", self.ptop("report", *WAITS))

    def test_a_tree_of_waits_ends_in_the_system_call(self):
        self.record("mutex", seconds=0.6)
        self.assertRegex(self.ptop("report", *WAITS, "-g", "caller"), r"lookup\n.*\[futex\]")

    def test_bad_requests_are_refused(self):
        self.refused(1, "record with --off-cpu", "report", "-i", TESTS / "fixtures/version1.data", "--blame", "main")
        self.refused(2, "press w and then u", "--blame", "main")
        self.record("mutex", seconds=0.3)
        self.refused(2, "takes no other", "report", "--blame", "main", "--wall")
        self.assertIn("no wait is under 'lokup'", self.attempt(PTOP, "report", "--blame", "lokup").stderr)

    @needs("tmux")
    def test_four_keys_lead_to_the_cause_and_esc_leads_back(self):
        target = self.spawn(self.workload("causes.c"), "mutex", 100)
        ptop = Terminal(self, PTOP, "-p", target.pid, "--window", 2, size=(80, 24))
        ptop.wait("Help")
        ptop.press("w")
        ptop.wait(r"lock .*lookup +lock cache")
        ptop.wait(r"1[67] idle threads on average")
        self.assertNotRegex(ptop.screen(), "wait_for_work|poll_for_work")
        ptop.press("/", "lookup", "Enter", "u")
        ptop.wait("why lookup waits")
        ptop.wait(r"[7-9]\d\.\d\d% .*sleep .*fetch_config|100.00% .*fetch_config")
        ptop.wait("causes in lookup > causes")
        ptop.press("Enter")
        ptop.wait(r"WALL[\s\S]*\(tid \d+\)[\s\S]*nap")
        ptop.press("Escape")
        ptop.wait("why lookup waits")
        ptop.press("Escape")
        ptop.wait(r"WAITING[\s\S]*filter 'lookup'")
        ptop.press("Escape", "Tab", "E")
        ptop.wait(r"[sL]*L[sL]* .*tid")

    @needs("tmux")
    def test_a_stuck_thread_is_not_folded_with_the_idle_ones(self):
        for mode, stuck in ("held", "read_table"), ("flock", "claim_row"), ("deadlock", "take_ab"):
            target = self.spawn(self.workload("causes.c", name=mode), mode, 100)
            ptop = Terminal(self, PTOP, "--off-cpu", "-p", target.pid, "--window", 1)
            ptop.wait("Help")
            ptop.press("w")
            ptop.wait(rf"% .* lock .*{stuck}[\s\S]*idle threads on average")


if __name__ == "__main__":
    main()
