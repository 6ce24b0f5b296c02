"""The cells of a heat map. They are not macros, because a page has hundreds."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from html import escape

from markupsafe import Markup

from gpuagent.units import format_si
from gpuboard import text
from gpuboard.lab import MachineRecord
from gpuboard.tasks import Task
from gpuboard.views.standing import DeviceRow, DeviceStanding, Trouble
from gpuboard.web import links

# A shade begins at each of these multiples of the least gap that counts as slow.
_BOUNDS = (-1, 0.5, 1, 2, 4)
_SHADES = ("fast", "", "slow1", "slow2", "slow3", "slow4")
_LONGEST_TIP = 200
_EMPTY = '<td><span class="cell none">–</span></td>'


def heat_row(row: DeviceRow, tasks: Iterable[Task]) -> Markup:
    """Only a cell in trouble is a link, so that a keyboard passes the rest."""
    standings, cells = {(one.workload, one.precision): one for one in row.standings}, []
    for task in tasks:
        one = standings.get(task)
        if one is None or one.never_ran:
            cells.append(_EMPTY)
            continue
        label = one.fault or _gap(one) or _rate(one)
        if one.trouble:
            cells.append(
                f'<td><a {_attributes(one)} href="{_address(row.machine_id, row, task)}">{label}</a></td>'
            )
        else:
            cells.append(f"<td><span {_attributes(one)}>{label}</span></td>")
    return Markup("".join(cells))


def beside_row(machine_id: str, rows: Sequence[DeviceRow], task: Task, current: int | None) -> Markup:
    """One task on each of a machine's devices. `current` is the one whose history of it is open."""
    cells = []
    for row in rows:
        one = next((one for one in row.standings if (one.workload, one.precision) == task), None)
        if one is None or one.never_ran:
            cells.append(_EMPTY)
            continue
        marked = ' aria-current="true"' if row.device == current else ""
        link = f'{_attributes(one)} href="{_address(machine_id, row, task)}#history"{marked}'
        method = escape(one.figure.method) if one.figure and len(rows) == 1 else ""
        cells.append(f"<td><a {link}><b>{_rate(one)}</b> {one.fault or _gap(one) or method}</a></td>")
    return Markup("".join(cells))


@lru_cache(maxsize=2048)
def square(machine: MachineRecord, trouble: Trouble | None, is_quiet: bool) -> Markup:
    mark = f' class="t{trouble.value}"' if trouble else ' class="quiet"' if is_quiet else ""
    address, name = escape(links.machine_url(machine.id)), escape(machine.name)
    return Markup(f'<a href="{address}" tabindex="-1" data-tip="{name}"{mark}></a>')


def _address(machine_id: str, row: DeviceRow, task: Task) -> str:
    return escape(links.url(links.machine_url(machine_id), device=row.device, **task._asdict()))


def _attributes(one: DeviceStanding) -> str:
    shade = one.fault or (_SHADES[bisect_right(_BOUNDS, one.slowness)] if one.over_card else "rate")
    tip = [f"{one.figure.text}, {one.figure.method}" if one.figure else ""]
    tip += [f"{text.against(one.over_card)} {one.others}" if one.over_card else ""]
    tip += [f"latest result {one.gap}" if one.gap else ""]
    return f'class="cell {shade}" data-tip="{escape("; ".join(filter(None, tip))[:_LONGEST_TIP])}"'


def _gap(one: DeviceStanding) -> str:
    if one.over_card is None:
        return ""
    if one.over_card >= 2:
        return text.times(one.over_card)
    percent = round(100 * (one.over_card - 1))
    return f"{percent:+}%".replace("-", "−") if percent else "0%"


def _rate(one: DeviceStanding) -> str:
    return format_si(one.figure.rate, "") if one.figure else "–"
