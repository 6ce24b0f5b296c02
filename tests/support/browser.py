"""One Chromium for all tests, since a start costs seconds."""

import shutil

import pytest

_LEAN = ["--disable-gpu", "--disable-software-rasterizer", "--renderer-process-limit=1"]


@pytest.fixture(scope="session")
def playwright():
    """A thread can run only one."""
    from playwright.sync_api import expect, sync_playwright  # The tests on Windows do without it.

    expect.set_options(timeout=30_000)
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="session")
def launch_options():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "The browser tests need chromium on PATH; scripts/install-test-tools.sh installs it."
    return {"executable_path": chromium, "args": _LEAN}


@pytest.fixture(scope="session")
def browser(playwright, launch_options, tmp_path_factory):
    # Only a profile on disk keeps compiled scripts, and without them every page compiles plotly.js.
    profile = tmp_path_factory.mktemp("profile")
    with playwright.chromium.launch_persistent_context(profile, **launch_options) as context:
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
