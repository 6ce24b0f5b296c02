"""Time the pages of a synthetic lab of 5,000 devices, on the server and in Chromium.

    python -m benchmarks.dashboard

The server answers each page while five runs a second arrive. Its CPU time a page includes storing them.
The browser's time is from following a link to drawn charts, with plotly.js cached.
"""

import shutil
import statistics
import time
from tempfile import TemporaryDirectory

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.service import arriving
from gpuboard.web.links import compare_url
from tests.dashboard.labs import COMMONEST, OLD_CARDS, large_lab, three_cards
from tests.support.runs import store_runs
from tests.support.server import GPUBOARD, Server

REQUESTS, VISITS = 60, 5
PAGES = {
    "Cards": "/",
    "Compare, 3 cards": compare_url(OLD_CARDS),
    "Compare, 8 cards": compare_url([*OLD_CARDS, "l4", "l40s", "tesla-t4", "titan-v", COMMONEST]),
    "Card, 2,000 devices": f"/cards/{COMMONEST}",
    "Machine": "/machines/id-node-000",
}
COLUMNS = ("Page", "HTML, kB", "Median, ms", "p95, ms", "CPU, ms", "Charts in view, ms", "All charts, ms")
RECORD_TIMES = """new MutationObserver((changes) => {
    for (const { target } of changes) target.drawnAt = performance.now();
}).observe(document, { subtree: true, attributeFilter: ["data-drawn"] })"""
READ_TIMES = """() => {
    const charts = [...document.querySelectorAll(".chart")];
    const inView = charts.filter((chart) => chart.getBoundingClientRect().top < innerHeight);
    const last = (some) => Math.max(0, ...some.map((chart) => chart.drawnAt));
    return last(charts) && [last(inView), last(charts)];
}"""


def cpu_seconds(server):
    process = psutil.Process(server.process.pid)
    times = [each.cpu_times() for each in (process, *process.children(recursive=True))]
    return sum(each.user + each.system for each in times)


def served(server, path):
    size, seconds = len(server.client.get(path).raise_for_status().content), []
    with arriving(server.post, large_lab()):
        before = cpu_seconds(server)
        for _ in range(REQUESTS):
            start = time.perf_counter()
            server.client.get(path).raise_for_status()
            seconds.append(time.perf_counter() - start)
        cpu = (cpu_seconds(server) - before) / REQUESTS
    p95 = statistics.quantiles(seconds, n=20)[-1]
    return size / 1e3, statistics.median(seconds) * 1e3, p95 * 1e3, cpu * 1e3


def drawn(page, address):
    times = []
    for _ in range(1 + VISITS):
        page.goto(address)
        times.append(page.wait_for_function(READ_TIMES, polling=200).json_value())
    return [statistics.median(each) for each in zip(*times[1:], strict=True)]


def main():
    with (
        TemporaryDirectory() as folder,
        Server(folder, command=GPUBOARD) as server,
        sync_playwright() as playwright,
    ):
        store_runs(server.store, [*three_cards(), *large_lab()])
        server.get("/findings")  # Waits until the server has read what is stored.
        browser = playwright.chromium.launch_persistent_context(
            f"{folder}/profile",
            executable_path=shutil.which("chromium"),
            viewport={"width": 1280, "height": 900},
        )
        page = browser.new_page()
        page.add_init_script(RECORD_TIMES)
        print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
        for name, path in PAGES.items():
            figures = (*served(server, path), *drawn(page, server.url + path))
            print(f"| {name} | {' | '.join(f'{figure:.0f}' for figure in figures)} |", flush=True)
        browser.close()


if __name__ == "__main__":
    main()
