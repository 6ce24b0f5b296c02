import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

_LEAN = ["--disable-gpu", "--disable-software-rasterizer", "--renderer-process-limit=1"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "The browser tests need chromium on PATH; scripts/install-test-tools.sh installs it."
    with sync_playwright() as playwright:
        # Only a profile on disk keeps compiled scripts, and without them every page compiles plotly.js.
        profile = tmp_path_factory.mktemp("profile")
        with playwright.chromium.launch_persistent_context(
            profile, executable_path=chromium, args=_LEAN
        ) as context:
            yield context


@pytest.fixture
def open_page(browser):
    """Opens a page, and fails the test on a console error or a request to any other host."""
    page, complaints = browser.new_page(), []

    def open_on(server, path):
        own = (f"{server.url}/", "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        page.goto(server.url + path)
        return page

    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    yield open_on
    page.close()
    assert complaints == []
