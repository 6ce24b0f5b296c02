"""Driver strings made comparable, readable and fit for an address."""

import hashlib
import re

_MARKS = re.compile(r"\((?:R|TM|C)\)|[®™\x00]", re.IGNORECASE)
# Mesa appends "(radeonsi, renoir, LLVM 18.1.8, DRM 3.54, 6.6.62)", which changes with each upgrade.
_MESA = re.compile(r"\((?:radeonsi, )?([^(),]*)[^()]*\b(?:LLVM|DRM|ACO)\b[^()]*\)")
_PCI_ID = re.compile(r"\[0x[0-9a-f]{4}\]", re.IGNORECASE)
_MIG = re.compile(r"\bMIG (\S+)$")
_CPU_FILLER = re.compile(r"@.*|\b\d+-Core\b|\b(?:CPU|Processor)\b", re.IGNORECASE)
_BRANDS = re.compile(r"\b(?:nvidia|amd|ati|intel|geforce|tesla|radeon|instinct|series|graphics)\b")
_VERSION = re.compile(r"\b(?:sxm\d?|pcie|nvl|\d+ ?gb)\b", re.IGNORECASE)
_PLAIN = re.compile(r"[\w .,:/()\[\]-]*", re.ASCII)
_LONGEST_SLUG = 80


def clean(name: str) -> str:
    return " ".join(_MARKS.sub(" ", name).split())


def gpu_name(reported: str, chip: str | None = None) -> str:
    """The name without what differs between drivers. One with no model number keeps its chip."""
    name = re.sub(r"^(NVIDIA |AMD (?=Radeon|Instinct))", "", clean(reported), flags=re.IGNORECASE)
    if mesa := _MESA.search(name):
        name, chip = name.replace(mesa[0], ""), chip or mesa[1]
    bare = clean(_PCI_ID.sub("", name))
    if re.search(r"\d", bare):
        return bare
    return clean(f"{name} {chip or ''}") or "Unnamed GPU"


def cpu_name(reported: str) -> str:
    return clean(_CPU_FILLER.sub("", clean(reported))) or "Unnamed CPU"


def split_slice(name: str) -> tuple[str, str | None]:
    """The whole card's name and the MIG profile, if the name ends in one."""
    name = clean(name)
    mig = _MIG.search(name)
    return (name[: mig.start()], mig[1]) if mig else (name, None)


def key(name: str) -> str:
    """Equal for two spellings of one card: "GTX580" and "NVIDIA GeForce GTX 580"."""
    return re.sub(r"[^\w+]|_", "", _BRANDS.sub("", name.lower()))


def model_key(name: str) -> str:
    """Equal for names that differ only in the form or the memory: "H100" and "H100 SXM5 80 GB"."""
    return key(_VERSION.sub("", name))


def version_fits(short: str, full: str) -> bool:
    """Whether `full` has whatever form and memory `short` names."""
    return all(key(part) in key(full) for part in _VERSION.findall(short))


def slugify(name: str) -> str:
    """A name that loses more than punctuation gains a digest, so that two names never share a slug."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    if slug and len(slug) <= _LONGEST_SLUG and _PLAIN.fullmatch(name):
        return slug
    digest = hashlib.sha256(name.lower().encode()).hexdigest()[:8]
    return f"{slug[:_LONGEST_SLUG].rstrip('-') or 'card'}-{digest}"
