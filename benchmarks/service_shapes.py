"""Labs of awkward but legal shapes, at one size and at ten times that, by the CPU time of the server."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import uuid4

import orjson

from benchmarks.service_lab import MACHINES, SyntheticLab, machine_id
from tests.support.runs import make_result, make_run

RUNS = "/api/v1/runs"
REPEATS = 5
CARDS = ("Tesla V100-SXM2-16GB", "Tesla K80")
_RESULTS_A_RUN = 2000


def document(card=CARDS[0], **fields):
    return orjson.dumps(make_run(card, sm_count=None, **fields))


def sweep(sizes, **fields):
    for start in range(0, sizes, _RESULTS_A_RUN):
        results = [make_result(size=100 + n) for n in range(start, min(start + _RESULTS_A_RUN, sizes))]
        yield document(results=results, **fields)


def cpu_seconds(worker, action, repeats=REPEATS):
    worker.client().time("/api/v1/findings")  # The watcher has then read what is stored.
    before = worker.cpu_seconds()
    for _ in range(repeats):
        action(worker.client())
    return (worker.cpu_seconds() - before) / repeats


def sizes_of_a_device(build, url, count):
    build.load(url, sweep(count))
    with build.serve(url) as worker:
        return cpu_seconds(worker, lambda client: client.time(RUNS, document()) + client.time("/"))


def implementations_of_a_card(build, url, count):
    results = [make_result(implementation=f"tile {n}") for n in range(count)]
    with build.serve(url) as worker:
        receipts = [worker.client().json(RUNS, document(card, results=results)) for card in CARDS]
        page = "/compare?" + "&".join(f"card={receipt['card']}" for receipt in receipts)
        return cpu_seconds(worker, lambda client: client.time(page))


def devices_of_a_machine(build, url, count):
    build.load(url, (document(machine="one", device=f"GPU-{uuid4()}") for _ in range(count)))
    with build.serve(url) as worker:
        return cpu_seconds(worker, lambda client: client.time("/machines") + client.time("/machines/id-one"))


def sheet(rows, machines):
    """Ten rows a run, and no case twice."""
    start, lines = (
        datetime.now(UTC) - timedelta(days=9),
        ["card,workload,precision,size,implementation,seconds,machine,date"],
    )
    for row in range(rows):
        run = row // 10
        date = f"{start + timedelta(minutes=run):%Y-%m-%d %H:%M:%S}"
        lines.append(f"GTX 580,gemm,fp32,{100 + run},lib {row % 10},0.5,desk-{run % machines},{date}")
    return "\n".join(lines).encode()


def rows_of_an_import(build, url, count):
    with build.serve(url) as worker:
        return cpu_seconds(worker, lambda client: client.time("/api/v1/imports", sheet(count, 1)), repeats=1)


def longest_wait(build, url, machines):
    with build.serve(url) as worker, ThreadPoolExecutor(1) as pool:
        importing, waits = pool.submit(worker.client().time, "/api/v1/imports", sheet(10_000, machines)), []
        while not importing.done():
            waits.append(worker.client().time(RUNS, document(), accepted=(201, 503)))
            time.sleep(0.05)
        importing.result()
    return f"{max(waits):.2f}"


def memory_after_a_sweep(build, url):
    lab, now = SyntheticLab(0), datetime.now(UTC)
    twins = [orjson.loads(lab.document(0, now)) for _ in range(MACHINES)]
    for number, run in enumerate(twins):
        run["machine"] = {"id": f"id-m{number}", "name": f"m{number}"}
        run["device"] |= {"id": f"gpu-{number}"}
    build.load(url, map(orjson.dumps, twins))
    with build.serve(url) as worker:
        for run in map(orjson.loads, sweep(8000, machine="m0")):
            client = worker.client()
            client.time(RUNS, orjson.dumps(run | {"device": twins[0]["device"]}))
            client.time("/")
            client.time("/findings")
        return f"{worker.peak_mebibytes():.0f}"


def largest_page(build, url):
    lab, now = SyntheticLab(0), datetime.now(UTC)

    def ten_a_machine():
        for machine in range(MACHINES):
            run = orjson.loads(lab.document(machine, now))
            run["results"] = run["results"][5::24]
            for _ in range(10):
                yield orjson.dumps(run | {"id": uuid4(), "device": run["device"] | {"id": f"GPU-{uuid4()}"}})

    build.load(url, ten_a_machine())
    first, second = lab.cards[:2]
    pages = ["/findings", "/", "/machines", f"/machines/{machine_id(0)}", f"/cards/{first.slug}"]
    pages.append(f"/compare?card={first.slug}&card={second.slug}")
    with build.serve(url) as worker:
        size, page = max((len(worker.client().send(page).read()), page) for page in pages)
    return f"{size / 1e3:.0f} (`{page}`)"


GROWING = {
    "Sizes of a device: a run and `/`": (sizes_of_a_device, 800),
    "Implementations of a card: `/compare`": (implementations_of_a_card, 200),
    "Devices of a machine: `/machines` and its page": (devices_of_a_machine, 200),
    "Rows of an import": (rows_of_an_import, 1000),
}
SINGLE = {
    "Longest wait of a POST while 10,000 rows of one device are imported, s": partial(
        longest_wait, machines=1
    ),
    "The same, of 1,000 devices, s": partial(longest_wait, machines=1000),
    "Peak memory after one of 500 twins posts 8,000 sizes, MiB": memory_after_a_sweep,
    "Largest page at 5,000 devices, kB": largest_page,
}


def figures(build, new_database):
    found = {}
    for name, (shape, count) in GROWING.items():
        small, large = (shape(build, new_database(), n) for n in (count, 10 * count))
        found[f"{name}, {count:,} / {10 * count:,}, ms"] = f"{small * 1e3:.0f} / {large * 1e3:.0f}"
    return found | {name: shape(build, new_database()) for name, shape in SINGLE.items()}
