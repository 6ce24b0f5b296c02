"""The examples on /docs. They are the manual's, and each works once the example run is posted."""

from typing import Any

_CARD, _OTHER_CARD, _MACHINE = "geforce-gtx-960m", "geforce-gtx-750-ti", "lab-07"
_RUN_ID, _TOKEN = "0b0e7c1e-6a53-4d0c-9a3e-0d6c2f5b7a11", "lab-08"
_CASE = {
    "workload": "gemm",
    "version": 1,
    "precision": "fp32",
    "size": 2048,
    "backend": "cuda",
    "implementation": "cuBLAS",
}
_RUN = {
    "schema": 1,
    "id": _RUN_ID,
    "started_at": "2026-11-02T10:00:00Z",
    "machine": {"id": _MACHINE, "name": _MACHINE, "labels": {"room": "2"}},
    "device": {
        "id": "lab-07-gpu-0",
        "kind": "gpu",
        "name": "GeForce GTX 960M",
        "sm_count": 5,
        "driver": "580.95",
    },
    "results": [
        _CASE | {"status": "ok", "work": 17179869184, "unit": "flop", "seconds": [0.0151, 0.0152, 0.0151]}
    ],
}
_SHEET = (
    "card,workload,precision,size,implementation,seconds,machine,date\n"
    "GeForce GTX 960M,gemm,single,2048,MATLAB,0.0163,lab-07,2026-11-03\n"
)

_BODIES: dict[str, object] = {
    "/runs": _RUN,
    "/imports": _SHEET,
    "/machines/{machine}": {"name": "window-desk", "retired": True},
    "/findings/{finding_id}/acknowledge": {"note": "New fan ordered"},
    "/findings/{finding_id}/reopen": {"note": "Still hot"},
    "/findings/{finding_id}/notes": {"note": "Fan arrives on Monday"},
    "/devices/{device}": {"retired": True},
    "/tokens": {"name": _TOKEN, "scope": "submit"},
    "/prices/{card}": {"usd": 45},
    "/matches/{slug}": {"card": _OTHER_CARD},
}
# The page sends every parameter that has an example. One that only the lab's own data can fill, such as
# `cursor`, or that would spoil the request, such as a clock that has stopped, has none and starts empty.
_PARAMETERS: dict[str, object] = _CASE | {
    "run_id": _RUN_ID,
    "finding_id": "37ca914f4d81",
    "name": _TOKEN,
    "card": _CARD,
    "slug": _CARD,
    "baseline": _CARD,
    "machine": _MACHINE,
    "device": 1,
    "since": "2026-11-01T00:00:00Z",
    "until": "2026-12-01T00:00:00Z",
    "origin": "measured",
    "driver": "580.95",
    "label": "room=2",
    "verdict": "clean",
    "kind": "wrong_answer",
    "q": "GTX",
    "price": f"{_CARD}:45",
    "budget": 150,
    "vendor": "NVIDIA",
    "memory": 2,
    "cards_only": True,
    "sm_count": 5,
}
_SPECIAL = {
    ("/compare", "card"): ["geforce-gt-720", "geforce-gtx-580", _CARD],
    ("/baseline", "name"): "GeForce GTX 960M",
}


def add_examples(document: dict[str, Any]) -> None:
    """To an OpenAPI document. Without them, the page makes up random characters."""
    for address, operations in document["paths"].items():
        path = address.removeprefix("/api/v1")
        for operation in operations.values():
            for parameter in operation.get("parameters", []):
                if (example := _PARAMETERS.get(parameter["name"])) is not None:
                    repeatable = parameter["schema"].get("type") == "array"
                    usual = [example] if repeatable else example
                    parameter["example"] = _SPECIAL.get((path, parameter["name"]), usual)
            for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
                if media_type in ("application/json", "text/csv"):
                    content["example"] = _BODIES[path]
