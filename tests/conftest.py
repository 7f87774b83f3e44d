import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from making import TINY, drawn_dataset, with_figures

import skinfold
from skinfold.report.figures import gallery

SHARED = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SKINFOLD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def no_figures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gallery, "draw_all", lambda result: {})
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real datasets in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return drawn_dataset(tmp_path_factory.mktemp("drawn") / "photos")


@pytest.fixture(scope="session")
def study(dataset, tmp_path_factory):
    with with_figures():
        return skinfold.run(dataset, tmp_path_factory.mktemp("study") / "run", **TINY)


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A page that fails its test on any script error or request beyond the file itself, or its server on loopback."""
    context, faults = browser.new_context(), []
    opened = context.new_page()
    opened.on("pageerror", faults.append)
    opened.on("dialog", faults.append)
    local = ("file:", "data:", "blob:", "http://127.0.0.1:")
    opened.on("request", lambda request: request.url.startswith(local) or faults.append(request))
    yield opened
    context.close()
    assert not faults
