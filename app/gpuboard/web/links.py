"""The addresses of pages. All of a page's state is in its address."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from fastapi import Request

from gpuboard.findings.finding import Finding
from gpuboard.tasks import Task


def url(path: str, **query: object) -> str:
    """Parameters that are None are left out, and a list repeats its parameter."""
    text = urlencode({name: value for name, value in query.items() if value is not None}, True, safe=":@")
    return f"{path}?{text}" if text else path


def changed_url(request: Request, **changes: object) -> str:
    """This page with some parameters changed, or removed where None."""
    query: dict[str, object] = {name: request.query_params.getlist(name) for name in request.query_params}
    return url(quote(request.scope["path"]), **query | changes)


def json_url(request: Request, path: str, parameters: Iterable[str]) -> str:
    """The API route with this page's values of the parameters that it takes."""
    return url(f"/api/v1{path}", **{name: request.query_params.getlist(name) for name in parameters})


def machine_url(machine_id: str, under: str = "/machines") -> str:
    return f"{under}/{quote(machine_id, safe='')}"


def device_url(machine_id: str, device: int) -> str:
    return f"{machine_url(machine_id)}?device={device}"


def fault_url(finding: Finding, machine_id: str) -> str:
    """The machine's page, opened at the device and the case that the finding is about."""
    device = next((device for device in finding.devices if device.machine_id == machine_id), None)
    if device is None:
        return machine_url(machine_id)
    case = finding.example
    if case is None or case not in device.figures:
        return device_url(machine_id, device.key)
    chosen = {**Task.of(case)._asdict(), "backend": case.backend, "size": case.size}
    return url(machine_url(machine_id), device=device.key, **chosen)


def compare_url(slugs: Iterable[str]) -> str:
    return url("/compare", card=list(slugs))
