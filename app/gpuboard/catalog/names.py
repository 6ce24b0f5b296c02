"""Driver strings made comparable, readable and fit for an address."""

import hashlib
import re

_MARKS = re.compile(r"\((?:R|TM|C)\)|[®™\x00]", re.IGNORECASE)
# Mesa appends "(radeonsi, renoir, LLVM 18.1.8, DRM 3.54, 6.6.62)", which changes with each upgrade.
_MESA = re.compile(r"\((?:radeonsi, )?(?:(?!ACO\b)(\w+)(?:,| /) )?[^()]*\b(?:LLVM|DRM|ACO)\b[^()]*\)")
# Added by a virtual machine, macOS, Vulkan and AMD's runtime ("gfx908:sramecc+:xnack-").
_SUFFIXES = re.compile(r" (?:VF|Compute Engine|\(RADV [^()]*\))$|[:+](?:sram-?ecc|xnack)[+-]?")
_PCI_ID = re.compile(r"\[0x([0-9a-f]{4})\]", re.IGNORECASE)
_CODE = re.compile(r"\b(?:gfx[0-9a-f]+|Device [0-9a-f]{4})\b")
_VENDORS = {
    "NVIDIA": re.compile(r"\b(?:nvidia|geforce|tesla)\b", re.IGNORECASE),
    "AMD": re.compile(r"\b(?:amd|ati|radeon|instinct)\b", re.IGNORECASE),
    "Intel": re.compile(r"\bintel\b", re.IGNORECASE),
}
_MIG = re.compile(r"\bMIG (\S+)$")
_CPU_FILLER = re.compile(r"@.*|\b\d+-Core\b|\b(?:CPU|Processor)\b", re.IGNORECASE)
_BRANDS = re.compile(r"\b(?:nvidia|amd|ati|intel|geforce|tesla|radeon|instinct|series|graphics)\b")
_VERSION = re.compile(r"\b(?:sxm\d?|pcie|nvl|laptop|\d+ ?gb)\b", re.IGNORECASE)
_PLAIN = re.compile(r"[\w .,:/()\[\]-]*", re.ASCII)
_LONGEST_SLUG = 80


def clean(name: str) -> str:
    return " ".join(_MARKS.sub(" ", name).split())


def without_maker(reported: str) -> str:
    return re.sub(r"^(NVIDIA |AMD (?=Radeon|Instinct))", "", clean(reported), flags=re.IGNORECASE)


def gpu_name(reported: str, chip: str | None = None, pci_id: str | None = None) -> str:
    """The name without what differs between drivers. One with no model number gains its chip or PCI id."""
    name = without_maker(reported)
    if mesa := _MESA.search(name):
        name, chip = name.replace(mesa[0], "").removeprefix("AMD "), chip or mesa[1]
    name = _SUFFIXES.sub("", clean(name))
    bare = clean(_PCI_ID.sub("", name))
    if re.search(r"\d", bare):
        return bare
    if chip:
        name = name if key(chip) == key(name) else f"{name} {chip}"
    elif pci_id and name == bare:
        name = f"{name} [0x{pci_id.partition(':')[2]}]"
    return clean(name) or "Unnamed GPU"


def has_model_number(reported: str) -> bool:
    """False for "Graphics Device", "Tahiti" and "gfx908", each of which many cards report."""
    return bool(re.search(r"\d", _CODE.sub("", _PCI_ID.sub("", gpu_name(_MESA.sub("", reported))))))


def intel_pci_id(reported: str) -> str | None:
    """Intel's driver puts it in the name: "Intel(R) Graphics [0x56a0]"."""
    found = _PCI_ID.search(reported)
    return f"8086:{found[1].lower()}" if found and vendor(reported) == "Intel" else None


def vendor(name: str) -> str | None:
    return next((vendor for vendor, brands in _VENDORS.items() if brands.search(name)), None)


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
