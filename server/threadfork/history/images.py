"""Checks an image before it enters a history, where a bad one would fail every later turn."""

import re
from base64 import b64decode, b64encode

from threadfork import limits
from threadfork.history.items import Image
from threadfork.refusal import Refusal

_DATA_URL = r"(?i)data:(image/[\w.+-]+|application/octet-stream)(?:;[\w=.-]+)*?;base64,"
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def image_from_url(url: str, detail: str | None) -> Image:
    if url.startswith(("https://", "http://")):
        return Image(url=url, detail=detail)
    if not (prefix := re.match(_DATA_URL, url)):
        raise _bad("an image's `url` must be a base64 data URL of an image, or an http(s) URL")
    try:
        data = b64decode("".join(url[prefix.end() :].split()), validate=True)
    except ValueError:
        raise _bad("an image's data URL is not valid base64") from None
    return _image(data, prefix[1].lower(), None, detail)


def image_from_file(data: bytes, path: str, detail: str | None) -> Image:
    return _image(data, None, path, detail)


def _image(data: bytes, claimed: str | None, path: str | None, detail: str | None) -> Image:
    name = path or "the image"
    if len(data) > limits.IMAGE_BYTES:
        raise _bad(f"{name} is larger than {limits.IMAGE_BYTES // limits.MIB} MiB")
    media_type = next(
        (kind for kind, start in _SIGNATURES.items() if re.match(start, data)), claimed
    )
    if not data or media_type not in _SIGNATURES:
        raise _bad(f"{name} is not a PNG, JPEG, GIF or WebP image")
    return Image(media_type, b64encode(data).decode(), path=path, detail=detail)


def _bad(message: str) -> Refusal:
    return Refusal("invalid-input", message)
