"""The bearer token that a client must show. Only its digest is kept."""

import hashlib
import hmac
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from threadfork import limits
from threadfork.rpc.addresses import ListenError
from threadfork.system.text import InvalidText, plain_text


@dataclass(frozen=True, slots=True)
class Token:
    digest: bytes = field(repr=False)

    def admits(self, authorizations: Sequence[str]) -> bool:
        """Whether a request's Authorization headers are exactly one, with this token."""
        match [value.split(None, 1) for value in authorizations]:
            case [[scheme, shown]] if scheme.lower() == "bearer" and shown.isascii():
                return hmac.compare_digest(hashlib.sha256(shown.encode()).digest(), self.digest)
        return False


def token_from_file(path: str) -> Token:
    try:
        with open(path, "rb") as file:
            data = file.read(limits.TOKEN_FILE_BYTES + 1)
    except OSError as error:
        raise ListenError(f"cannot read the token file {path}: {error.strerror}") from None
    if len(data) > limits.TOKEN_FILE_BYTES:
        raise ListenError(f"the token file {path} is over {limits.TOKEN_FILE_BYTES} bytes")
    try:
        text = plain_text(data, f"the token file {path}").strip()
    except InvalidText as error:
        raise ListenError(error.message) from None
    if not text:
        raise ListenError(f"the token file {path} is empty")
    if not (text.isascii() and text.isprintable()):  # no client could put it in a header
        raise ListenError(f"the token file {path} must hold one line of printable ASCII")
    return Token(hashlib.sha256(text.encode()).digest())


def token_from_digest(text: str) -> Token:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise ListenError("--ws-token-sha256 must be 64 hexadecimal digits")
    if (digest := bytes.fromhex(text)) == hashlib.sha256().digest():
        raise ListenError("--ws-token-sha256 is the digest of an empty token")
    return Token(digest)
