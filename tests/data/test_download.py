"""The real download clients against a local HTTP server."""

import hashlib
import io
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openml
import pandas as pd
import pytest
import requests
from helpers.projects import REPOSITORY_ROOT

from netsize.config.loading import parse_study, read_yaml
from netsize.data import download
from netsize.data.config import DatasetConfig
from netsize.data.download import fetch_table
from netsize.data.reading import read_table
from netsize.data.table import build_table, compute_content_sha256, load_frame
from netsize.exceptions import UserError
from netsize.workflow.stages import data as data_stages

ROWS = "".join(f"{row / 8},{row % 7},{300 * (row % 5)}\n" for row in range(60))
CSV = f"a,b,y\n{ROWS}".encode()
ARFF = f"@relation t\n@attribute a numeric\n@attribute b numeric\n@attribute y numeric\n@data\n{ROWS}".encode()
SHA256 = hashlib.sha256(CSV).hexdigest()
DESCRIPTION = """<oml:data_set_description xmlns:oml="http://openml.org/openml">
<oml:id>7</oml:id><oml:name>t</oml:name><oml:version>1</oml:version><oml:description>t</oml:description>
<oml:format>ARFF</oml:format><oml:licence>Public</oml:licence><oml:url>{base}/t.arff</oml:url>
<oml:file_id>7</oml:file_id><oml:status>active</oml:status><oml:md5_checksum>{md5}</oml:md5_checksum>
</oml:data_set_description>"""
ERROR = """<oml:error xmlns:oml="http://openml.org/openml">
<oml:code>{}</oml:code><oml:message>{}</oml:message></oml:error>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requested_paths.append(self.path)
        failure = (server.failures.get(self.path) or [None]).pop(0)
        if failure == "error" or self.path not in server.files:
            self.send_error(503)
            return
        if isinstance(failure, int):
            self.send_error(failure)
            return
        is_openml_error = isinstance(failure, tuple)
        body = ERROR.format(*failure).encode() if is_openml_error else server.files[self.path]
        self.send_response(412 if is_openml_error else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        damaged_bodies = {"truncated": body[: len(body) // 2], "corrupted": body.replace(b"300", b"301")}
        self.wfile.write(damaged_bodies.get(failure, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.base_url = f"http://127.0.0.1:{server.server_port}"
        description = DESCRIPTION.format(base=server.base_url, md5=hashlib.md5(ARFF).hexdigest()).encode()
        server.files = {"/t.csv": CSV, "/t.arff": ARFF, "/api/v1/xml/data/7": description}
        server.requested_paths = []
        server.failures = {}  # by path, one for each successive request
        monkeypatch.setenv("NETSIZE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(openml.config, "server", f"{server.base_url}/api/v1/xml")
        monkeypatch.setattr(download, "RETRY_DELAY_SECONDS", 0)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def build_dataset(server, *sources, **overrides):
    source_options = {"openml": {"openml": 7}, "url": {"url": f"{server.base_url}/t.csv", "sha256": SHA256}}
    options = {"name": "web", "target": "y"}
    for source in sources:
        options |= source_options[source]
    return DatasetConfig(**options | overrides)


def list_cached_files(tmp_path):
    return list((tmp_path / "cache" / "downloads").glob("*/*"))


@pytest.mark.parametrize(("source", "path"), [("openml", "/t.arff"), ("url", "/t.csv")])
class TestEachSource:
    @pytest.mark.parametrize("failure", ["error", "truncated", "corrupted"])
    def test_fetch_transient_failure_is_retried(self, server, source, path, failure):
        server.failures[path] = [failure]
        assert fetch_table(build_dataset(server, source), None)["y"].sum() == 36_000
        assert server.requested_paths.count(path) == 2

    def test_fetch_timeout_is_retried(self, server, source, path, monkeypatch):
        """The first request goes to a socket that never answers. Only its timeout is shortened."""
        send = requests.adapters.HTTPAdapter.send
        timeouts = []

        def send_first_to_silent_socket(adapter, request, timeout, **options):
            if request.path_url == path and not timeouts:
                timeouts.append(timeout)
                request.url = f"http://127.0.0.1:{silent_socket.getsockname()[1]}{path}"
                timeout = 0.01
            return send(adapter, request, timeout=timeout, **options)

        monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send_first_to_silent_socket)
        with socket.create_server(("127.0.0.1", 0)) as silent_socket:
            assert fetch_table(build_dataset(server, source), None)["y"].sum() == 36_000
        assert timeouts == [30]
        assert server.requested_paths.count(path) == 1

    def test_fetch_failed_downloads_are_not_cached(self, server, source, path, tmp_path):
        server.failures[path] = ["truncated", "corrupted", "corrupted"]
        with pytest.raises(UserError, match="no source gave the table"):
            fetch_table(build_dataset(server, source), None)
        assert not [file for file in list_cached_files(tmp_path) if file.suffix != ".xml"]

    def test_fetch_cached_file_is_reused_unless_damaged(self, server, source, path, tmp_path):
        for _ in range(2):
            fetch_table(build_dataset(server, source), None)
        [copy] = [file for file in list_cached_files(tmp_path) if file.suffix != ".xml"]
        copy.write_bytes(copy.read_bytes()[:300])
        assert len(fetch_table(build_dataset(server, source), None)) == 60
        assert server.requested_paths.count(path) == 2


def test_fetch_openml_unavailable_falls_back_to_url(server):
    del server.files["/api/v1/xml/data/7"]
    assert len(fetch_table(build_dataset(server, "openml", "url"), None)) == 60
    assert server.requested_paths[-1] == "/t.csv"


def test_fetch_openml_content_mismatch_falls_back_to_url(server, tmp_path):
    other = CSV.replace(b"300", b"301")
    server.files["/t.csv"] = other
    (tmp_path / "other.csv").write_bytes(other)
    content = compute_content_sha256(read_table(tmp_path / "other.csv").to_numpy())
    dataset = build_dataset(server, "openml", "url", sha256=hashlib.sha256(other).hexdigest(), content_sha256=content)
    assert 301 in fetch_table(dataset, None)["y"].to_numpy()


def test_fetch_mirror_matches_by_hash_without_requests(server, tmp_path):
    (tmp_path / "t.csv").write_bytes(CSV.replace(b"300", b"301"))
    (tmp_path / "any name.csv").write_bytes(CSV)
    assert fetch_table(build_dataset(server, "openml", "url"), str(tmp_path))["y"].sum() == 36_000
    assert not server.requested_paths


@pytest.mark.slow
def test_workflow_invalid_size_for_download_stops_before_training(server, project):
    remote = {"name": "web", "url": f"{server.base_url}/t.csv", "sha256": SHA256, "target": "y"}
    project.write_study(datasets=[{"name": "bump", "function": "wendland"}, remote], sizes=[50])
    assert "sizes: 50 is more than the 38 rows" in project.run_snakemake("--keep-going", expect_success=False)
    assert project.count_stored_runs() == 0
    project.write_study(datasets=[remote], sizes=[30])
    assert project.run_and_count_trained_nets() == 12
    assert server.requested_paths == ["/t.csv"]


def test_build_table_each_source_of_paper_tables_gives_same_values(server, shared_data):
    openml_file_names = {44972: "openml_44972_red_wine", 44971: "openml_44971_white_wine", 572: "openml_572_bank8FM"}
    for dataset in parse_study(read_yaml(REPOSITORY_ROOT / "studies" / "table3.yaml")).datasets:
        files = [
            path
            for path in (shared_data / "sources").iterdir()
            if hashlib.sha256(path.read_bytes()).hexdigest() == dataset.sha256
        ]
        if dataset.openml in openml_file_names:
            files.append(shared_data / "sources" / f"{openml_file_names[dataset.openml]}.arff")
        assert files
        expected = read_table(shared_data / "paper" / f"{dataset.name}.csv").to_numpy()
        assert all((build_table(read_table(path), dataset).values == expected).all() for path in files)


ANNOTATED_ARFF = (
    "@relation t\n@attribute id numeric\n@attribute a real\n@attribute 'zip code' {007,1.1,1.10}\n"
    "@attribute part integer\n@attribute rest numeric\n@attribute y {0,1,2,3,4}\n@data\n"
    + "".join(f"{n},{n % 7},{['007', '1.1', '1.10', '?'][n % 4]},{n % 3},{n % 5 - n % 3},{n % 5}\n" for n in range(60))
).encode()
ANNOTATIONS = """<oml:row_id_attribute>id</oml:row_id_attribute><oml:ignore_attribute>part</oml:ignore_attribute>
<oml:ignore_attribute>rest</oml:ignore_attribute><oml:ignore_attribute>absent</oml:ignore_attribute>"""


@pytest.fixture
def annotated_server(server):
    description = DESCRIPTION.format(base=server.base_url, md5=hashlib.md5(ANNOTATED_ARFF).hexdigest())
    description = description.replace("<oml:status>active", ANNOTATIONS + "<oml:status>deactivated")
    server.files |= {"/t.arff": ANNOTATED_ARFF, "/api/v1/xml/data/7": description.encode()}
    return server


def fetch_and_build_table(dataset, tmp_path, mirror=None):
    data_stages.fetch_table(dataset.model_dump_json(exclude_unset=True), mirror, tmp_path / "fetched.parquet")
    return build_table(load_frame(dataset, tmp_path / "fetched.parquet"), dataset)


@pytest.mark.parametrize("source", ["server", "cache", "cache without description", "mirror"])
def test_fetch_openml_description_determines_inputs(annotated_server, tmp_path, source):
    dataset = build_dataset(annotated_server, "openml", sha256=hashlib.sha256(ANNOTATED_ARFF).hexdigest())
    mirror = tmp_path / "mirror"
    mirror.mkdir()
    if source == "cache":
        fetch_table(dataset, None)
        annotated_server.files.clear()
    elif source == "cache without description":
        cache_directory = tmp_path / "cache" / "downloads" / "openml-7"
        cache_directory.mkdir(parents=True)
        (cache_directory / f"{dataset.sha256}.arff").write_bytes(annotated_server.files.pop("/t.arff"))
    elif source == "mirror":
        (mirror / "t.arff").write_bytes(annotated_server.files.pop("/t.arff"))
        description = annotated_server.files.pop("/api/v1/xml/data/7")
        with pytest.raises(UserError, match=r"mirror may hold it as openml-7\.xml"):
            fetch_table(dataset, str(mirror))
        (mirror / "openml-7.xml").write_bytes(description)
    table = fetch_and_build_table(dataset, tmp_path, str(mirror))
    assert table.column_names == ["a", "zip code", "y"]
    assert (table.input_columns[1].categories, table.input_columns[1].has_missing) == (["007", "1.1", "1.10"], True)
    assert table.values[:, -1].sum() == 120
    for phrase in ("'id': it was left out", "'part': it was left out", "'rest': it was left out", "as deactivated"):
        assert any(phrase in note for note in table.notes)


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"target": "Rest"}, ["a", "zip code", "y", "rest"]),
        ({"group": "id"}, ["a", "zip code", "y"]),
        ({"time": "id"}, ["id", "a", "zip code", "y"]),
        ({"drop": "part"}, ["a", "zip code", "y"]),
    ],
)
def test_fetch_ignored_column_named_by_study_is_usable(annotated_server, tmp_path, options, columns):
    dataset = DatasetConfig(**{"name": "web", "openml": 7, "target": "y"} | options)
    assert fetch_and_build_table(dataset, tmp_path).column_names == columns


@pytest.mark.parametrize(
    ("source", "path", "failure", "phrase"),
    [
        ("openml", "/api/v1/xml/data/7", (111, "Unknown dataset"), "Unknown dataset (code 111)"),
        ("openml", "/api/v1/xml/data/7", (112, "No access granted"), "private"),
        ("openml", "/api/v1/xml/data/7", (113, "Could not find data file record"), "record (code 113)"),
        ("openml", "/t.arff", 404, "404 Not Found"),
        ("url", "/t.csv", 403, "403 Forbidden"),
    ],
)
def test_fetch_permanent_error_is_not_retried(server, source, path, failure, phrase):
    server.failures[path] = [failure] * 3
    with pytest.raises(UserError) as error:
        fetch_table(build_dataset(server, source), None)
    assert phrase in str(error.value)
    assert "later" not in str(error.value)
    assert server.requested_paths.count(path) == 1


def test_fetch_busy_openml_is_retried(server):
    server.failures["/api/v1/xml/data/7"] = [(107, "Database connection error")] * 3
    with pytest.raises(UserError, match="Try again later"):
        fetch_table(build_dataset(server, "openml"), None)
    assert len(server.requested_paths) == 3


FEATURES = {"id": [], "a": [], "zip code": ["007", "1.1", "1.10"], "flag": ["false", "true"], "y": ["0", "1", "2"]}
PARQUET_TABLE = pd.DataFrame(
    {
        "a": [row / 7 if row else None for row in range(60)],
        "zip code": pd.Categorical(["007", "1.1", "1.10", None] * 15),
        "flag": [row % 5 == 0 for row in range(60)],
        "y": [float(row % 3) for row in range(60)],
    }
)


def serve_parquet(server, table):
    buffer = io.BytesIO()
    table.to_parquet(buffer)
    server.files["/t.pq"] = buffer.getvalue()


@pytest.fixture
def parquet_server(server):
    """Serves one table in both formats. As on OpenML, the Parquet file lacks the row identifier and has booleans."""
    types = {name: f"{{{','.join(labels)}}}" if labels else "numeric" for name, labels in FEATURES.items()}
    header = "".join(f"@attribute '{name}' {kind}\n" for name, kind in types.items())
    rows = PARQUET_TABLE.astype({"y": int}).to_csv(header=False, na_rep="?").lower()
    arff = f"@relation t\n{header}@data\n{rows}".encode()
    tags = f"<oml:parquet_url>{server.base_url}/t.pq</oml:parquet_url><oml:row_id_attribute>id</oml:row_id_attribute>"
    description = DESCRIPTION.format(base=server.base_url, md5=hashlib.md5(arff).hexdigest())
    features = "".join(
        f"<oml:feature><oml:index>{index}</oml:index><oml:name>{name}</oml:name>"
        f"<oml:data_type>{'nominal' if labels else 'numeric'}</oml:data_type>"
        + "".join(f"<oml:nominal_value>{label}</oml:nominal_value>" for label in labels)
        + f"<oml:is_row_identifier>{str(name == 'id').lower()}</oml:is_row_identifier>"
        f"<oml:number_of_missing_values>{dict(PARQUET_TABLE.isna().sum()).get(name, 0)}</oml:number_of_missing_values>"
        "</oml:feature>"
        for index, (name, labels) in enumerate(FEATURES.items())
    )
    quality = "<oml:quality><oml:name>NumberOfInstances</oml:name><oml:value>60.0</oml:value></oml:quality>"
    namespace = 'xmlns:oml="http://openml.org/openml"'
    server.files |= {
        "/t.arff": arff,
        "/api/v1/xml/data/7": description.replace("<oml:status>", f"{tags}<oml:status>").encode(),
        "/api/v1/xml/data/features/7": f"<oml:data_features {namespace}>{features}</oml:data_features>".encode(),
        "/api/v1/xml/data/qualities/7": f"<oml:data_qualities {namespace}>{quality}</oml:data_qualities>".encode(),
    }
    serve_parquet(server, PARQUET_TABLE)
    server.failures["/t.arff"] = [404]
    return server


def test_fetch_missing_arff_gives_same_table_from_parquet(parquet_server, tmp_path):
    parquet_server.failures["/t.pq"] = ["truncated"]
    from_parquet, from_arff = (
        fetch_and_build_table(build_dataset(parquet_server, "openml"), tmp_path) for _ in range(2)
    )
    assert compute_content_sha256(from_parquet.values) == compute_content_sha256(from_arff.values)
    assert from_parquet.input_columns == from_arff.input_columns
    assert from_parquet.task == from_arff.task
    assert from_arff.task.classes == ("0", "1", "2")
    assert "Parquet" in str(from_parquet.notes)
    assert "Parquet" not in str(from_arff.notes)
    assert parquet_server.requested_paths.count("/t.pq") == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (PARQUET_TABLE[:-1], "59 rows, and OpenML lists 60"),
        (PARQUET_TABLE.drop(columns="a"), "lacks the column 'a'"),
        (PARQUET_TABLE.fillna({"a": 0}), "'a' has 0 missing values, and OpenML lists 1"),
        (PARQUET_TABLE.assign(y=PARQUET_TABLE["y"] + 1), "'y' has the label '3'"),
    ],
)
def test_fetch_parquet_contradicting_metadata_raises(parquet_server, tmp_path, table, message):
    serve_parquet(parquet_server, table)
    with pytest.raises(UserError, match=f"ARFF: .*404.* Parquet: .*{message}"):
        fetch_table(build_dataset(parquet_server, "openml"), None)
    assert {file.suffix for file in list_cached_files(tmp_path)} == {".xml"}


def test_fetch_pinned_arff_accepts_parquet_only_with_content_hash(parquet_server):
    sha256 = hashlib.sha256(parquet_server.files["/t.arff"]).hexdigest()
    parquet_server.failures["/t.arff"] = [404] * 4
    with pytest.raises(UserError, match="Add `content_sha256`"):
        fetch_table(build_dataset(parquet_server, "openml", sha256=sha256), None)
    with pytest.raises(UserError, match="values hash to"):
        fetch_table(build_dataset(parquet_server, "openml", sha256=sha256, content_sha256="0" * 64), None)
    unpinned = build_dataset(parquet_server, "openml")
    expected = compute_content_sha256(build_table(fetch_table(unpinned, None), unpinned).values)
    assert len(fetch_table(build_dataset(parquet_server, "openml", sha256=sha256, content_sha256=expected), None)) == 60
    assert parquet_server.requested_paths.count("/t.pq") == 1
