"""A stand-in for Pyroscope's POST /ingest. It keeps the rules that the server's sources have, with default limits."""
import collections
import gzip
import http.server
import re
import time
import urllib.parse

MAX_BYTES, BURST_BYTES, MAX_SAMPLES, MAX_DEPTH = 4 << 20, 2 << 20, 16000, 1000
MAX_LABELS, MAX_VALUE_BYTES, MAX_SERIES = 30, 2048, 5000
Sample = collections.namedtuple("Sample", "depth values labels")


def varints(data):
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield number
            number = shift = 0


def fields(message):
    """The values of each field of a protocol buffer, by its number."""
    found, data = collections.defaultdict(list), iter(message)
    for key in varints(data):
        value = next(varints(data))
        found[key >> 3].append(bytes(next(data) for _ in range(value)) if key & 7 == 2 else value)
    return found


def numbers(values):
    return [number for value in values for number in (varints(value) if isinstance(value, bytes) else [value])]


class Profile:
    """As much of pprof's profile.proto as the rules are about."""

    def __init__(self, body):
        raw = gzip.decompress(body)
        top = fields(raw)
        texts = [text.decode() for text in top[6]]

        def pair(message):
            parts = fields(message)
            return tuple(texts[(parts[number] or [0])[0]] for number in (1, 2))

        self.size, self.time = len(raw), top[9][0] / 1e9
        self.types, self.period_type = [pair(message) for message in top[1]], pair(top[11][0])
        self.samples = [Sample(len(numbers(sample[1])), numbers(sample[2]), dict(map(pair, sample[3])))
                        for sample in map(fields, top[2])]

    @property
    def name(self):
        """The one name under which all of a profile is filed."""
        kinds = [kind for kind, _ in self.types]
        return "process_cpu" if any("cpu" in kind for kind in kinds) else "wall" if "wall" in kinds else kinds[0]

    @property
    def type_ids(self):
        """As Grafana asks for them."""
        return [":".join((self.name, *kind, *self.period_type)) for kind in self.types]

    def total(self):
        return sum(sample.values[-1] for sample in self.samples)


def broken_rule(request, series):
    """Some of these the server would take, only to cut them short or to fail at a query. Here all are refused."""
    profile = request.profile
    labels = dict(label.split("=", 1) for label in re.fullmatch(r".*?\{(.*)\}", request.query["name"])[1].split(","))
    label_sets = [{**labels, **sample.labels} for sample in profile.samples]
    series |= {(type_id, *sorted(labels.items())) for type_id in profile.type_ids for labels in label_sets}
    rules = {
        "a type has a hyphen or a colon": any(re.search("[-:]", word) for kind in (*profile.types, profile.period_type)
                                              for word in kind),
        "the profile is too large": profile.size > min(MAX_BYTES, BURST_BYTES),
        "there are too many samples": len(profile.samples) > MAX_SAMPLES,
        "a stack is too deep": any(sample.depth > MAX_DEPTH for sample in profile.samples),
        "a sample has not one value for each type": any(len(sample.values) != len(profile.types)
                                                        for sample in profile.samples),
        "a series has too many labels": any(len(labels) > MAX_LABELS for labels in label_sets),
        "a label is invalid": any(not re.fullmatch(r"[A-Za-z_][\w.]*", key) or len(value.encode()) > MAX_VALUE_BYTES
                                  for labels in label_sets for key, value in labels.items()),
        "the profile is outside of the ingestion window": not -3600 <= profile.time - time.time() <= 600,
        "the tenant has too many series": len(series) > MAX_SERIES,
    }
    return next((rule for rule, is_broken in rules.items() if is_broken), None)


def failure(code, reason):
    """Every failure of a push has this status, and its reason comes after all the labels."""
    return 422, f"pushing IngestInput-pprof failed {code}: profile with labels {{{'a=b, ' * 200}}} failed: {reason}\n"


class Ingest(http.server.BaseHTTPRequestHandler):
    def answer(self):
        if not self.path.startswith("/ingest?") or not {"name", "from", "until", "format"} <= set(self.query):
            return 400, "bad request"
        self.profile = Profile(self.body)
        rule = broken_rule(self, self.server.series)
        return failure("invalid_argument", rule) if rule else self.server.answer(self)

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        self.status, text = self.answer()
        self.server.requests.append(self)
        self.send_response(self.status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    """`answer` gives the status and the text for a request that keeps the rules."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Ingest)
        self.answer, self.requests, self.series = answer, [], set()

    def handle_error(self, *_):
        pass
