"""Sheets and clpeak logs as people have them. All figures are made up."""

import io

import pytest

from gpuboard.errors import Problem
from gpuboard.importers import any_file
from tests.server.support import examples
from tests.support.runs import make_result, make_run

DEVICE = """  Device: GeForce GTX 960M
    Driver version  : 580.95 (Linux x64)
    Compute units   : 5

    Global memory bandwidth (GBPS)
      float   : 60.00
      float4  : 70.00

    Single-precision compute (GFLOPS)
      float   : 1200.00
      float2  : 1100.00

    No double precision support! Skipped

    Integer compute (GIOPS)
      int   : 400.00

    Transfer bandwidth (GBPS)
      enqueueWriteBuffer              : 6.00
      enqueueReadBuffer               : inf
      enqueueWriteBuffer non-blocking : 7.00
"""
LOG = f"Platform: NVIDIA CUDA\n{DEVICE}"
XML_1 = """<?xml version="1.0"?><clpeak><platform name="NVIDIA CUDA">
<device name="GeForce GTX 960M" driver_version="580.95" compute_units="5">
<global_memory_bandwidth unit="gbps"><float>60</float><float4>70</float4></global_memory_bandwidth>
<single_precision_compute unit="gflops"><float>1200</float></single_precision_compute>
<transfer_bandwidth unit="gbps"><enqueuewritebuffer>6</enqueuewritebuffer></transfer_bandwidth>
</device></platform></clpeak>"""
XML_2 = """<clpeak><run backend="OpenCL" platform="NVIDIA CUDA" device="GeForce GTX 960M" driver="580.95">
<prop name="Compute units" value="5"/><category name="all">
<test name="global_memory_bandwidth" unit="gbps"><metric name="float4">70</metric></test>
<test name="single_precision_compute" unit="gflops"><metric name="float">1200</metric></test>
<test name="double_precision_compute" unit="gflops"><metric name="double" status="unsupported"/></test>
<test name="transfer_bandwidth" unit="gbps"><metric name="enqueuewritebuffer">6</metric></test>
</category></run></clpeak>"""
LOG_3 = """Backend: OpenCL
  Platform 0: NVIDIA CUDA
    Device 0: GeForce GTX 960M
      Driver version   : 580.95
      Compute units    : 5

      Single-precision compute
        What --describe says of a test.

        float    : 990 GFLOPS
                   And of a reading.
        float4   : 1.20 TFLOPS

      Half-precision compute
        float4   : 2.00 TFLOPS

      Global memory bandwidth
        float4   : 70.0 GB/s  (+2.1%)

      Transfer bandwidth
        h2d      : 6.00 GB/s
        d2h      : [error] failed
"""
JSON_3 = """{"schema": "clpeak/run", "devices": [{"backend": "OpenCL", "name": "GeForce GTX 960M",
"driver": "580.95", "properties": [{"key": "Compute units", "value": "5"}], "tests": [
{"id": "global_memory_bandwidth", "unit": "B/s", "metrics": [{"id": "float4", "value": 7e10}]},
{"id": "single_precision_compute", "unit": "FLOPS", "metrics": [{"id": "float", "value": 1.2e12}]},
{"id": "transfer_bandwidth", "unit": "B/s", "metrics": [{"id": "h2d", "value": 6e9}, {"id": "d2h"}]}]}]}"""
FORMS = {
    "log 3": LOG_3.encode(),
    "JSON 3": JSON_3.encode(),
    "log": LOG.encode(),
    "from PowerShell": LOG.replace("\n", "\r\n").encode("utf-16"),
    "from a forum": "\n".join(line.strip() for line in f"My card:\n{LOG}".splitlines()).encode(),
    "XML 1": XML_1.encode(),
    "XML 2": XML_2.encode(),
}


def runs_in_file(content):
    return list(any_file.runs_in_file(io.BytesIO(content), 2**20, print))


def sheet(row, speed="seconds", size="size", card="H100 SXM5 80 GB"):
    return f"card,workload,precision,{size},implementation,{speed}\n{card},{row}".encode()


@pytest.mark.parametrize("form", FORMS)
def test_clpeak_gives_its_best_readings_under_their_own_definitions(form):
    [run] = runs_in_file(FORMS[form])
    assert (run.device.sm_count, run.device.driver) == (5, "580.95")
    assert not any(result.checked for result in run.results)
    assert {(result.workload, result.implementation): result.rate for result in run.results} == pytest.approx(
        {
            ("copy", "clpeak OpenCL, reads only"): 70e9,
            ("fma", "clpeak OpenCL"): 1200e9,
            ("upload", "clpeak OpenCL, own buffers"): 6e9,
        }
    )


