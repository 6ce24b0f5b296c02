"""Fermi's limit of 65,535 groups a launch, with the real backend on the CPU's OpenCL."""

import numpy as np
import pyopencl as cl
import pytest

from gpuagent.backends import opencl
from gpuagent.devices.telemetry import Sensors
from gpuagent.timing.context import WorkerContext
from gpuagent.workloads.registry import BUILT_IN
from tests.measure.cases import check_once

WHO_AM_I = """
__kernel void report(__global uint *seen) {
    __global uint *mine = seen + 4 * get_global_id(0);
    mine[0] = get_group_id(0), mine[1] = get_local_id(0);
    mine[2] = get_num_groups(0), mine[3] = get_global_size(0);
}
"""


@pytest.fixture
def launched(monkeypatch):
    """The number of groups in each launch that reaches the driver."""
    counts, enqueue = [], cl.enqueue_nd_range_kernel

    def count(queue, kernel, threads, group, *offset):
        counts.append(threads[0] // group[0])
        return enqueue(queue, kernel, threads, group, *offset)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", count)
    return counts


def posing_as(cpu, capability):
    return opencl.OpenCl(
        cpu.routes["opencl"], cpu.facts.model_copy(update={"compute_capability": capability})
    )


@pytest.mark.parametrize(
    ("capability", "groups", "launches"),
    [
        ("2.0", 65535, [65535]),
        ("2.0", 65536, [65535, 1]),
        ("2.1", 140000, [65535, 65535, 8930]),
        ("9.0", 140000, [140000]),
    ],
)
def test_a_kernel_sees_one_launch_however_it_is_cut(cpu, launched, capability, groups, launches):
    backend = posing_as(cpu, capability)
    seen = backend.empty((2 * groups, 4), np.uint32)
    backend.kernel(WHO_AM_I, "report", 2)(groups, seen)
    assert launched == launches
    expected = [(thread // 2, thread % 2, groups, 2 * groups) for thread in range(2 * groups)]
    assert np.array_equal(backend.download(seen, (2 * groups, 4), np.uint32), expected)


@pytest.mark.parametrize(
    ("name", "size"), [("copy", 99), ("heat", 99), ("gemm", 130), ("fft", 64), ("pi", 2**20)]
)
def test_every_workload_is_right_in_pieces(cpu, launched, monkeypatch, tmp_path, name, size):
    monkeypatch.setitem(opencl.FEW_GROUPS, "2.0", 3)
    # The CPU's GEMM tiles need more registers than Fermi has.
    monkeypatch.delitem(opencl.FEW_REGISTERS, "2.0")
    context = WorkerContext(posing_as(cpu, "2.0"), Sensors(cpu), tmp_path)
    assert not check_once(context, BUILT_IN[name], "fp32", size).failed
    assert max(launched) == 3
