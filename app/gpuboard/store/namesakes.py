"""Devices that a new run tells more about, and that so get another slug. They keep their keys."""

from sqlalchemy import ColumnElement, func, select, update

from gpuagent import report
from gpuboard import catalog
from gpuboard.store import Change, upgrade
from gpuboard.store.tables import devices, state


def follow_pci_id(change: Change, device: report.Device) -> None:
    """An agent that starts to report the PCI id may show that its card is, say, the laptop's version."""
    if not device.pci_id:
        return
    old, new = (catalog.identify(one).slug for one in (device.model_copy(update={"pci_id": None}), device))
    if old != new:
        identities = set(change.db.scalars(select(devices.c.identity).filter_by(id=device.id)))
        if old in identities and new not in identities:
            _move(change, old, new, devices.c.id == device.id)


def join_imports(change: Change, device: report.Device) -> None:
    """Timings imported under the name of an unlisted card go to that card when its first device reports."""
    db, card = change.db, catalog.identify(device)
    if card.listed or db.scalar(select(func.count()).where(devices.c.identity == card.slug)) != 1:
        return
    unlisted = devices.c.identity.not_in(list(catalog.listed_cards()))
    if db.scalar(select(devices.c.key).where(unlisted, devices.c.id.startswith("imported-")).limit(1)):
        keys = db.scalars(select(func.max(devices.c.key)).where(unlisted).group_by(devices.c.identity))
        cards = [catalog.identify(facts) for key in keys.all() if (facts := upgrade.described(db, key))]
        for old, fuller in catalog.fuller_cards(cards).items():
            _move(change, old, fuller.slug, devices.c.id.startswith("imported-"))


def _move(change: Change, old: str, new: str, which: ColumnElement[bool]) -> None:
    db, of_old = change.db, devices.c.identity == old
    db.execute(update(devices).where(of_old, which).values(identity=new, revision=change.revision))
    upgrade.follow(change, old, [new], settled=set(db.scalars(select(devices.c.identity).where(of_old))))
    db.execute(update(state).values(settings_revision=change.revision))
