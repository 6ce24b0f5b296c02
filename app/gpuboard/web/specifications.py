"""A card's specifications as labelled text, for its own page and for a comparison."""

from urllib.parse import urlsplit

from gpuagent.units import format_rate, format_si
from gpuboard import text
from gpuboard.views.profiles import CardFacts


def specifications(card: CardFacts) -> dict[str, str | None]:
    specs, price = card.specs, card.price
    fp64_peak = "no fp64 hardware" if specs.fp64_per_clock == 0 else _flops(card.fp64_peak)
    return {
        "Architecture": ", ".join(filter(None, (specs.architecture, specs.chip))),
        "Compute capability": specs.compute_capability,
        "SMs or cores": _shown("{}", card.sm_count),
        "Clock": _shown("{:.0f} MHz", specs.clock_mhz),
        "fp32 peak": _flops(card.fp32_peak),
        "fp64 peak": fp64_peak,
        "fp64 tensor peak": _flops(card.fp64_matrix_peak),
        "bf16 tensor peak": _flops(card.bf16_peak),
        "Memory": _shown("{:.3g} GB", specs.memory_gb),
        "Bandwidth": format_si(specs.bandwidth_gb_s * 1e9, "B/s") if specs.bandwidth_gb_s else None,
        "Rated power": _shown("{:.0f} W", specs.watts),
        "Year": _shown("{}", specs.year),
        "Launch price": text.dollars(specs.launch_price) if specs.launch_price else None,
        "Price paid": text.dollars(price.dollars) if price and price.basis == "paid" else None,
        "Devices in this lab": _shown("{:,}", card.devices),
    }


def source_name(address: str) -> str:
    """The site, or on GitHub the repository."""
    parts = urlsplit(address)
    return parts.path.split("/")[2] if parts.netloc == "github.com" else parts.netloc.removeprefix("www.")


def _flops(rate: float | None) -> str | None:
    return format_rate(rate, "flop") if rate else None


def _shown(template: str, value: float | None) -> str | None:
    return template.format(value) if value else None
