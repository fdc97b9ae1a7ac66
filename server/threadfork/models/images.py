"""Scales an image down for a request. Import it late: Pillow is slow to load."""

from base64 import b64decode, b64encode
from dataclasses import replace
from io import BytesIO
from threading import Lock

from cachetools import LRUCache, cached
from PIL import Image as Pillow
from PIL import ImageOps

from threadfork import limits
from threadfork.history.items import Image

Pillow.MAX_IMAGE_PIXELS = None  # it would refuse to read even the size; `_scaled` has the bound

_BROKEN = (OSError, ValueError, SyntaxError, EOFError, MemoryError)
_JPEG_QUALITY = 85
_REMEMBERED_CHARS = 32 * limits.MIB


def within(image: Image, side: int, chars: int) -> Image | None:
    """The image within a longest side and a length of base64, or None if it cannot be scaled.

    One whose size cannot be read is left for the provider to judge.
    """
    match _fitted(image.data or "", side, chars):
        case (media_type, data):
            return replace(image, media_type=media_type, data=data)
        case fits:
            return image if fits else None


def is_broken(image: Image) -> bool:
    try:
        with _opened(image.data or "") as picture:
            if picture.width * picture.height <= limits.IMAGE_PIXELS:
                picture.load()
    except _BROKEN:
        return True
    return False


def _opened(data: str) -> Pillow.Image:
    return Pillow.open(BytesIO(b64decode(data)), formats=("PNG", "JPEG", "GIF", "WEBP"))


@cached(
    LRUCache(_REMEMBERED_CHARS, lambda it: len(it[1]) if isinstance(it, tuple) else limits.KIB),
    key=lambda data, side, chars: (hash(data), len(data), side, chars),
    lock=Lock(),
)
def _fitted(data: str, side: int, chars: int) -> tuple[str, str] | bool:
    """The type and the data of a smaller image, or else whether this one may go as it is."""
    try:
        picture = _opened(data)
    except _BROKEN:
        return len(data) <= chars
    with picture:
        if max(picture.size) <= side and len(data) <= chars:
            return True
        try:
            return _scaled(picture, min(side, limits.IMAGE_SCALED_SIDE), chars)
        except _BROKEN:
            return False


def _scaled(picture: Pillow.Image, side: int, chars: int) -> tuple[str, str] | bool:
    is_photo = picture.format in ("JPEG", "MPO")
    picture.draft(None, (side, side))  # a JPEG is then decoded at a fraction of its size
    if picture.width * picture.height > limits.IMAGE_PIXELS:
        return False
    if picture.mode.startswith("I"):  # 16 bits of grey
        picture = picture.point(lambda value: value / 256).convert("L")
    elif picture.mode not in ("L", "RGB", "RGBA"):  # these would be scaled with no smoothing
        picture = picture.convert("L" if picture.mode == "1" else "RGBA")
    picture.thumbnail((side, side))
    picture = ImageOps.exif_transpose(picture)
    for kind in ("jpeg",) if is_photo else ("png", "jpeg"):
        saved = picture.convert("RGB") if kind == "jpeg" else picture
        saved.save(buffer := BytesIO(), kind, quality=_JPEG_QUALITY)
        if len(data := b64encode(buffer.getvalue()).decode()) <= chars:
            return f"image/{kind}", data
    return False
