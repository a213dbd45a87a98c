"""Records in each format, and a registry of the tests' own for what Apicurio lacks."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro
import pyarrow as pa

from stream_nb.features.reader import Reader
from stream_nb.formats.decoder import Decoder
from stream_nb.formats.registry import Registry
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.settings.registry import RegistrySettings
from tests.events.test_values import rows_of


def record(name="Event", **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def avro(schema, value):
    fastavro.schemaless_writer(stream := io.BytesIO(), schema, value)
    return stream.getvalue()


def arrow(table, **options):
    table = pa.Table.from_pylist(table) if isinstance(table, list) else table
    sink, options = io.BytesIO(), pa.ipc.IpcWriteOptions(**options)
    with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
        stream.write(table)
    return sink.getvalue()


def new_decoder(url=None, **settings):
    return Decoder(EventSettings(**settings), Limits(), Registry.of(RegistrySettings(url=url)))


def meaning(decoder, records, **metadata):
    """For each record: its events' ids, labels, times and cells, or why they were refused."""
    events = decoder.decode(records, **metadata)
    cells = rows_of(Reader(decoder.settings, ModelSettings(), Limits()).read(events.table))
    labels = [[*events.labels.classes, None][code] for code in events.labels.codes]
    found = [[] for _ in records]
    for row, at in enumerate(events.records):
        time = None if events.times is None else events.times[row]
        fault = events.faults.get(row)
        found[at].append(
            str(fault) if fault else (events.id_texts[row], labels[row], time, cells[row])
        )
    for rejection in events.rejections:
        found[rejection.record].append(rejection.message)
    return found


def as_json(events):
    return [json.dumps(event).encode() for event in events]


class SmallRegistry(BaseHTTPRequestHandler):
    """Serves schemas with references. With `server.status`, it fails and quotes the request."""

    def do_GET(self):
        server, parts = self.server, self.path.partition("?")[0].split("/")
        server.logins.append(self.headers["Authorization"])
        number = int(parts[3] if parts[1] == "schemas" else parts[2])
        if server.status:
            status, body = server.status, {"error_code": 0, "message": str(self.headers)}
        elif schema := server.schemas.get(number):
            status, body = 200, schema | {"id": number, "subject": str(number), "version": 1}
        else:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


class SmallServer(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), SmallRegistry)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.schemas, self.logins, self.status = {}, [], None
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def add(self, schema, kind="AVRO", references=()):
        """The prefix of a new schema. `references` have the prefix of each name."""
        listed = [
            {"name": name, "subject": str(int.from_bytes(prefix)), "version": 1}
            for name, prefix in dict(references).items()
        ]
        text = json.dumps(schema) if kind == "AVRO" else schema
        number = len(self.schemas) + 1
        self.schemas[number] = {"schema": text, "schemaType": kind, "references": listed}
        return number.to_bytes(5)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
