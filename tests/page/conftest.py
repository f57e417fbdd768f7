import shutil

import pytest
from harness import QUIET_CHROMIUM

USUAL_OPTIONS = {"locale": "en-GB", "timezone_id": "UTC"}


@pytest.fixture(scope="package")
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_api.sync_playwright() as playwright:
        flags = [*QUIET_CHROMIUM, "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="package")
def window(chromium):
    """A new window costs as much as a whole test, so the tests open their tabs in this one.

    They share no state: the page keeps its own in the tab, and each daemon has another port.
    """
    context = chromium.new_context(**USUAL_OPTIONS)
    context.new_page()  # The window would close with its last tab.
    return context


@pytest.fixture
def tabs(chromium, window):
    """Opens tabs. A script error, a security policy breach or an outside request fails the test."""
    opened = []
    faults = []

    def on_console(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def on_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            faults.append(request.url)

    def open_tab(**options):
        page = chromium.new_page(**USUAL_OPTIONS | options) if options else window.new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", faults.append)
        page.on("console", on_console)
        page.on("request", on_request)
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
