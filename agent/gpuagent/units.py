"""Numbers with their units, as the terminal and the pages write them."""

_PREFIXES = ("p", "n", "µ", "m", "", "k", "M", "G", "T", "P", "E")
_SYMBOLS = {"flop": "FLOP", "byte": "B", "sample": " samples"}


def format_si(value: float, symbol: str) -> str:
    """Three significant digits and an SI prefix: 1.23e12, "FLOP/s" gives "1.23 TFLOP/s"."""
    rounded = float(f"{value:.2e}")
    thousands = int(f"{rounded:e}".partition("e")[2]) // 3
    if not -4 <= thousands <= 6:
        return f"{rounded:.2e} {symbol.strip()}".strip()
    digits = f"{rounded / 1000.0**thousands:#.3g}".rstrip(".")
    return f"{digits} {(_PREFIXES[thousands + 4] + symbol).strip()}".strip()


def format_rate(rate: float, unit: str) -> str:
    return format_si(rate, f"{_SYMBOLS.get(unit, ' ' + unit)}/s")
