"""A folder includes only from those before it in LAYERS, and only ui/ knows of curses."""
import re
import sys
from pathlib import Path

LAYERS = ("base record host symbols probe machine unwind history runtime callchain bpf capture perfdata session "
          "collect source save query archive why export monitor ui cli").split()
ROOT = Path(__file__).resolve().parent.parent


def problem_with(layer, quote, header):
    if re.search(r"curses|(^|/)term\.h$", header):
        return None if layer == "ui" else "only ui/ may use curses"
    # The build makes the .inc files, so they are in no layer.
    if quote == "<" or header.endswith(".inc"):
        return None
    target = header.split("/")[0]
    if target not in LAYERS:
        return "name a header by its folder"
    if LAYERS.index(target) > LAYERS.index(layer):
        return f"{layer} may not depend on {target}"
    return None


def problems():
    for path in sorted([*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("ui/**/*.[ch]")]):
        name = path.relative_to(ROOT)
        layer = name.parts[1] if name.parts[0] == "src" else name.parts[0]
        if layer not in LAYERS:
            yield f"{name}: its folder is not among the layers"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            found = re.match(r'\s*#\s*include\s*([<"])(.+?)[>"]', line)
            if found and (problem := problem_with(layer, *found.groups())):
                yield f"{name}:{number}: {found[2]}: {problem}"


sys.exit("\n".join(problems()) or 0)
