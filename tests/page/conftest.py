import shutil

import pytest
from harness import QUIET_CHROMIUM


@pytest.fixture(scope="module")
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_CHROMIUM)


@pytest.fixture
def tabs(chromium):
    """Opens tabs. An error in a script, a breach of the security policy or an outside request fails the test."""
    opened, faults = [], []

    def open_tab(**options):
        page = chromium.new_page(**{"locale": "en-GB", "timezone_id": "UTC"} | options)
        page.set_default_timeout(20_000)
        page.on("pageerror", faults.append)
        page.on(
            "console",
            lambda message: (
                "Content Security Policy" in message.text and faults.append(message.text)
            ),
        )
        page.on(
            "request",
            lambda request: (
                request.url.startswith("http://127.0.0.1:") or faults.append(request.url)
            ),
        )
        opened.append(page)
        return page

    yield open_tab
    for page in opened:
        page.close()
    assert faults == []


@pytest.fixture
def page(tabs):
    return tabs()


@pytest.fixture
def phone(tabs):
    return tabs(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
