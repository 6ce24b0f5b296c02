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
        a_run(
            name="A CPU", kind="cpu", results=[make_result(backend="cpu", implementation="NumPy", rate=8e10)]
        ),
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
        "over CPU: against its fastest code, which is NumPy for gemm",
    ]


def test_a_card_is_set_against_the_cpus_fastest_code_at_the_largest_shared_size():
    def pi(backend, precision, size, rate):
        implementation = "NumPy" if backend == "cpu" else "gpuagent"
        return make_result(
            "pi", backend=backend, implementation=implementation, precision=precision, size=size, rate=rate
        )

    card = [pi("cuda", precision, size, 6e10) for precision in ("fp32", "fp64") for size in (100, 200, 400)]
    cpu = [
        pi("cpu", "fp32", 100, 9e9),
        pi("cpu", "fp32", 200, 1e9),
        pi("opencl", "fp32", 200, 3e9),
        pi("cpu", "fp64", 200, 2e9),
        pi("opencl", "fp64", 200, 1e9),
    ]
    console = Console(width=100)
    with console.capture() as captured:
        show_runs([a_run(results=card), a_run(name="A CPU", kind="cpu", results=cpu)], console)
    assert [word for word in captured.get().split() if word.endswith("×")] == ["20×", "30×"]
    assert "OpenCL for pi fp32; NumPy for pi fp64" in captured.get()


def test_a_wrong_answer_is_not_buried_under_remarks_on_its_timing():
    console = Console(width=200)
    with console.capture() as captured:
        show_runs([a_run(results=[make_result(status="wrong", flags=["noisy"])])], console)
    assert captured.get().splitlines()[-1].startswith("WRONG")
