"""An application for gunicorn."""
from __future__ import annotations

import json
import time
from collections.abc import Callable

uploads: list[bytes] = []
has_audit = False


def render_page() -> object:
    if has_audit:
        audit_request()
    return json.dumps(list(range(5000)))


def audit_request() -> None:
    end = time.thread_time() + 0.012
    while time.thread_time() < end:
        for number in range(2000):
            number *= number


def enable_audit() -> None:
    global has_audit
    has_audit = True


def build_report() -> None:
    end = time.monotonic() + 1
    while time.monotonic() < end:
        for number in range(2000):
            number *= number


def load_rates() -> None:
    time.sleep(0.3)


def keep_upload() -> None:
    uploads.append(b"x" * (512 << 10))


ROUTES: dict[str, Callable[[], object]] = {
    "/": render_page, "/audit": enable_audit, "/report": build_report, "/rates": load_rates, "/upload": keep_upload}


def application(environment: dict[str, str], respond: Callable[[str, list[tuple[str, str]]], object]) -> list[bytes]:
    body = str(ROUTES[environment["PATH_INFO"]]()).encode()[:100]
    respond("200 OK", [("Content-Length", str(len(body)))])
    return [body]