def test_each_device_of_each_log_is_stored_once(service):
    logs = (LOG + DEVICE, LOG + DEVICE, LOG.replace("1200", "1150"))
    receipts = [service.client.post("/api/v1/imports", content=log).json() for log in logs]
    assert [receipt["added"] for receipt in receipts] == [6, 0, 3]
    assert receipts[0]["ignored_columns"] == ["integer compute"]
    assert len(service.store.lab().cards["geforce-gtx-960m"].devices) == 3
    assert "reads only" in service.client.get("/cards/geforce-gtx-960m").text


@pytest.mark.parametrize(
    ("content", "case", "seconds"),
    [
        (sheet("MTimes,double,1000,x,2", "Time (ms)"), ("gemm", "fp64", 1000), 0.002),
        (sheet('SGEMM,,1000,x,"2,000.0"', "GFLOP/s"), ("gemm", "fp32", 1000), 0.001),
        (sheet("fft2,single,1024,x,50", "time_us"), ("fft", "fp32", 1024), 50e-6),
        (sheet("SGEMM,,1000,x,1").replace(b"implementation", b"Software"), ("gemm", "fp32", 1000), 1),
        (sheet("H2D,single,1000,x,4", "GB/s"), ("upload", "fp32", 1000), 0.001),
        (sheet("MTimes,double,4194304,gpuBench,1", size="elements"), ("gemm", "fp64", 2048), 1),
        (sheet("FFT,double,4194304,gpuBench,0.006", size="elements"), ("fft-1d", "fp64", 4194304), 0.006),
        *[
            (sheet(f"matmul,{precision},10000,x,400", "tflops"), ("gemm", precision, 10000), 0.005)
            for precision in ("tf32", "fp16", "bf16", "fp8", "int8")
        ],
    ],
)
def test_a_sheet_in_other_words_and_units(content, case, seconds):
    [result] = runs_in_file(content)[0].results
    assert (result.workload, result.precision, result.size) == case
    assert result.seconds == [pytest.approx(seconds)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (sheet("FFT,double,4194304,gpuBench,0.006"), "gpuBench counts elements"),
        (sheet("FFT,double,4194304,MATLAB,0.006"), "elements of a 2048×2048 matrix"),
        (sheet("gemm,fp32,8000,x,400", "tflops"), "computed in tf32"),
        (sheet("gemm,fp32,8000,x,1e-6"), "synchronise"),
        (sheet("gemm,fp32,8000,x,1e-3", card="GTX 580"), "Likely cause: the clock"),
        (sheet("fft-1d,fp32,1e9,x,1e-6"), "cannot reach"),
        (sheet("DGEMM,single,8000,x,1"), "computes in fp64"),
        (sheet("gemm,,8000,x,1"), "column precision"),
        (sheet("copy,fp32,8000,x,1", "gflops"), "counted in bytes"),
        (sheet("gemm,fp32,8000,x,0", "gflops"), "column gflops"),
        (sheet("gemm,fp32,8000,x,1", size="elements"), "do not make a square"),
        (LOG.replace("1200", "120000").encode(), "Line 10 gives 120 TFLOP/s"),
        (LOG[:120].encode(), "no figure"),
        (XML_2[:-20].encode(), "cut short"),
        (JSON_3[:-20].encode(), "clpeak's JSON is cut short"),
        (sheet("FFT,double,4194304,MATLAB,0.006", card="GTX 960M"), "may count the elements"),
        (f'<!DOCTYPE clpeak [<!ENTITY a "b">]>{XML_2}'.encode(), "DOCTYPE"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_gives_the_likely_cause(content, cause):
    with pytest.raises(Problem, match=cause):
        runs_in_file(content)


def test_the_manuals_sheet_is_read():
    [run] = runs_in_file(examples("importing.md", "sh")[0].split("END")[1].removeprefix("'").encode())
    assert run.results[0].seconds == [0.0163]


def test_the_page_stores_only_what_a_submitter_confirms_from_this_site(service):
    browser, own = service.anonymous, {"Sec-Fetch-Site": "same-origin"}
    browser.post("/sign-in", data={"token": service.token("submit", "friend"), "next": "/add"})

    def send(content, headers=own, **query):
        return browser.post("/add", content=content, headers=headers, params=query).status_code

    for other_site in ({"Sec-Fetch-Site": "cross-site"}, {"Origin": "http://127.0.0.1:1"}, {}):
        assert send(LOG, other_site, confirm=True) == 303
    assert send(LOG) == 200
    assert send('{"gpuboard_export": 1}', confirm=True) == 422
    assert send(f'{{"schema": 1, "cut short": [{"0," * 2_000_000}') == 413
    assert service.get("/runs")["items"] == []
    run = make_run(results=[make_result()])
    assert browser.post("/add?confirm=true", json=run, headers=own).status_code == 200
    assert [run["token"] for run in service.get("/runs")["items"]] == ["friend"]
    assert send(sheet("gemm,fp32,512,x,1"), confirm=True) == 200
    assert send(sheet("gemm,fp32,512,x,2"), confirm=True, replace=True) == 409
    assert browser.get("/machines").status_code == 403
