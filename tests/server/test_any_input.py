"""No accepted run breaks a view, and no request gets a server error."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urlencode

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from gpuagent import report
from gpuagent.definitions import HEADLINE_PRECISIONS, WORKLOADS
from tests.support.runs import make_result, make_run
from tests.support.server import Server

SEEDED = settings(
    derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
)
MARKUP = '<img src=x onerror="alert(1)"></script>'

plain = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1, max_size=30).filter(str.strip)
names = st.sampled_from([MARKUP, "{{7*7}}", "../a/b?c#d%00", "..", "x" * 200, "%{y}", "显卡"]) | plain
cards = st.sampled_from(["GeForce GTX 960M", "NVIDIA H100 80GB HBM3", "GeForce GT 720"]) | names
times = st.sampled_from([1e-12, 1e7]) | st.floats(1e-12, 1e7)
readings = st.sampled_from([0, 5e-324, 1e15]) | st.floats(0, 1e15)
counts = st.sampled_from([1, 2, 132, 1_000_000])
flags = st.lists(st.sampled_from([*report.FLAGS, "thermal", "power_cap", "novel"]), max_size=2)
telemetry = dict.fromkeys(("clock_mhz", "memory_clock_mhz", "power_watts"), readings) | {
    "temperature_c": st.floats(-273, 1000),
    "throttle": flags,
    "pcie_generation": counts,
    "pcie_width": counts,
}
curve_points = st.fixed_dictionaries({"at": readings, "seconds": times}, optional=telemetry)
result_extras = {
    "version": st.sampled_from([1, 2]),
    "implementation": names,
    "checked": st.booleans(),
    "flags": flags,
    "tuning": names,
    "end_to_end_seconds": times,
    "telemetry": st.fixed_dictionaries({}, optional=telemetry),
    "check": st.fixed_dictionaries({"method": names, "error": readings, "tolerance": readings}),
    "sustained": st.fixed_dictionaries(
        {"duration": times, "seconds": times},
        optional={"joules": readings, "curve": st.lists(curve_points, max_size=3)},
    ),
    "novel": st.dictionaries(names, names | readings, max_size=2),
}
device_readings = ("clock_mhz", "memory_bytes", "memory_bandwidth", "power_limit_watts")
device_extras = {
    **dict.fromkeys((*device_readings, "default_power_limit_watts"), readings),
    **dict.fromkeys(("vendor", "chip", "partition", "unreachable", "os"), names),
    "kind": st.sampled_from(["gpu", "cpu"]),
    "compute_capability": st.sampled_from(["2.0", "9.0", "99.9"]),
    "pcie_max_width": counts,
}


@st.composite
def results(draw):
    result = make_result(
        draw(st.sampled_from([*WORKLOADS, "gemm", "check-copy", "mine@0123456789ab"])),
        draw(st.sampled_from(HEADLINE_PRECISIONS)),
        draw(st.sampled_from([2, 100, 2048, 2**30])),
        draw(st.sampled_from(["cuda", "opencl", "cpu", "other"])),
        status=draw(st.sampled_from(["ok", "ok", "ok", "skipped", "failed", "wrong"])),
        reason=draw(names),
    )
    if result["status"] == "ok":
        result["seconds"] = draw(st.lists(times, min_size=1, max_size=3))
    return result | draw(st.fixed_dictionaries({}, optional=result_extras))


@st.composite
def runs(draw):
    return make_run(
        draw(cards),
        draw(st.none() | counts),
        draw(names.map(lambda name: name[:190])),
        at=datetime.now(UTC) - timedelta(days=draw(st.sampled_from([-0.9, 0, 30, 9000]))),
        driver=draw(st.none() | names),
        software=draw(st.dictionaries(names, names, max_size=2)),
        results=draw(st.lists(results(), min_size=1, max_size=6, unique_by=_case)),
        **draw(st.fixed_dictionaries({}, optional=device_extras)),
    )


def _case(result):
    return result["workload"], result["precision"], result["size"], result["backend"]


def views(run, card):
    machine, result = quote(run["machine"]["id"].strip(), safe=""), run["results"][0]
    pair = urlencode({"card": [card, "geforce-gtx-580"]}, doseq=True)
    shared = [f"/runs/{run['id']}", f"/cards/{card}", f"/compare?{pair}", f"/machines/{machine}"]
    shared += ["/machines", "/findings"]
    ranking = {"precision": result["precision"], "origin": ["measured", "imported"]}
    if result["workload"] in WORKLOADS:
        ranking["workload"] = result["workload"]
    pages = [f"/?{urlencode(ranking | {'by': by}, doseq=True)}" for by in ("rate", "watt", "ceiling")]
    data = ["/runs", "/results", "/cards", "/ranking", "/fleet", f"/fleet/{machine}"]
    return [*shared, *pages, "/metrics", "/api/v1/results.csv", *(f"/api/v1{path}" for path in shared + data)]


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def test_no_accepted_run_breaks_a_view(database_url, tmp_path):
    @settings(SEEDED, max_examples=12)
    @given(st.lists(runs(), min_size=2, max_size=2))
    def post_and_look(pair):
        for url in views(pair[-1], server.post(*pair)["card"]):
            response = server.client.get(url, follow_redirects=True)
            assert response.status_code == 200, (url, response.text[-500:])
            if response.headers["Content-Type"] == "application/json":
                json.loads(response.text, parse_constant=refuse_constant)
            elif response.headers["Content-Type"].startswith("text/html"):
                assert "<img src=x" not in response.text, url

    with Server(tmp_path, database_url=database_url) as server:
        post_and_look()


def test_schemathesis_finds_no_server_error_or_undeclared_answer(server):
    server.post(make_run())
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    headers = {"Authorization": server.client.headers["Authorization"]}
    operations = [operation.ok() for operation in schema.get_all_operations()]
    assert len(operations) > 25
    for operation in operations:

        @settings(SEEDED, max_examples=8)
        @given(
            st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])
        )
        def call(case):
            case.call_and_validate(headers=headers, checks=[not_a_server_error, response_schema_conformance])

        call()
