import pytest

from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuagent.workloads.fma import Fma
from tests.measure.cases import check_once

SIZE = 256


class AsOnAGpu(Fma):
    def candidates(self, backend, case):
        return [{"width": 1, "unrolled": 32}]


@pytest.mark.parametrize("precision", HEADLINE_PRECISIONS)
def test_one_multiply_add_left_out_of_a_thread_s_thousands_fails(kernel_context, precision):
    workload = AsOnAGpu()
    right = check_once(kernel_context, workload, precision, SIZE)
    assert right.error < right.tolerance / 4
    update = "x[pair] = angle * y[pair] + x[pair];"
    assert update in workload.source
    workload.source = workload.source.replace(update, f"if (lap != 7 || step != 3 || pair != 5) {update}")
    assert check_once(kernel_context, workload, precision, SIZE).failed
