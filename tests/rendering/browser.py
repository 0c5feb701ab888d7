"""Opening a page in a real browser."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def opened(path, **options):
    """The page at `path` in Chromium. It must log no error and ask for no other file."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    sync_api = pytest.importorskip("playwright.sync_api")
    faults, requests = [], []
    with (
        sync_api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        page = browser.new_page(**options)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
    assert faults == []
    assert requests == [path.as_uri()]
