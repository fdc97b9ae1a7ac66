"""The OpenAI API key that a user logs in with: where it is kept, and which providers get it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from threadfork import limits
from threadfork.config.providers import BUILT_IN, OPENAI, ProviderConfig, is_vendors_address
from threadfork.files.access import read_bounded, refusing
from threadfork.refusal import Refusal
from threadfork.system import disk

KEY_VARIABLE = "CODEX_API_KEY"  # stands in for a login; Codex's SDKs pass a key in it
DEFAULT_MODEL = "gpt-6.3-astra"  # Codex's, for a user who has logged in and names none
_FILE = "openai-api-key"


@dataclass(slots=True)
class Login:
    """One server's login. `store` is the config's `cli_auth_credentials_store`."""

    _in_memory: str | None = field(default=None, repr=False)

    def key(self, home: Path, store: str) -> str | None:
        if key := os.environ.get(KEY_VARIABLE, "").strip():
            return key
        if store == "ephemeral":
            return self._in_memory
        with suppress(Refusal):
            return read_bounded(home / _FILE, limits.API_KEY_BYTES).decode("latin-1").strip()
        return None

    def save(self, home: Path, store: str, key: str) -> None:
        if not re.fullmatch(rf"[!-~]{{1,{limits.API_KEY_BYTES}}}", key := key.strip()):
            raise Refusal("invalid-input", "an API key is one word of ASCII text; copy it again")
        if store == "ephemeral":
            self._in_memory = key
        elif store in ("file", "auto"):
            with refusing("write", home / _FILE):
                disk.create(home / _FILE, key.encode())
        else:
            raise Refusal(
                "restricted",
                f"`cli_auth_credentials_store` is `{store}`, but threadfork can keep a key only in "
                "a file or in memory. Set OPENAI_API_KEY instead of logging in",
            )

    def forget(self, home: Path, store: str) -> None:
        self._in_memory = None
        if store != "ephemeral":
            with refusing("remove", home / _FILE):
                disk.remove(home / _FILE)


def takes_login(provider_id: str, provider: ProviderConfig) -> bool:
    """Whether a provider is OpenAI, or asks for the login and has no key of its own.

    The address of another vendor never gets it, whatever the config says. Nor does a gateway that
    has a key of its own in OPENAI_API_KEY.
    """
    if any(is_vendors_address(each, provider.base_url) for each in BUILT_IN if each != OPENAI):
        return False
    if provider.env_key:
        has_own = os.environ.get(provider.env_key) and not os.environ.get(KEY_VARIABLE)
        if has_own and not is_vendors_address(OPENAI, provider.base_url):
            return False
        return provider_id == OPENAI and provider.env_key == BUILT_IN[OPENAI]["env_key"]
    return provider.requires_openai_auth and not provider.experimental_bearer_token
