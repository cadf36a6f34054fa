"""What was planted in a recording, and how a finding differs from that."""
from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

Finding = dict[str, Any]

# A finding may be this many seconds early or late.
TOLERANCE = 1.0


@dataclass
class Truth:
    """`comm`, `sym` and `resource` are regular expressions for the whole field.

    A field is None where the way of planting does not decide it. A calm run has no `kind`.
    """
    kind: str | None = None
    comm: str | None = None
    sym: str | None = None
    resource: str | None = None
    pid: int | None = None
    # A finding must begin at one of `starts` and end at one of `ends`, in seconds of the recording.
    starts: list[float] = field(default_factory=list)
    ends: list[float] = field(default_factory=list)
    # The range to ask about, as --time takes it.
    time: str | None = None

    def differences(self, finding: Finding) -> list[str]:
        wrong = []
        for name, pattern in (("kind", self.kind), ("comm", self.comm), ("pid", self.pid), ("sym", self.sym),
                              ("resource", self.resource)):
            if pattern and not re.fullmatch(str(pattern), str(finding.get(name))):
                wrong.append(f"{name} is {finding.get(name)!r}, not {pattern}")
        for name, times in ("from", self.starts), ("to", self.ends):
            offset = float(finding.get(name) or 0)
            if times and min(abs(offset - time) for time in times) > TOLERANCE:
                wrong.append(f"{name} is {offset:.1f} s, not {' or '.join(f'{t:g}' for t in times)}")
        return wrong
