"""The calls that the manual shows to the author of a workload, made as it shows them."""

import pickle

import numpy as np
import pytest

from gpuagent.runner.workload_info import describe_workload
from gpuagent.timing.jobs import BurstJob
from gpuagent.timing.worker import attempt
from gpuagent.workloads import Check
from gpuagent.workloads.registry import UserFile

AS_DOCUMENTED = '''
import numpy as np
from gpuagent.workloads import Call, Check, UnsupportedError, Workload

SOURCE = """
__kernel void scale(__global const real *x, __global real *y, const real factor, const uint first) {
    const uint index = (first + get_group_id(0)) * GROUP_SIZE + get_local_id(0);
    y[index] = factor * x[index];
}
"""

class Scale(Workload):
    name = "scale"
    unit = "element"
    sizes = 2 ** np.arange(6, 8)
    implementations = {"cuda": "mine", "opencl": "mine", "cpu": "NumPy"}

    def work(self, case):
        return np.prod([case.size])

    def arrays(self, case):
        if case.size % 32:
            raise UnsupportedError("N must be a multiple of 32")
        return [((case.size,), case.real), (case.size, case.real)]

    def bind(self, backend, case, tuning, x, y):
        if case.backend == "cpu":
            return Call(lambda _: np.multiply(x, 2, out=y))
        kernel = backend.kernel(SOURCE, "scale", 32, case.precision)
        factor, parts = case.real.type(2), case.size // 32
        return Call(lambda part: kernel(len(part), x, y, factor, np.uint32(part.start)), parts=parts)

    def checker(self, case, x):
        return lambda y: Check("largest difference", np.abs(y - 2 * x).max(), np.finfo(case.real).eps)
'''


def measure(context, source, precision="fp32", size=None):
    found = describe_workload(UserFile("scale.py", source))
    key = found.key(precision, size or found.sizes[0], context.backend.name)
    # As a worker's answer travels.
    return pickle.loads(pickle.dumps(attempt(BurstJob(key, found.source), lambda: context)))


@pytest.mark.parametrize("precision", ["fp32", "fp64"])
def test_a_workload_written_from_the_manual_gives_a_rate(context, precision):
    result = measure(context, AS_DOCUMENTED, precision)
    assert (result.status, result.reason, result.work) == ("ok", None, 64)
    assert result.model_validate_json(result.model_dump_json()).check.method == "largest difference"
    assert measure(context, AS_DOCUMENTED, precision, 33).status == "skipped"


def test_an_unwritten_element_is_a_wrong_answer(kernel_context):
    assert (
        measure(kernel_context, AS_DOCUMENTED.replace("y[index] =", "if (index) y[index] =")).status
        == "wrong"
    )


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("case.real.type(2)", "2.0", "NumPy scalar"),
        ("Call(lambda part: kernel(", "Call(lambda part: (", "queued nothing"),
    ],
)
def test_a_slip_in_a_launch_is_named(open_context, old, new, complaint):
    result = measure(open_context(-1, "opencl"), AS_DOCUMENTED.replace(old, new))
    assert (result.status, complaint in result.reason) == ("failed", True), result.reason


@pytest.mark.parametrize("error", [0, 0.5, np.float32(0.25), np.int64(0), np.array(0.5), np.False_, -0.5])
def test_an_error_within_the_tolerance_passes(error):
    assert not Check("m", error, np.float32(0.5)).failed
    assert Check("m", error, 0.5) == Check(method="m", error=error, tolerance=0.5)


@pytest.mark.parametrize(
    "error", [0.6, -0.6, np.uint64(1), np.True_, np.nan, np.float32("nan"), np.inf, 1e300]
)
def test_a_larger_error_or_one_that_is_no_number_fails(error):
    assert Check("m", error, 0.5).failed
