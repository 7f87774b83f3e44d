"""The server, as a real process on loopback, and its page."""

import io
import queue
import select
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
import requests
import uvicorn
from making import save
from PIL import Image
from playwright.sync_api import expect
from serving import served

import skinfold
from skinfold import InputError
from skinfold.datasets.labels.diagnoses import spelt_out
from skinfold.web import app, guards, server

SCRIPT = "=<img src=x onerror=alert(1)>.png"
TOKEN = "a-long-enough-token"


@pytest.fixture(scope="module")
def running(study):
    with served(study) as both:
        yield both


@pytest.fixture
def url(running):
    return running[0]


@pytest.fixture(scope="module")
def photos(study):
    return skinfold.load_model(study.folder).predict(study.originals["path"][:16])


def content(path):
    with open(path, "rb") as file:
        return file.read()


def test_sixteen_clients_each_get_their_own_answer_in_flat_memory(running, photos):
    url, process = running

    def client(number):
        good, spoilt = content(photos["path"][number]), [b"", b"<html>", content(photos["path"][0])[:900]][number % 3]
        files = [("files", (f"{number}.jpg", good + bytes(2**21))), ("files", (f"bad {number}.jpg", spoilt))]
        assert (
            requests.post(
                url + "predict", b"--x\r\nrubbish", headers={"Content-Type": "multipart/form-data; boundary=x"}
            ).status_code
            == 422
        )
        ours, bad = requests.post(url + "predict", files=files).json()["results"]
        assert (ours["path"], ours["probabilities"]["even spot"]) == (f"{number}.jpg", photos["p_even spot"][number])
        assert (bad["path"], bad["status"], bad["probabilities"]) == (f"bad {number}.jpg", "unreadable", {})
        return process.memory_info().rss

    with ThreadPoolExecutor(16) as clients:
        memory = [max(clients.map(client, range(16))) for _ in range(8)]
    assert memory[-1] - memory[2] < 5 * 16 * 2**21 / 2  # half of what keeping the uploads would take


