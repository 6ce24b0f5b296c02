"""Builders of synthetic verifications, as the runs that `gpuagent verify` posts."""

from uuid import uuid4

from tests.support.runs import make_result, make_run

NAME, SM_COUNT = "NVIDIA H100 80GB HBM3", 132
SETUP = "fp16 N=8192, cuBLASLt on cuda"


def make_fault(kind="slow"):
    return {"kind": kind, "reason": f"A synthetic <b>{kind}</b> fault.", "advice": "Some synthetic advice."}


def make_load(name, rate, start, points, heat):
    curve = [
        {"at": start + at / 5, "rate": rate, "temperature_c": heat + at / 10, "power_watts": 10 * heat}
        for at in range(points)
    ]
    unit = "flop" if name == "arithmetic" else "byte"
    return {"name": name, "setup": SETUP, "unit": unit, "rate": rate, "curve": curve}


def make_verification(*slots, machine="node-1", points=5, node_faults=(), minutes=1, only=None, **device):
    """Each slot is a dictionary that may give its `rate`, `faults`, `status` and `health`.

    With `only`, the slots of other numbers are left idle.
    """
    failed = node_faults or any(slot.get("faults") for slot in slots)
    node = {
        "id": str(uuid4()),
        "tolerance_percent": 5,
        "minutes": minutes,
        "node_verdict": "fail" if failed else "pass",
        "node_faults": list(node_faults),
        "slots": len(only or slots),
        "partial": bool(only),
    }
    runs = []
    for number, slot in enumerate(slots):
        rate, faults = slot.get("rate", 600e12), slot.get("faults", [])
        results = [make_result("check-gemm", "fp16", 8192, rate=rate, status=slot.get("status", "ok"))]
        facts = {"name": NAME, "sm_count": SM_COUNT, "pci_address": f"0000:{number:02x}:00.0"} | device
        run = make_run(machine=machine, device=f"{machine}/{number}", results=results, **facts)
        loads = [
            make_load("memory", 3e12, 0, points, 40 + number),
            make_load("arithmetic", rate, points / 5, points, 60 + number) | {"baseline_rate": 600e12},
        ]
        own = {"verdict": "fail" if faults else "pass", "faults": faults, "baseline": "a synthetic baseline"}
        runs.append(run | {"verification": node | own | {"loads": loads}, "health": slot.get("health")})
    return [runs[number] for number in only] if only else runs
