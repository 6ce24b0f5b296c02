from rich.console import Console

from gpuagent.cli.summary import show_runs
from tests.agent.support import a_run
from tests.support.runs import make_result


def test_the_table_has_the_usual_order_and_fits_80_columns():
    card = [
        make_result("mod2@0123456789ab", rate=3e10),
        make_result("copy", rate=1e10),
        make_result("pi", size=2**24, rate=2e8),
        make_result(precision="fp64", rate=1e10),
        make_result(rate=24e10),
    ]
    runs = [
        a_run(name="GeForce GT 720", sm_count=1, vendor="NVIDIA", results=card),
        a_run(name="A CPU", kind="cpu", results=[make_result(backend="cpu", rate=8e10)]),
    ]
    console = Console(width=80)
    with console.capture() as captured:
        show_runs(runs, console)
    title, _, _, *rows = captured.get().split("\n\n")[0].strip().splitlines()
    assert title == "GeForce GT 720, 1 SM, driver 580.95"
    assert [" ".join(row.split()) for row in rows] == [
        "gemm cuda fp32 240 GFLOP/s 2048 3×",
        "gemm cuda fp64 10.0 GFLOP/s 2048 1:24.0",
        "pi cuda fp32 200 M samples/s 2^24",
        "copy cuda fp32 10.0 GB/s 2048",
        "mod2 cuda fp32 30.0 G item/s 2048",
        "(012345)",
    ]
