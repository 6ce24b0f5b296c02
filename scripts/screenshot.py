"""Take the README's screenshot of a lab that holds the reference runs, so that it shows only real data.

Needs the dev extra and `chromium` on PATH:  python scripts/screenshot.py
"""

import shutil
import socket
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from uuid import uuid4

import uvicorn
from playwright.sync_api import Page, expect, sync_playwright

from gpuboard import catalog
from gpuboard.application import create_app
from gpuboard.settings import Settings
from gpuboard.store import Store
from gpuboard.store.ingest import compress, ingest

CARD = "h100-sxm5-80-gb"
TARGET = Path(__file__).parent.parent / "docs" / "dashboard.png"
WIDTH = 1440


def store_reference_runs(database_url: str) -> None:
    """Under new ids, so that they count as the lab's own."""
    with Store(database_url) as store, store.change() as change:
        for shipped in catalog.reference_runs():
            run = shipped.model_copy(update={"id": uuid4()})
            ingest(change, run, compress(run.model_dump_json(by_alias=True).encode()), None, None)


@contextmanager
def dashboard() -> Iterator[str]:
    with TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        database_url = f"sqlite:///{folder}/lab.db"
        store_reference_runs(database_url)
        app = create_app(Settings(database_url=database_url, public=True))
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def part_of(page: Page, address: str, first: str, last: str) -> str:
    """An image element of the page, from the top of one element to the bottom of another."""
    page.goto(address)
    expect(page.locator(".chart:not([data-drawn])")).to_have_count(0, timeout=60_000)
    page.add_style_tag(content=".split .chart + .chart { visibility: hidden }")  # It would be cut in two.
    top = page.locator(first).first.evaluate("element => element.getBoundingClientRect().top")
    bottom = page.locator(last).first.evaluate("element => element.getBoundingClientRect().bottom + 1")
    picture = page.screenshot(clip={"x": 0, "y": top, "width": WIDTH, "height": bottom - top})
    return f'<img width="{WIDTH}" src="data:image/png;base64,{b64encode(picture).decode()}">'


def main() -> None:
    with dashboard() as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 1200}, device_scale_factor=1.5)
        scorecard = part_of(page, address, "body", "tbody.elsewhere")
        card = part_of(page, f"{address}/cards/{CARD}", "h1", ".chart")
        background = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
        page.goto("about:blank")
        style = f"display: grid; gap: 28px; margin: 0; padding-bottom: 28px; background: {background}"
        page.set_content(f'<!doctype html><body style="{style}">{scorecard}{card}')
        page.locator("body").screenshot(path=TARGET)
    print(TARGET)


if __name__ == "__main__":
    main()
