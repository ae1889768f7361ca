"""Small PNG images, each with its own pattern and colours."""

import struct
import zlib
from colorsys import hls_to_rgb
from functools import cache
from math import atan2, hypot, pi, sin

SIDE = 96

_SHADES = 32
_PATTERNS = 12
_GOLDEN = 0.618034  # steps of this size round the colour wheel never land on the same hue


def image(number: int) -> bytes:
    header = struct.pack(">IIBBBBB", SIDE, SIDE, 8, 3, 0, 0, 0)  # a byte a pixel, from a palette
    chunks = {b"IHDR": header, b"PLTE": _palette(number), b"IDAT": _pixels(number % _PATTERNS)}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in {**chunks, b"IEND": b""}.items()
    )


def _palette(number: int) -> bytes:
    shades = (shade / _SHADES for shade in range(_SHADES))
    colours = (hls_to_rgb(number * _GOLDEN + 0.2 * s, 0.2 + 0.65 * s, 0.7) for s in shades)
    return bytes(round(255 * part) for colour in colours for part in colour)


@cache
def _pixels(pattern: int) -> bytes:
    """A spiral with `pattern` arms. Each row starts with the byte for "no filter"."""

    def shade(x: float, y: float) -> int:
        wave = sin(pattern * atan2(y, x) + 12 * pi * hypot(x, y) / SIDE)
        return round((wave + 1) / 2 * (_SHADES - 1))

    axis = [place - (SIDE - 1) / 2 for place in range(SIDE)]
    return zlib.compress(b"".join(bytes([0, *(shade(x, y) for x in axis)]) for y in axis))