def test_other_sites_and_wrong_requests_are_refused_with_the_cause(url, photos):
    files = {"files": ("a.jpg", content(photos["path"][0]))}
    for host in ("localhost", "LOCALHOST:80", "[::1]:8000", "[::1]"):
        assert requests.get(url + "model", headers={"Host": host}).ok
    for path in ("", "model", "openapi.json"):
        for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:80", ""):
            assert requests.get(url + path, headers={"Host": host}).status_code == 400
    endless = (b"--x\r\nContent-Disposition: form-data; name=files; filename=a\r\n\r\n", *[bytes(2**20)] * 65)
    for options, code, cause in [
        ({"files": files, "headers": {"Origin": "http://example.test"}}, 403, "other sites"),
        ({"files": files, "headers": {"Origin": "null"}}, 403, "other sites"),
        ({"files": {"file": files["files"]}}, 422, 'field "files"'),
        ({"json": {}}, 415, "multipart"),
        ({"files": [("files", ("a", b""))] * 65}, 400, "Too many files"),
        ({"files": {"files": ("a", bytes(guards.MAX_UPLOAD_BYTES))}}, 413, "64 MiB"),
        ({"data": iter(endless), "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, 413, "64 MiB"),
    ]:
        response = requests.post(url + "predict", **options)
        assert response.status_code == code and cause in response.json()["detail"]
    assert set(requests.get(url + "openapi.json").json()["paths"]) == {"/model", "/predict"}
    assert {requests.get(url + path).status_code for path in ("docs", "redoc")} == {404}


def test_a_large_upload_never_reaches_the_disk(study, monkeypatch):
    def run_one_request(self, sockets):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(run, self, sockets)
            url = f"http://127.0.0.1:{sockets[0].getsockname()[1]}/predict"
            statuses.append(requests.post(url, files={"files": ("a", bytes(2**23))}).status_code)
            self.should_exit = True

    run, statuses = uvicorn.Server.run, []
    monkeypatch.setattr(uvicorn.Server, "run", run_one_request)
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", None)
    skinfold.serve(study.folder, port=0)
    assert statuses == [200]


def test_another_address_gets_a_token_and_a_busy_port_is_named(study, monkeypatch, capsys):
    tokens = []
    monkeypatch.setattr(server, "is_loopback", lambda address: False)
    monkeypatch.setattr(server, "create_app", lambda model, token: tokens.append(token))
    monkeypatch.setattr(uvicorn.Server, "run", lambda *arguments: None)
    skinfold.serve(study.folder, port=0)
    assert len(tokens[0]) >= 32 and f"#token={tokens[0]}" in capsys.readouterr().out
    with pytest.raises(InputError, match="16 or more"):
        skinfold.serve(study.folder, token="")
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(InputError, match="another --port"):
        skinfold.serve(study.folder, port=busy.getsockname()[1])


def test_the_token_guards_the_api_and_the_link_carries_it(study, photos, page):
    with served(study, f"--token={TOKEN}") as (link, _):
        url = link.partition("#")[0]
        for header, code in [("", 401), ("Bearer wröng", 401), (f"Bearer {TOKEN}", 200)]:
            options = {"headers": {"Authorization": header}, "files": {"files": ("a", b"")}}
            assert requests.post(url + "predict", **options).status_code == code
        page.goto(url)
        expect(page.locator("#cautions")).to_contain_text("needs its token")
        page.goto(link)  # only the part after the # changes
        expect(page.locator("h1")).to_have_text("ragged spot against even spot")
        page.set_input_files("#files", photos["path"][0])
        expect(page.locator("#download")).to_be_visible()
        assert page.url == url


def test_the_page_works_by_keyboard_on_a_phone(url, photos, page, tmp_path):
    answered = photos[photos["status"].ne("unlike")].iloc[0]
    (tmp_path / SCRIPT).write_text("<html>")
    files = [answered["path"], save(Image.new("RGB", (99, 99), "blue"), tmp_path / "blank.png"), tmp_path / SCRIPT]
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(url)
    expect(page.locator("#card")).to_contain_text("has not itself been tested")
    with page.expect_file_chooser(timeout=5000) as chooser:
        page.keyboard.press("Tab")
        page.keyboard.press("Tab")
        expect(page.locator("#choose")).to_be_focused()
        page.keyboard.press("Enter")
    chooser.value.set_files(files)
    expect(page.locator("#status")).to_have_text("3 of 3 done.")

    photo, blank, bad = page.locator("article").all()
    assert f"{answered['p_even spot']:.0%}" in photo.inner_text()
    assert "Unlike the training images" in blank.inner_text() and "%" not in blank.inner_text()
    assert SCRIPT in bad.inner_text() and "Not an image" in bad.inner_text()
    assert page.inner_text("body").count("not a medical device") == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    photo.get_by_role("button").press("Enter")
    expect(photo.get_by_role("button")).to_have_text("Hide the heat map")
    assert photo.locator("img").get_attribute("src").startswith("data:image/jpeg")
    with page.expect_download() as download:
        page.locator("#download").press("Enter")
    table = pd.read_csv(io.BytesIO(content(download.value.path())))
    assert table["path"].tolist()[1:] == ["blank.png", f"'{SCRIPT}"]
    assert np.isclose(table["p_even spot"][0], answered["p_even spot"])


def test_a_dropped_file_is_classified(url, photos, page):
    page.goto(url)
    make = (
        "bytes => { const t = new DataTransfer(); t.items.add(new File([new Uint8Array(bytes)], 'a.jpg')); return t }"
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(make, list(content(photos["path"][0])))})
    expect(page.locator("article")).to_have_attribute("data-status", photos["status"][0])
    page.click("#clear")
    assert page.locator("article").count() == 0


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return pd.read_csv(io.BytesIO(content(download.value.path())))["path"].tolist()


def test_failed_photographs_can_be_tried_again_and_clearing_can_be_undone(url, photos, page):
    page.goto(url)
    page.set_input_files("#files", photos["path"][0])
    expect(page.locator("#status")).to_contain_text("1 of 1 done")
    page.route("**/predict*", lambda route: route.abort())
    page.set_input_files("#files", list(photos["path"][1:3]))
    expect(page.locator("#status")).to_contain_text("2 failed")
    assert len(downloaded(page)) == 1 and "Could not be read" not in page.inner_text("#results")
    page.unroute("**/predict*")
    page.click("#retry")
    expect(page.locator("#status")).to_have_text("3 of 3 done.")
    page.click("#clear")
    page.click("#undo")
    assert downloaded(page) == page.locator("article .name").all_inner_texts()


def test_answers_of_another_model_never_join_the_download(url, photos, page):
    page.goto(url)
    page.set_input_files("#files", photos["path"][0])
    expect(page.locator("#download")).to_be_visible()
    page.route("**/predict*", lambda route: route.fulfill(json=route.fetch().json() | {"model": "another"}))
    page.set_input_files("#files", photos["path"][1])
    expect(page.locator("article").first).to_contain_text("now has another model")
    assert len(downloaded(page)) == 1


def test_referral_comes_first_and_the_predicted_class_is_never_ruled_out(url, photos, page):
    result = {"status": "uncertain", "reason": "", "predicted": "NV", "possible": ["DF", "MEL"], "refer_for": ["MEL"]}
    result |= {"probabilities": {"NV": 0.63, "DF": 0.2, "MEL": 0.17}, "risk": 0.17, "refer": True}
    names = {"names": {name: spelt_out(name) for name in result["probabilities"]}}
    page.route("**/model", lambda route: route.fulfill(json=route.fetch().json() | names))
    page.route("**/predict*", lambda route: route.fulfill(json=route.fetch().json() | {"results": [result]}))
    page.goto(url)
    page.set_input_files("#files", photos["path"][0])
    expect(page.locator("article")).to_have_attribute("data-refer", "true")
    shown = page.inner_text("article")
    assert shown.startswith("Refer: the risk of melanoma is 17%")
    assert "would be nevus (NV), but it cannot rule out dermatofibroma (DF) or melanoma (MEL)" in shown


def test_pasted_pictures_get_names_of_their_own(url, photos, page):
    page.goto(url)
    paste = """bytes => { const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([new Uint8Array(bytes)], 'image.png'));
        document.dispatchEvent(new ClipboardEvent('paste', { clipboardData })) }"""
    for path in photos["path"][:2]:
        page.evaluate(paste, list(content(path)))
    expect(page.locator("#status")).to_have_text("2 of 2 done.")
    assert downloaded(page) == ["pasted-2.png", "pasted-1.png"]


def test_a_tiff_gets_a_preview_and_a_folder_is_not_blamed_on_the_server(url, photos, page, tmp_path):
    page.goto(url)
    expect(page.locator("#expects")).to_contain_text("pictures like those that it was trained on")
    page.set_input_files("#files", save(Image.open(photos["path"][0]), tmp_path / "scan.tiff"))
    expect(page.locator("#download")).to_be_visible()
    assert page.locator("article img").evaluate("it => it.decode().then(() => it.naturalWidth)") > 0
    gone = save(Image.open(photos["path"][0]), tmp_path / "gone.png")
    page.route("**/predict*", lambda route: route.abort())
    page.set_input_files("#files", gone)
    expect(page.locator("#retry")).to_be_visible()
    gone.unlink()
    gone.mkdir()
    page.click("#retry")
    expect(page.locator("article").first).to_contain_text("This is a folder")


def started(url, body, length, query=""):
    """A connection on which a request has been sent, wholly or in part."""
    client = socket.create_connection(("127.0.0.1", urlsplit(url).port))
    head = f"POST /predict{query} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
    client.sendall(f"{head}Content-Type: multipart/form-data; boundary=x\r\n\r\n".encode() + body)
    return client


PART = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a.jpg"\r\n\r\n'


def test_stalled_uploads_hold_up_nobody(url, photos):
    stalled = [started(url, PART + bytes(2**16), 2**20) for _ in range(20)]
    assert requests.post(url + "predict", files={"files": content(photos["path"][0])}, timeout=15).ok
    assert not select.select(stalled, [], [], 0)[0]  # they are all still waiting
    for each in stalled:
        each.close()


def test_ctrl_c_waits_for_neither_heat_maps_nor_a_stalled_upload(study, photos):
    body = (PART + content(photos.query("status != 'unlike'")["path"].iloc[0]) + b"\r\n") * 64 + b"--x--\r\n"
    with ExitStack() as clients:
        with served(study) as (url, _):
            url = url.rstrip("/")
            working = clients.enter_context(started(url, body, len(body), "?heat_maps=true"))
            stalled = clients.enter_context(started(url, body[:100], len(body)))
            assert requests.get(f"{url}/model").ok
        for client in (working, stalled):
            with suppress(ConnectionResetError):
                assert client.recv(100) == b""


def test_work_stops_when_its_client_leaves(study, photos, monkeypatch):
    model, passes, is_working, has_left = skinfold.load_model(study.folder), [], threading.Event(), threading.Event()
    features, stop = model.features, app.unless_abandoned

    def counted(*given):
        passes.append(1)
        if len(passes) == 10:
            is_working.set()
        if len(passes) >= 10:
            assert has_left.wait(60)
        return features(*given)

    def watched(abandoned, work):
        threading.Thread(target=lambda: abandoned.wait(60) and has_left.set()).start()
        return results.put(stop(abandoned, work))

    results = queue.SimpleQueue()
    monkeypatch.setattr(model, "features", counted)
    monkeypatch.setattr(app, "unless_abandoned", watched)
    body = (PART + content(photos.query("status != 'unlike'")["path"].iloc[0]) + b"\r\n") * 40 + b"--x--\r\n"
    running = uvicorn.Server(uvicorn.Config(app.create_app(model), log_level="error", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(running.run, [listener])
        try:
            with started(f"http://127.0.0.1:{listener.getsockname()[1]}", body, len(body), "?heat_maps=true"):
                assert is_working.wait(60)
            assert results.get(timeout=60) is None and len(passes) < 40 * 26 / 2
        finally:
            running.should_exit = True


@pytest.mark.skipif(not (shutil.which("nginx") and shutil.which("openssl")), reason="needs nginx and openssl on PATH")
def test_the_page_works_behind_an_https_proxy_that_rewrites_the_host(url, photos, browser, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    key = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run(key.split(), cwd=tmp_path, check=True, capture_output=True)
    folders = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = f"listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;"
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log off; {folders} server {{ {site} location / {{ proxy_pass {url}; }} }} }}"
    )
    proxy = subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    try:
        while proxy.poll() is None and not (tmp_path / "nginx.pid").exists():
            time.sleep(0.05)
        with browser.new_context(ignore_https_errors=True) as context:
            (page := context.new_page()).goto(f"https://127.0.0.1:{port}/")
            page.set_input_files("#files", photos["path"][0])
            expect(page.locator("article")).to_have_attribute("data-status", photos["status"][0])
    finally:
        proxy.terminate()
        proxy.wait()
