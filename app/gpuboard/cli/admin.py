"""`gpuboard run`, `machine`, `device`, `price`, `match` and `rebuild`"""

from operator import attrgetter
from typing import Annotated
from uuid import UUID

import typer

from gpuboard.cli.common import checked_name, open_store, say, show_table
from gpuboard.text import counted

runs = typer.Typer(help="List, retract and restore runs.", no_args_is_help=True)
machines = typer.Typer(help="List, rename and retire machines.", no_args_is_help=True)
devices = typer.Typer(help="List and retire single cards.", no_args_is_help=True)
prices = typer.Typer(help="Record what the lab paid for its cards.", no_args_is_help=True)
matches = typer.Typer(help="Correct which card a device is filed under.", no_args_is_help=True)

RunIds = Annotated[list[UUID], typer.Argument(metavar="ID...", help="From `gpuboard run list`.")]
MachineArgument = Annotated[str, typer.Argument(help="Its id or name.")]
DeviceArgument = Annotated[str, typer.Argument(help="Its key or id, from `gpuboard device list`.")]
Slug = Annotated[str, typer.Argument(help="A card's slug, as in the address of its page.")]


@runs.command("list")
def list_runs(
    machine: Annotated[str | None, typer.Option(help="Only this machine's, by id or name.")] = None,
    card: Annotated[str | None, typer.Option(help="Only this card's, by slug.")] = None,
    imported: Annotated[bool, typer.Option("--imported", help="Only timings from other software.")] = False,
    retracted: Annotated[bool, typer.Option("--retracted", help="Only retracted runs.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="Show at most this many.")] = 50,
) -> None:
    """Show the runs with their ids, the latest to arrive first."""
    from gpuboard.api.filters import RunParameters
    from gpuboard.store import runs as stored

    chosen = RunParameters(
        machine=[machine] if machine else [],
        card=[card] if card else [],
        origin="imported" if imported else None,
        retracted=retracted or None,
    )
    with open_store() as store:
        lab = store.lab()
        page = stored.list_runs(store, lab, chosen.run_filter(store, lab), limit=limit)
    if not page.items:
        say("There are no such runs.")
        return
    rows = [
        (
            run.id,
            run.started_at,
            run.machine,
            run.card,
            sum(run.statuses.values()),
            run.origin + ", retracted" * run.retracted,
        )
        for run in page.items
    ]
    show_table(("Id", "Started", "Machine", "Card", "Results", "Origin"), rows)
    if page.next:
        say("There are more. Raise --limit to see them.")


@runs.command("retract")
def retract(ids: RunIds) -> None:
    """Take runs out of the figures. They stay visible."""
    changed = _mark_runs(ids, retracted=True)
    say(f"Retracted {counted(changed, 'run')}." if changed else "Already retracted.")


@runs.command("restore")
def restore(ids: RunIds) -> None:
    """Put retracted runs back."""
    changed = _mark_runs(ids, retracted=False)
    say(f"Restored {counted(changed, 'run')}." if changed else "Not retracted, so nothing changed.")


def _mark_runs(ids: list[UUID], *, retracted: bool) -> int:
    from gpuboard.store import admin

    with open_store() as store:
        return admin.retract_runs(store, ids, retracted=retracted)


@machines.command("list")
def list_machines() -> None:
    """Show the machines, their cards and their last contact."""
    from gpuboard.placements import installed

    with open_store() as store:
        lab = store.lab()
    rows = [
        (
            m.name,
            m.id,
            ", ".join(d.card.slug for d in installed(lab, m.id)),
            m.last_contact,
            "yes" * m.retired,
        )
        for m in lab.machines.values()
        if m.origin == "measured"
    ]
    show_table(("Name", "Id", "Cards", "Last contact", "Retired"), sorted(rows))


@machines.command("rename")
def rename_machine(
    machine: MachineArgument,
    name: Annotated[str | None, typer.Argument(help="Leave it out to use the agent's name again.")] = None,
) -> None:
    """Give a machine the name that pages show."""
    from gpuboard.store import admin

    with open_store() as store:
        machine_id = store.lab().machine(machine).id
        admin.rename_machine(store, machine_id, None if name is None else checked_name(name))
        say(f"It is now called {store.lab().machines[machine_id].name}.")


@machines.command("retire")
def retire_machine(machine: MachineArgument) -> None:
    """Take a machine out of the fleet until it measures again. Its results still count."""
    say(f"Retired {_mark_machine(machine, retired=True)}.")


@machines.command("restore")
def restore_machine(machine: MachineArgument) -> None:
    """Put a retired machine back in the fleet."""
    say(f"Restored {_mark_machine(machine, retired=False)}.")


def _mark_machine(machine: str, *, retired: bool) -> str:
    from gpuboard.store import admin

    with open_store() as store:
        record = store.lab().machine(machine)
        admin.retire_machine(store, record.id, retired=retired)
        return record.name


@devices.command("list")
def list_devices(
    machine: Annotated[str | None, typer.Option(help="Only those that this machine has held.")] = None,
) -> None:
    """Show where each device is, and where it has been."""
    from gpuboard.views.inventory import placements_in

    with open_store() as store:
        lab = store.lab()
    machines = [lab.machine(machine)] if machine else sorted(lab.machines.values(), key=attrgetter("name"))
    rows = [
        (p.device, p.id, p.card, host.name, p.slot, p.first_run_at, p.last_run_at, p.status.replace("_", " "))
        for host in machines
        for p in placements_in(lab, host)
        if lab.devices[p.device].origin == "measured"
    ]
    show_table(("Key", "Id", "Card", "Machine", "Slot", "First run", "Last run", "Status"), rows)


@devices.command("retire")
def retire_device(device: DeviceArgument) -> None:
    """Say that a card is gone for good. Its findings clear, and its runs stay."""
    _mark_device(device, retired=True)


@devices.command("restore")
def restore_device(device: DeviceArgument) -> None:
    """Undo a card's retirement."""
    _mark_device(device, retired=False)


def _mark_device(key_or_id: str, *, retired: bool) -> None:
    from gpuboard.store import admin

    with open_store() as store:
        lab = store.lab()
        device = lab.device(key_or_id)
        admin.retire_device(store, device, retired=retired)
    which = f"device {device.key}, the {device.card.name} last seen in {lab.machines[device.machine_id].name}"
    say(f"{'Retired' if retired else 'Restored'} {which}.")


@prices.command("list")
def list_prices() -> None:
    """Show the prices paid."""
    with open_store() as store:
        show_table(
            ("Card", "US dollars"),
            [(card, f"{usd:,.2f}") for card, usd in sorted(store.lab().prices.items())],
        )


@prices.command("set")
def set_price(card: Slug, usd: Annotated[float, typer.Argument(help="US dollars.")]) -> None:
    """Set the price paid, which replaces the launch price."""
    from gpuboard.store import admin

    if not admin.LOWEST_PRICE <= usd <= admin.HIGHEST_PRICE:
        raise typer.BadParameter(f"a price is from {admin.LOWEST_PRICE} to {admin.HIGHEST_PRICE:,} dollars")
    with open_store(create=True) as store:
        card = admin.set_price(store, card, usd)
    say(f"{card} cost ${usd:,.2f}.")


@prices.command("clear")
def clear_price(card: Slug) -> None:
    """Go back to the launch price."""
    from gpuboard.store import admin

    with open_store() as store:
        card = admin.set_price(store, card, None)
    say(f"{card} has no price paid.")


@matches.command("list")
def list_matches() -> None:
    """Show the corrections."""
    with open_store() as store:
        show_table(("Matched as", "Filed under"), sorted(store.lab().matches.items()))


@matches.command("set")
def set_match(slug: Slug, card: Annotated[str, typer.Argument(help="A slug from the catalogue.")]) -> None:
    """File the devices that were matched as SLUG under CARD, now and in future."""
    from gpuboard.store import admin

    with open_store() as store:
        admin.set_match(store, slug, card)
    say(f"{slug} is filed under {card}.")


@matches.command("clear")
def clear_match(slug: Slug) -> None:
    """Undo a correction."""
    from gpuboard.store import admin

    with open_store() as store:
        admin.set_match(store, slug, None)
    say(f"{slug} is its own card again.")


def rebuild() -> None:
    """Work out every figure again from the stored runs."""
    from gpuboard.store import admin

    with open_store() as store:
        say(f"Rebuilt from {counted(admin.rebuild_all(store), 'run')}.")
