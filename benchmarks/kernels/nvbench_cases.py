"""cuBLAS and cuFFT under nvbench. Arguments: cases such as gemm:fp32:2048, then `--` and nvbench's own."""

import sys
import time

import cupy
from cuda import bench
from cupy.cuda import cufft
from cupyx.scipy.fft import get_fft_plan

# Lets the clock recover from a power cap that the last case reached.
REST = 1.0


def measure(state: bench.State) -> None:
    workload, precision, size = state.get_string("case").split(":")
    n, real = int(size), cupy.float64 if precision == "fp64" else cupy.float32
    with cupy.cuda.Stream.from_external(state.get_stream()) as stream:
        values = cupy.random.uniform(-1, 1, (2, n, n), dtype=real)
        if workload == "gemm":
            (a, b), c = values, cupy.empty((n, n), real)

            def call(_: object) -> None:
                cupy.matmul(a, b, out=c)
        else:
            source = values[0] + 1j * values[1]
            target, plan = cupy.empty_like(source), get_fft_plan(source, axes=(0, 1))

            def call(_: object) -> None:
                plan.fft(source, target, cufft.CUFFT_FORWARD)

        # First-call set-up behind nvbench's blocking kernel would deadlock.
        call(None)
        stream.synchronize()
        if (workload, precision) == ("gemm", "fp64"):
            time.sleep(REST)
        state.exec(call, batched=False)


if __name__ == "__main__":
    split = sys.argv.index("--")
    bench.register(measure).add_string_axis("case", sys.argv[1:split])
    bench.run_all_benchmarks([sys.argv[0], *sys.argv[split + 1 :]])
