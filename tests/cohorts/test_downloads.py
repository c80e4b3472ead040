"""Every request here goes to a server on the loopback interface that the test starts."""

import io
import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from typer.testing import CliRunner

import pathattn_lib as pa
from pathattn_lib.cli import app
from pathattn_lib.cohorts import downloads, fetch
from pathattn_lib.cohorts.report_files import read_reports
from tests.cohorts import own_files as own
from tests.stored.faults import room_for

MANIFEST = """id\tfilename\tmd5\tsize\tstate
u1\tTCGA-2A-A8VL-01Z-00-DX1.AB.svs\tm1\t1500000000\treleased
u2\tTCGA-2A-A8VL-01Z-00-DX2.CD.svs\tm2\t500000000\treleased
u3\tTCGA-EJ-5499-01Z-00-DX1.ef.svs\tm3\t700000000\treleased
"""


class Host(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        path, query = unquote(url.path), parse_qs(url.query)
        server.seen.append((path, query, self.headers))
        key = f"{path}@{query['ref'][0]}" if "ref" in query else path
        if key not in server.files:
            return self.send_error(404)
        body = server.files[key]
        ranged = "Range" in self.headers and server.ranges
        start = int(self.headers["Range"][6:-1]) if ranged else 0
        self.send_response(206 if ranged else 200)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start : server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def host(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Host)
    server.files, server.seen, server.ranges, server.cut_at = {}, [], True, None

    def publish(repository, commit, path, content):
        (tmp_path / "published").write_bytes(content)
        entry = {"size": len(content), "sha": fetch.blob_id(tmp_path / "published")}
        server.files[f"/api/repos/{repository}/contents/{path}@{commit}"] = json.dumps(
            entry
        ).encode()
        server.files[f"/raw/{repository}/{commit}/{path}"] = content
        return fetch.Remote(repository, commit, path, entry["size"], entry["sha"])

    server.publish = publish
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(fetch, "GITHUB_API", f"{address}/api")
    monkeypatch.setattr(fetch, "GITHUB_RAW", f"{address}/raw")
    monkeypatch.setattr(downloads, "GDC_API", f"{address}/gdc")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def download(*words, **options):
    return CliRunner().invoke(app, ["download", *map(str, words)], **options)


def left_in(folder):
    return [path for path in folder.iterdir() if path.name != fetch.LOCK]


def test_the_hash_is_gits(tmp_path):
    (tmp_path / "a").write_bytes(b"hello\n")
    assert fetch.blob_id(tmp_path / "a") == "ce013625030ba8dba906f756967f9e9ca394464a"


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_connection_resumes(host, tmp_path, ranges):
    content, target = bytes(range(256)) * 400, tmp_path / "to" / "a"
    files = {target: host.publish("o/r", "c", "a b", content)}
    host.ranges, host.cut_at = ranges, 4 * 2**14
    with pytest.raises(pa.PathattnError, match="goes on from where it stopped"):
        fetch.fetch(files)
    assert not target.exists()
    host.cut_at = None
    fetch.fetch(files)
    fetch.fetch(files)
    assert [headers["Range"] for *_, headers in host.seen] == ["bytes=0-", "bytes=65536-"]
    assert [path.read_bytes() for path in left_in(target.parent)] == [content]


@pytest.mark.parametrize("served", [b"wrong", b"far too long" * 9999], ids=["changed", "long"])
def test_a_wrong_file_is_discarded(host, tmp_path, served):
    remote = host.publish("o/r", "c", "a", b"right")
    host.files["/raw/o/r/c/a"] = served
    with pytest.raises(pa.PathattnError, match="expected hash"):
        fetch.fetch({tmp_path / "to" / "a": remote})
    assert left_in(tmp_path / "to") == []


def test_two_downloads_at_once_fetch_a_file_once(host, tmp_path):
    content = bytes(range(256)) * 8000
    files = {tmp_path / "to" / "a": host.publish("o/r", "c", "a", content)}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fetch.fetch, [files, files]))
    assert len(host.seen) == 1
    assert [path.read_bytes() for path in left_in(tmp_path / "to")] == [content]


def test_a_full_disk_is_named_and_the_download_resumes(host, tmp_path):
    content, target = bytes(range(256)) * 400, tmp_path / "to" / "a"
    files = {target: host.publish("o/r", "c", "a", content)}
    with room_for(50_000), pytest.raises(OSError, match="Make room for .*to, and try again"):
        fetch.fetch(files)
    assert not target.exists()
    fetch.fetch(files)
    assert (host.seen[-1][2]["Range"], target.read_bytes()) == ("bytes=50000-", content)


