"""The commands that set a machine up and connect it. They import late, for a quick --help."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gpuagent.errors import AgentError, Exit

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def devices(as_json: JsonOption = False) -> None:
    """List the GPUs and the CPU, and the backends that reach each."""
    from gpuagent.cli import listings
    from gpuagent.devices.discovery import discover
    from gpuagent.home.settings import load_settings

    settings = load_settings()
    listings.show_devices(discover(settings.machine_id, settings.state_dir), as_json)


def login(
    url: Annotated[str, typer.Argument(metavar="URL", help="The dashboard's address.")],
    ca_file: Annotated[
        Path | None, typer.Option(help="The PEM certificate of the lab's own CA.", dir_okay=False)
    ] = None,
) -> None:
    """Check a token and save it for this user. It is read from GPUAGENT_TOKEN, a pipe or a prompt."""
    from gpuagent.delivery.client import Client, is_loopback
    from gpuagent.home.settings import given_credentials, save_login, saved_ca_file, server_address
    from gpuagent.system.terminal import err, one_line

    server = server_address(url)
    token, given_ca_file = given_credentials()
    token, ca_file = token or _ask_for_token(), ca_file or given_ca_file or saved_ca_file(server)
    with Client(server, token, ca_file) as client:
        grant = client.check_token()
    path = save_login(server, token, ca_file)
    err.print(f"Logged in to {server} as {one_line(grant.name)}. The token is in {path}.", style="green")
    if server.startswith("http:") and not is_loopback(server):
        err.print("Without https, the token and the results cross the network unencrypted.", style="yellow")


def _ask_for_token() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Token", hide_input=True, err=True)).strip()
    return sys.stdin.buffer.read(4096).decode("utf-8-sig", errors="replace").strip()


def outbox(
    send: Annotated[bool, typer.Option("--send", help="Send the queued runs.")] = False,
    resend: Annotated[bool, typer.Option("--resend", help="Also send the runs that were set aside.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List or send the runs that the server does not have yet."""
    from gpuagent.cli import listings
    from gpuagent.delivery.outbox import Outbox
    from gpuagent.delivery.sending import deliver
    from gpuagent.home.settings import load_settings

    settings = load_settings()
    box = Outbox(settings.state_dir)
    if resend:
        for entry in box.aside():
            box.requeue(entry)
    code = deliver(settings) if send or resend else Exit.DONE
    listings.show_outbox(box, as_json)
    raise typer.Exit(code)


def doctor(
    install_cupy: Annotated[
        bool, typer.Option("--install-cupy", help="First install the CuPy that suits the cards and driver.")
    ] = False,
) -> None:
    """Say why a card or the server is out of reach, and the fix."""
    from gpuagent.devices.probes import probe_apis
    from gpuagent.doctor import examination, installer
    from gpuagent.home.settings import load_settings
    from gpuagent.system.terminal import one_line, out

    settings, probed = load_settings(), probe_apis()
    if install_cupy and installer.install_cupy(probed):
        probed = probe_apis()
    code = Exit.DONE
    for remark in examination.examine(settings, probed):
        out.print(
            f"{remark.level:<8}", style={"ok": "green", "note": "yellow"}.get(remark.level, "red"), end=""
        )
        out.print(f"{remark.subject}: {one_line(remark.text, 2000)}")
        if remark.level == "problem":
            code = Exit.ERROR
    raise typer.Exit(code)


def configure(
    name: Annotated[
        str | None, typer.Option(help="The machine's name; '' goes back to its host name.")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A label, such as room=B12; KEY= removes it."),
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="DEVICE[:BACKEND]", help="Never measure this.")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="DEVICE[:BACKEND]", help="Take back an exclusion.")
    ] = None,
) -> None:
    """Show or change this machine's name, labels and exclusions."""
    from gpuagent.cli import listings
    from gpuagent.devices.exclusions import revise
    from gpuagent.home.settings import load_settings, save_settings

    settings = load_settings()
    changes: dict[str, object] = {}
    if name is not None:
        changes["name"] = name.strip() or None
    if label:
        changes["labels"] = _relabel(settings.labels, label)
    if exclude or include:
        changes["exclude"] = revise(settings, exclude or [], include or [])
    if changes:
        save_settings(**changes)
    listings.show_settings(load_settings())


def _relabel(saved: dict[str, str], assignments: list[str]) -> dict[str, str]:
    labels = dict(saved)
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise AgentError(f"--label takes KEY=VALUE, such as room=B12, not {assignment!r}", Exit.USAGE)
        labels[key.strip()] = value.strip()
    return {key: value for key, value in labels.items() if value}
