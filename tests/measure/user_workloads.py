"""Workload files as users write them, with a chosen misdeed at one size."""

TEMPLATE = """\
import ctypes, os, pathlib, time
import numpy as np
from gpuagent.workloads import Array, Call, Workload, exact_check

class Negate(Workload):
    name = "{name}"
    unit = "element"
    sizes = (8, 16, 32)
    precisions = ("fp32",)
    implementations = {{"cpu": "NumPy"}}

    def work(self, case):
        return case.size

    def arrays(self, case):
        return [Array((case.size,), case.real)] * 2

    def bind(self, backend, case, tuning, x, y):
        if case.size == 16:
            {misdeed}
        return Call(lambda _: np.negative(x, out=y))

    def checker(self, case, x):
        return lambda y: exact_check(y, -x)
"""
MISDEED_LINE = 20


def write_workload(folder, misdeed="pass", name="negate"):
    path = folder / "negate.py"
    path.write_text(TEMPLATE.format(name=name, misdeed=misdeed))
    return path