def test_a_users_file_is_never_replaced(host, tmp_path):
    mine = own.text(tmp_path / "a", "mine")
    with pytest.raises(pa.PathattnError, match="differs from the published file"):
        fetch.fetch({mine: host.publish("o/r", "c", "a", b"theirs")})
    assert mine.read_bytes() == b"mine"


def test_size_and_licence_come_before_any_request(host, tmp_path):
    result = download("tiles", "--to", tmp_path / "tiles", input="n\n")
    assert "200 prostate tiles" in result.output and "22.7 MB.\nLicence: CC0" in result.output
    assert (result.exit_code, host.seen, (tmp_path / "tiles").exists()) == (1, [], False)


def test_the_real_tiles_pass_their_hashes_and_become_a_cohort(host, tmp_path, real_data):
    for path in (real_data / "tiles").glob("*/*.jpg"):
        place = f"Data/{path.parent.name.capitalize()}/{path.name}"
        host.publish(*downloads.TILES, place, path.read_bytes())
    result = download("tiles", "--to", tmp_path / "tiles", "--size", "smoke", "--yes")
    assert result.exit_code == 0, result.output
    assert len(list((tmp_path / "tiles").glob("gleason[345]/*.jpg"))) == 150
    assert "real graded tiles" in pa.open_cohort(result.stdout.splitlines()[-1]).note


def test_masks_are_unpacked_into_their_own_folder_only(host, tmp_path):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for name in ("m/TCGA-A.1-labels.png", "../TCGA-B.png", "__MACOSX/._TCGA-A.png", "m/x.py"):
            members.writestr(name, name)
    host.publish(*downloads.MASKS, archive.getvalue())
    result = download("masks", "--to", tmp_path / "to", "--yes")
    assert "Licence: none stated" in result.output
    assert sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.png")) == [
        "to/TCGA-A.1-labels.png",
        "to/TCGA-B.png",
    ]
    assert host.seen[0][2]["Accept"] == "application/vnd.github.object+json"


def test_only_prostate_reports_are_kept_with_their_split(host, tmp_path):
    for split, source in downloads.WSI_BENCH.items():
        turns = [{"value": "<image>\nQ"}, {"value": "A"}]
        items = [
            {"image": f"TCGA-{o}/{split}.pt", "conversations": turns} for o in ("PRAD", "LUSC")
        ]
        host.publish(*source, json.dumps(items).encode())
    for _ in range(2):
        paths = download("reports", "--to", tmp_path, "--yes").stdout.splitlines()
        found = [(each["slide_id"], each["split"]) for path in paths for each in read_reports(path)]
        assert found == [("train", "train"), ("test", "test")]


def test_one_query_gives_the_manifest_of_some_barcodes(host, tmp_path):
    host.files["/gdc/files"] = MANIFEST.encode()
    wanted = own.text(tmp_path / "pat.json", '[{"name": "TCGA-2A-A8VL.jpg"}, "TCGA-ZZ-0000"]')
    result = download("manifest", wanted, "--to", tmp_path)
    assert "2 TCGA-PRAD diagnostic slides. Size: 2.0 GB" in result.output
    assert "no diagnostic slide in TCGA-PRAD: TCGA-ZZ-0000" in result.output
    [manifest] = tmp_path.glob("manifest_*.txt")
    assert manifest.read_bytes().decode().splitlines() == MANIFEST.splitlines()[:3]
    [(_, query, _)] = host.seen
    assert query["return_type"] == ["manifest"]
    assert [test["content"] for test in json.loads(query["filters"][0])["content"]] == [
        {"field": "cases.project.project_id", "value": ["TCGA-PRAD"]},
        {"field": "experimental_strategy", "value": ["Diagnostic Slide"]},
    ]
    one = download("manifest", "tcga-2a-a8vl-01z-00-dx2", "--to", tmp_path)
    assert "Size: 0.5 GB" in one.output


@pytest.mark.parametrize(
    ("answer", "message"),
    [(None, "404"), ("<html>Maintenance", "whole manifest"), (MANIFEST[:70], "whole manifest")],
)
def test_a_failing_service_gives_a_message(host, tmp_path, answer, message):
    if answer:
        host.files["/gdc/files"] = answer.encode()
    result = download("manifest", "--to", tmp_path / "to")
    assert (result.exit_code, message in result.output) == (1, True)
    assert not (tmp_path / "to").exists()
