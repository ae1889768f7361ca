"""Checks that a file is what its name, or `--expect`, says, and no login or error page."""

import re
import zlib
from collections.abc import Iterable
from contextlib import suppress

from letup.errors import bad_value
from letup.fetch.inputs.names import name_in, split_extension

HEAD = 1024
"""The bytes at the start of a file that the check needs."""
ANY = "any"

_BINARY_KINDS = {
    "an image": "apng arw avif bmp cr2 cr3 dcm dng exr gif heic heif ico jfif jp2 jpe jpeg jpg jxl "
    "nef png psd tga tif tiff webp",
    "a video": "3gp asf avi flv m2ts m4s m4v mkv mov mp4 mpeg mpg mxf ogv vob webm wmv",
    "a sound file": "aac aif aiff amr flac m4a m4b mid midi mp3 oga ogg opus wav wma",
    "an archive": "001 7z apk bz2 cab cbr cbz deb dmg gz iso jar lz lz4 lzma rar rpm tar tbz tbz2 "
    "tgz txz whl xz zip zst",
    "a PDF": "pdf",
    "a binary file": "arrow avro ckpt djvu docx epub exe fits gguf glb grib2 h5 hdf5 mobi msi nc "
    "npy npz odp ods odt onnx otf parquet pkl ppt pptx pt pth safetensors sqlite tfrecord ttf "
    "wasm woff woff2 xlsx",
}
_TEXT_KINDS = {"svg": "an image"} | dict.fromkeys(("csv", "tsv", "json", "jsonl"), "data")
_KIND_BY_EXTENSION = _TEXT_KINDS | {
    extension: kind for kind, listed in _BINARY_KINDS.items() for extension in listed.split()
}
_PAGE_NAME = re.compile(r"\.(?:[msx]?html?|txt|md)(?:\.gz)?$", re.I)
_KIND_BY_TYPE = {"image": "an image", "video": "a video", "audio": "a sound file"}
_TOP_LEVEL_TYPES = ("image", "video", "audio", "font")

BINARY_BYTE = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
PROLOG = rb"(?:\xef\xbb\xbf)?+\s*+(?:<\?xml[^>]*+>\s*+)?+(?:<!--.*?-->\s*+)*+"
_PAGE = re.compile(
    PROLOG + rb"<(?:!doctype\s+html|html|head|body|title|meta|script|style|link|iframe"
    rb"|div|span|center|form|table|font|h[1-6]|br|[abp])[\s>/]",
    re.I | re.S,
)
_STRUCTURED_TEXT = re.compile(rb'(?:\xef\xbb\xbf)?+\s*+(?:<\?xml|<Error>|\[?\s*+\{\s*+")')
_ERROR_DOCUMENT = re.compile(
    PROLOG + rb'(?:<Error>|\{\s*+"(?:error|message|detail|code|status))', re.S
)
_TEXT_TYPE = re.compile(r"text/(?:html|plain|xml)$|application/(?:\w+\+)?(?:json|xml)$")
_SVG = re.compile(PROLOG + rb"(?:<!doctype\s+svg|<svg)", re.I | re.S)
_LONG_COMMENT = re.compile(PROLOG + rb"<!--", re.S)


def parse_expected(given: str | Iterable[str]) -> tuple[str, ...]:
    """The media types in values such as `"image"` or `"image/png,application/pdf"`."""
    texts = [given] if isinstance(given, str) else list(given)
    types = [it.strip().lower().removesuffix("/*") for text in texts for it in text.split(",")]
    for media_type in types:
        if media_type == ANY or media_type in _TOP_LEVEL_TYPES:
            continue
        from puremagic.main import magic_header_array

        known = {_without_x(signature.mime_type) for signature in magic_header_array}
        if not media_type or _without_x(media_type) not in known:
            raise bad_value(
                "expect",
                media_type,
                "give image, video, audio, font, any, or a media type that shows in a file's "
                "first bytes, such as image/png or application/pdf",
            )
    return tuple(types)


def as_utf8(head: bytes) -> bytes:
    """Recodes content that starts with the mark of UTF-16."""
    is_utf16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return head.decode("utf-16", "replace").encode() if is_utf16 else head


def is_page(head: bytes, content_type: str | None) -> bool:
    """Whether content that starts with `head` is a web page, even one that is still in gzip."""
    if content_type == "text/html" and head.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(head, HEAD)
    return bool(_PAGE.match(head))


def may_be_page(name: str) -> bool:
    """Whether the name is one that a user would give to a web page."""
    return bool(_PAGE_NAME.search(name))


def wrong_for_name(head: bytes, content_type: str | None, name: str, url: str) -> str | None:
    """The cause, if content that starts with `head` cannot be a file of this name.

    If the name's extension says nothing, the URL's counts. With neither, the server's label does.
    """
    head = as_utf8(head)
    page = is_page(head, content_type)
    if (not page and BINARY_BYTE.search(head)) or may_be_page(name):
        return None
    extensions = [_extension(name), _extension(name_in(url))]
    extension = next((it for it in extensions if it in _KIND_BY_EXTENSION), "")
    kind = _KIND_BY_EXTENSION.get(extension)
    if not any(extensions):
        kind = _KIND_BY_TYPE.get((content_type or "").partition("/")[0])
    if kind is None:
        return None
    if not head.strip():
        return None if kind == "data" else f"the content is empty, and not {kind}"
    if page:
        return f"the content is a web page, and not {kind}"
    if extension in ("csv", "tsv") and _ERROR_DOCUMENT.match(head):
        return f"the content is an error message, and not {kind}"
    if extension in _TEXT_KINDS or b"%PDF-" in head or _SVG.match(head) or not extension:
        return None
    if content_type == "text/html" or _LONG_COMMENT.match(head):
        return f"the content is a web page, and not {kind}"
    if _STRUCTURED_TEXT.match(head) or _TEXT_TYPE.match(content_type or ""):
        return f"the content is text, and not {kind}"
    return None


def _extension(name: str) -> str:
    return split_extension(name)[1].rpartition(".")[2].lower()


def wrong_for_types(head: bytes, path: str, expected: tuple[str, ...]) -> str | None:
    """The cause, if the file at `path` has none of the expected media types."""
    wanted = " or ".join(expected)
    if not head:
        return f"the content is empty, and not {wanted}"
    if _PAGE.match(head):
        found = ["text/html"]
    elif _SVG.match(head):
        found = ["image/svg+xml"]
    else:
        found = _types_by_signature(path)
    accepted = set(map(_without_x, expected))
    if any(_without_x(it) in accepted or it.partition("/")[0] in accepted for it in found):
        return None
    return f"the content is {found[0] if found else 'of no known type'}, and not {wanted}"


def _types_by_signature(path: str) -> list[str]:
    """The media types that the file may have, the likeliest first."""
    import puremagic

    try:
        with open(path, "rb") as file:  # noqa: PTH123
            matches = [match for match in puremagic.magic_stream(file) if match.mime_type]
    except puremagic.PureError:
        return []
    # WAV, AVI and WebP start alike, so only the longest signatures decide the top-level type.
    longest = [match for match in matches if match.confidence == matches[0].confidence]
    kinds = {match.mime_type.partition("/")[0] for match in longest}
    found = [match.mime_type for match in matches]
    return [it for it in found if "application" in kinds or it.partition("/")[0] in kinds]


def _without_x(media_type: str) -> str:
    """`application/x-gzip` is an older name for `application/gzip`."""
    return media_type.replace("/x-", "/")
