"""Time a real server on a synthetic lab: storing runs, and every route while five runs a second arrive.

    python -m benchmarks.service [--results N ...] [--database sqlite|postgres ...] [--keep FOLDER]
                                 [--beside COMMIT] [--shapes]

Prints a Markdown table. With --keep, the generated databases stay in FOLDER and are used again.
--beside runs an earlier commit in turns with this tree, on storing and comparing unless --route names others.
--shapes times labs of awkward shapes instead.
"""

import argparse
import os
import random
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

import psycopg

from benchmarks import service_shapes
from benchmarks.service_builds import Build
from benchmarks.service_lab import BUSY_MACHINES, CARDS, MACHINES, SERIES, TWINS, SyntheticLab, machine_id
from tests.support.postgres import Postgres

POSTS = 300
ARRIVALS_A_SECOND = 5
TURNS = 3
TURN_SECONDS = 1
COMPARED = ("/api/v1/compare", "/compare")


def routes(client):
    """For each route, a function that gives another address each time."""
    pick, one_of_each_card = random.Random(1), [0, *range(TWINS, TWINS + CARDS - 1)]
    slugs = [
        client.json(f"/api/v1/runs?machine={machine_id(n)}")["items"][0]["card"] for n in one_of_each_card
    ]
    runs = [run["id"] for run in client.json("/api/v1/runs?limit=1000")["items"]]
    busy = [
        client.json(f"/api/v1/machines/{machine_id(n)}")["devices"][0]["key"] for n in range(BUSY_MACHINES)
    ]
    # Other kinds may clear as runs arrive.
    findings = [finding["id"] for finding in client.json("/api/v1/findings?kind=slow_twin")["items"]]

    def card():
        return pick.choice([slugs[0], pick.choice(slugs)])

    def three_cards():
        return "&".join(f"card={slug}" for slug in [slugs[0], *pick.sample(slugs[1:], 2)])

    def machine():
        return machine_id(pick.randrange(MACHINES))

    def case():
        return "workload={}&precision={}".format(*pick.choice(SERIES))

    def series():
        return "workload={}&precision={}&size={}&backend={}".format(*pick.choice(SERIES))

    return {
        "/api/v1/compare": lambda: f"?{three_cards()}",
        "/api/v1/history": lambda: f"?device={pick.choice(busy)}&{series()}",
        "/api/v1/ranking": lambda: f"?{case()}",
        "/api/v1/cards": lambda: "",
        "/api/v1/cards/": lambda: f"{card()}?{case()}",
        "/api/v1/fleet": lambda: "",
        "/api/v1/fleet/": machine,
        "/api/v1/machines": lambda: "",
        "/api/v1/machines/": machine,
        "/api/v1/runs": lambda: pick.choice(["", f"?card={card()}", f"?machine={machine()}"]),
        "/api/v1/runs/": lambda: pick.choice(runs),
        "/api/v1/results": lambda: pick.choice(["", f"?card={card()}&{series()}", f"?machine={machine()}"]),
        "/api/v1/results?verdict=wrong": lambda: "",
        "/api/v1/results?size=7": lambda: "",  # Matches nothing.
        "/api/v1/findings": lambda: "",
        "/api/v1/episodes": lambda: f"?machine={machine()}",
        "/api/v1/search": lambda: f"?q={pick.choice(['rtx', 'synthetic', 'tesla+v100', 'nothing'])}",
        "/metrics": lambda: "",
        "/": lambda: f"?{case()}",
        "/compare": lambda: f"?{three_cards()}",
        "/cards/": lambda: f"{card()}?{case()}",
        "/machines": lambda: "",
        "/machines/": machine,
        "/runs/": lambda: pick.choice(runs),
        "/findings": lambda: "",
        "/add": lambda: "",
        # A small lab has too few runs for any finding.
        **({"/findings/": lambda: pick.choice(findings)} if findings else {}),
    }


@contextmanager
def arriving(post, runs):
    done = threading.Event()

    def keep_posting():
        for run in runs:
            next_at = time.monotonic() + 1 / ARRIVALS_A_SECOND
            post(run)
            if done.wait(max(0, next_at - time.monotonic())):
                return

    thread = threading.Thread(target=keep_posting)
    thread.start()
    try:
        yield
        assert thread.is_alive(), "runs stopped arriving"
    finally:
        done.set()
        thread.join()


