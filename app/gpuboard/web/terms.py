"""The field's terms, explained where they stand."""

import re
from functools import lru_cache

from markupsafe import Markup, escape

TERMS = {
    "GEMM": "Multiplying two dense N×N matrices. It is limited by arithmetic.",
    "FFT": "The Fourier transform of an N×N matrix. It is limited mostly by memory bandwidth.",
    "Monte Carlo π": "Drawing N random points to estimate π. It needs almost no memory.",
    "FMA": "Fused multiply-adds and nothing else: the most that the ordinary arithmetic units can do.",
    "Heat stencil": "One step of heat diffusion on an N×N grid. It is limited by memory bandwidth.",
    "fp32": "Single precision: 32-bit floating point, about 7 digits.",
    "fp64": "Double precision: 64-bit floating point, about 16 digits. Gaming cards are slow at it.",
    "tf32": "fp32 rounded to about 3 digits, so that tensor cores can multiply it.",
    "fp16": "Half precision: 16-bit floating point, about 3 digits.",
    "bf16": "16-bit floating point with the range of fp32 and about 2 digits. Usual for training networks.",
    "fp8": "8-bit floating point (e4m3), on tensor cores.",
    "int8": "8-bit integers, summed exactly, on tensor cores.",
    "FLOP/s": "Floating-point operations a second. G is a billion, and T a thousand billion.",
    "SM": "Streaming multiprocessor: one of a GPU’s identical blocks of cores. AMD says compute unit.",
    "ceiling": "The most that the card’s arithmetic or memory bandwidth allows. Real code stays below it.",
    "twins": "The lab’s other devices of the same card.",
}
_TERM = re.compile(rf"\b({'|'.join(TERMS)})s?\b")
_MARKED = Markup('<span class="term" data-tip="{}">{}</span>')


@lru_cache(maxsize=1024, typed=True)
def explained(words: str) -> Markup:
    return Markup(_TERM.sub(lambda found: _MARKED.format(TERMS[found[1]], found[0]), escape(words)))
