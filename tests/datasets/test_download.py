"""Downloads, through the real clients, from servers on loopback."""

import io
import json
import os
import random
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import skinfold
from skinfold import InputError
from skinfold.commands.data import known_datasets
from skinfold.datasets.public import catalogue, download

TRUTH, IMAGES = catalogue.find_dataset("isic2017").files
TABLE = b"image_id,melanoma,seborrheic_keratosis\nISIC_0000001,1,0\nISIC_0000002,0,0\n"
PHOTOS = {f"Data/ISIC_000000{n}.jpg": random.Random(n).randbytes(200_000) for n in (1, 2)}


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


class Handler(BaseHTTPRequestHandler):
    """Serves `files` by the end of their path. Those in `cut` break off once, halfway."""

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = next((name for name in server.files if path.endswith(name)), None)
        if name is None:
            return self.send_error(404)
        content = server.files[name]
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.has_ranges else 0
        self.send_response(206 if start else 200)
        kind = "application/octet-stream" if isinstance(content, bytes) else "application/json"
        for header in [("Content-Type", kind), ("Content-Length", len(body) - start), ("ETag", f'"{hash(body)}"')]:
            self.send_header(*header)
        self.send_header("X-Repo-Commit", "0" * 40)  # as the hub does
        self.end_headers()
        if self.command != "HEAD":
            server.asked.append((name, start))
            self.wfile.write(body[start : len(body) // 2 if name in server.cut else None])
            server.cut.discard(name)
        return None

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(files, monkeypatch, port=0):
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError:
        pytest.skip(f"the client's test port, {port}, is in use")
    server.files, server.asked, server.cut, server.has_ranges = files, [], set(), True
    server.url = f"http://127.0.0.1:{server.server_port}"
    for name in ("http_proxy", "https_proxy"):  # so that no client can reach anything but this server
        monkeypatch.setenv(name, server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


@pytest.fixture
def server(monkeypatch):
    with serving({TRUTH: TABLE, IMAGES: zipped(PHOTOS)}, monkeypatch) as server:
        known = catalogue.catalogue()
        monkeypatch.setattr(catalogue, "catalogue", lambda: {"isic2017": replace(known["isic2017"], base=server.url)})
        yield server


def files_in(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("[!.]*.*") if p.is_file()}


@pytest.mark.parametrize("change", ["", "no ranges", "new version"])
def test_a_broken_download_resumes(server, tmp_path, change):
    server.cut = {IMAGES}
    with pytest.raises(InputError, match=f"Repeat the command.*{IMAGES} from {server.url}.*into {tmp_path}"):
        skinfold.download("isic2017", tmp_path, quiet=True)
    server.has_ranges = change != "no ranges"
    photos = {name: content[::-1] for name, content in PHOTOS.items()} if change == "new version" else PHOTOS
    server.files[IMAGES] = zipped(photos) if change == "new version" else server.files[IMAGES]
    for _ in range(2):
        skinfold.download("isic2017", tmp_path, quiet=True)
    assert files_in(tmp_path) == {TRUTH: TABLE} | photos and not list(tmp_path.glob("*.part"))
    assert [name for name, _ in server.asked] == [TRUTH, IMAGES, IMAGES] and bool(server.asked[-1][1]) == (not change)


def damaged():
    archive = bytearray(zipped(PHOTOS))
    archive[100_000] ^= 1
    return bytes(archive)


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (damaged, "damaged"),
        (lambda: b"<html>", "damaged"),
        (lambda: zipped(dict([*PHOTOS.items()][:1])), "1 image in its table did not arrive"),
    ],
)
def test_a_bad_archive_is_named_and_fetched_again(server, tmp_path, archive, message):
    server.files[IMAGES] = archive()
    with pytest.raises(InputError, match=message):
        skinfold.download("isic2017", tmp_path, quiet=True)
    server.files[IMAGES] = zipped(PHOTOS)
    assert files_in(skinfold.download("isic2017", tmp_path, quiet=True)) == {TRUTH: TABLE} | PHOTOS


@pytest.mark.parametrize("name", ["../outside.jpg", "..\\outside.jpg", "{tmp_path}/outside.jpg"])
def test_an_archive_that_points_outside_is_not_unpacked(server, tmp_path, name):
    server.files[IMAGES] = zipped(PHOTOS | {name.format(tmp_path=tmp_path): b"x"})
    with pytest.raises(InputError, match="points outside"):
        skinfold.download("isic2017", tmp_path / "out", quiet=True)
    assert not list(tmp_path.rglob("*.jpg"))


def test_other_peoples_folders_and_unknown_names_are_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="holds other files"):
        skinfold.download("msid", tmp_path, quiet=True)
    with pytest.raises(InputError, match='mean "isic2019"'):
        skinfold.download("isic 2019", tmp_path, quiet=True)
    assert known_datasets().set_index("name").loc["msid", "licence"] == "CC BY 4.0"


def test_from_kaggle(tmp_path, monkeypatch):
    monkeypatch.setenv("KAGGLE_API_ENVIRONMENT", "TEST")
    monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KAGGLE_CONFIG_DIR", str(tmp_path))
    with serving({"GetDataset": {"currentVersionNumber": 1}}, monkeypatch, 7777) as server:
        with pytest.raises(InputError, match=r"kaggle\.com/datasets/dipuiucse"):
            skinfold.download("msid", tmp_path / "out", quiet=True)
        server.files["DownloadDataset"] = zipped(PHOTOS)
        assert files_in(skinfold.download("msid", tmp_path / "out", quiet=True)) == PHOTOS


def test_from_the_isic_archive_whose_client_hides_failures(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "ISIC_CLI", [*download.ISIC_CLI, "--dev"])
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    images = [
        {"isic_id": name[5:-4], "attribution": "a clinic", "copyright_license": "CC-0"}
        | {"files": {"full": {"url": f"http://127.0.0.1:8000/{name}", "size": len(content)}}}
        | {"metadata": {"acquisition": {}, "clinical": {"diagnosis": "nevus"}}}
        for name, content in PHOTOS.items()
    ]
    answers = {"collections/249/": {"id": 249}, "search/size/": {"size": 1}, "CC-0/": b"free"}
    answers |= {"images/search/": {"count": 2, "next": None, "results": images}} | dict([*PHOTOS.items()][:1])
    with serving(answers, monkeypatch, 8000) as server:
        with pytest.raises(InputError, match="did not arrive, such as ISIC_0000002"):
            skinfold.download("bcn20000", tmp_path / "out", quiet=True)
        server.files |= PHOTOS
        found = files_in(skinfold.download("bcn20000", tmp_path / "out", quiet=True))
    assert all(found[name[5:]] == content for name, content in PHOTOS.items())
    assert [name for name, _ in server.asked if name in PHOTOS] == list(PHOTOS)


def test_the_isic_clients_reason_for_stopping_reaches_the_user(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "ISIC_CLI", [sys.executable, "-c", "print('Insufficient disk space'); exit(1)"])
    with pytest.raises(InputError, match="Insufficient disk space"):
        skinfold.download("bcn20000", tmp_path, quiet=True)


def test_weights_download_when_the_hubs_timeout_is_set_to_mean_never(monkeypatch, tmp_path):
    with serving({"w.bin": b"weights"}, monkeypatch) as server:
        settings = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_ETAG_TIMEOUT": "2000000000"}
        code = "from skinfold.members.published import downloaded as d; print(d('a/b', 'w.bin').read_text())"
        environment = os.environ | settings | {"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(tmp_path)}
        assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "weights\n"