class Column:
    """One server on one lab, and the times taken on it so far."""

    def __init__(self, worker, lab, paths):
        self._worker, self._client, self._lab = worker, worker.client, lab
        self._posts, self._requests = [], defaultdict(list)
        self._settle()
        self.routes = {
            path: rest for path, rest in routes(self._client()).items() if not paths or path in paths
        }
        self._is_whole = not paths

    def _settle(self):
        """Waits until the watcher has read what is stored."""
        self._client().time("/api/v1/findings")

    def store(self):
        documents, client = self._lab.arrivals(POSTS // TURNS), self._client()
        self._posts += [client.time("/api/v1/runs", document) for document in documents]
        self._settle()

    def request(self, path):
        client, rest = self._client(), self.routes[path]
        client.time(path + rest())
        documents = self._lab.arrivals((TURN_SECONDS + 1) * ARRIVALS_A_SECOND)
        with arriving(partial(self._client().time, "/api/v1/runs"), documents):
            deadline = time.monotonic() + TURN_SECONDS
            while time.monotonic() < deadline:
                self._requests[path].append(client.time(path + rest()))

    def figures(self):
        figures = {"Results stored a second": f"{len(self._posts) * len(SERIES) / sum(self._posts):,.0f}"}
        for path, times in self._requests.items():
            name = f"`{path}{'…' if path != '/' and path.endswith('/') else ''}`, ms"
            median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            figures[name] = f"{median * 1e3:.1f} / {p95 * 1e3:.1f}"
        if self._is_whole:
            start, response = time.perf_counter(), self._client().send("/api/v1/results.csv")
            rows = sum(chunk.count(b"\n") for chunk in iter(lambda: response.read(2**20), b""))
            figures["CSV export, rows a second"] = f"{rows / (time.perf_counter() - start):,.0f}"
        figures["Peak memory of the worker, MiB"] = f"{self._worker.peak_mebibytes():.0f}"
        figures["From `serve` to the first answer, s"] = f"{self._worker.start_seconds:.1f}"
        return figures


def take_turns(columns):
    """A machine's speed drifts over minutes, and should do so for every column alike."""
    for column in columns * TURNS:
        column.store()
    for path in columns[-1].routes:
        for column in columns * TURNS:
            if path in column.routes:
                column.request(path)


def generate(build, url, results):
    print(f"Generating {results:,} results ({build.title})", file=sys.stderr)
    build.load(url, SyntheticLab(results).history())


@contextmanager
def sqlite_lab(folder, build, results):
    """Yields the address of a copy of the generated database, and its size."""
    original = folder / f"lab-{build.name}-{results}.db"
    if not original.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            generate(build, f"sqlite:///{scratch}/draft.db", results)
            Path(scratch, "draft.db").rename(original)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        shutil.copy(original, f"{scratch}/lab.db")
        os.sync()
        yield f"sqlite:///{scratch}/lab.db", original.stat().st_size


@contextmanager
def postgres_lab(folder, build, results):
    original = f"lab_{results}"
    with Postgres(folder / f"postgres-{build.name}-{results}", durable=True) as postgres:
        postgres.execute("DROP DATABASE IF EXISTS copy")
        with closing(psycopg.connect(postgres.url("postgres"), autocommit=True)) as connection:
            query = "SELECT pg_database_size(oid) FROM pg_database WHERE datname = %s"
            if not connection.execute(query, [original]).fetchone():
                postgres.execute("CREATE DATABASE copy")
                generate(build, postgres.url("copy"), results)
                postgres.execute("VACUUM ANALYZE", "copy")
                postgres.execute(f"ALTER DATABASE copy RENAME TO {original}")
            [size] = connection.execute(query, [original]).fetchone()
        postgres.execute(f"CREATE DATABASE copy TEMPLATE {original}")
        postgres.execute("CHECKPOINT")
        yield postgres.url("copy"), size


def fsync_seconds(folder):
    times = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(100):
            file.write(bytes(4096))
            start = time.perf_counter()
            os.fsync(file.fileno())
            times.append(time.perf_counter() - start)
    return statistics.median(times)


LABS = {"sqlite": sqlite_lab, "postgres": postgres_lab}


def measure(folder, database, builds, sizes, only):
    """The figures of one database, by the heading of their column."""
    with ExitStack() as stack:
        with ThreadPoolExecutor(os.cpu_count()) as generators:
            labs = {
                (build, results): generators.submit(
                    stack.enter_context, LABS[database](folder, build, results)
                )
                for results in sizes
                for build in builds
            }
        print(f"Measuring {database}", file=sys.stderr)
        columns, disk = {}, {}
        for (build, results), generated in labs.items():
            url, size = generated.result()
            paths = only or (None if build is builds[-1] else COMPARED)
            lab, heading = SyntheticLab(results, seed=1), f"{database}, {results:,}, {build.title}"
            columns[heading] = Column(stack.enter_context(build.serve(url)), lab, paths)
            disk[heading] = {"Disk a run, kB": f"{size / lab.run_count / 1e3:.0f}"}
        take_turns(list(columns.values()))
        return {name: column.figures() | disk[name] for name, column in columns.items()}


def measure_shapes(folder, database, builds):
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        scratch.chmod(0o711)
        postgres = database == "postgres" and stack.enter_context(Postgres(scratch / "data", durable=True))

        def new_database():
            return postgres.new_database() if postgres else f"sqlite:///{scratch}/{uuid4().hex}.db"

        return {f"{database}, {build.title}": service_shapes.figures(build, new_database) for build in builds}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--results", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--database", choices=LABS, nargs="+", default=list(LABS))
    parser.add_argument("--route", nargs="+", help="only these, such as /compare or /cards/")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--beside", metavar="COMMIT")
    parser.add_argument("--shapes", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        Path(temporary).chmod(0o711)  # Postgres may run as another user.
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        builds = [Build.of_commit(options.beside, temporary)] if options.beside else []
        builds.append(Build.present())
        columns = {}
        for database in options.database:
            if options.shapes:
                columns |= measure_shapes(folder, database, builds)
            else:
                columns |= measure(folder, database, builds, options.results, options.route)
        fsync = fsync_seconds(folder)
    size = statistics.mean(map(len, SyntheticLab(0).arrivals(20)))
    print(
        f"{os.cpu_count()} cores, fsync {fsync * 1e3:.2f} ms, runs of {len(SERIES)} results in {size:,.0f} B."
    )
    print(f"Routes are median / p95.\n\n| | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for name in next(reversed(columns.values())):
        print(f"| {name} | {' | '.join(column.get(name, '') for column in columns.values())} |")


if __name__ == "__main__":
    main()
