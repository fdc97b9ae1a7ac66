"""Knows what looks like a secret, and keeps the config's own out of errors and replies."""

import re
from collections.abc import Iterable

from threadfork import limits

# People paste a key where the name of its variable belongs, so only what fits this is shown.
VARIABLE_NAME = r"[A-Z_][A-Z0-9_]*|[a-z_]+"
_SHORTEST_SECRET = 6  # hiding "1" or "true" would only garble a message

# A shell's awk reads these two patterns too, so they keep to POSIX syntax, with no counts.
SECRET_NAME = (  # searched for in a name in upper case
    "SECRET|PASSW|PASSPHRASE|CREDENTIAL|TOKEN([^IS]|$)|(API|ACCESS)_?TOKENS|PASS$"
    "|(API|ACCESS|PRIVATE|AUTH|LICENSE)KEY"
    "|(^|_)(KEYS?|PASS|PAT|O?AUTH|AUTHORIZATION|BEARER|JWT|COOKIES?|DSN|WEBHOOK|CREDS)[0-9]*(_|$)"
    "|_PWD?$|CONNECTION_?STRING|^(OP|BW)_SESSION"
)
NOT_SECRET_NAME = "^(GIT_CONFIG_KEY_[0-9]+|SSH_AUTH_SOCK|npm_config_auth_type|.*(BY|COM)PASS)$"
_TAIL = "[A-Za-z0-9_-]" * 15 + "[A-Za-z0-9_.-]+"
_LITERAL = "[^ ;&|()`\"'$]+"
_KEY_PREFIX = "gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[a-z]-|AKIA|AIza|eyJ"
SECRET_VALUE = "|".join(
    [
        "://[^/@: ]*:[^/ ]+@",  # a URL's password
        f"([Pp]assword|PASSWORD|Pwd|[?&](token|key|api_key|sig))={_LITERAL}",
        f"(Bearer|([Aa]uthorization|AUTHORIZATION): [A-Za-z]+) {_LITERAL}",
        f"(^|[^A-Za-z0-9_/.-]|://)({_KEY_PREFIX}){_TAIL}",
        "PRIVATE KEY-----",
    ]
)

_NAME = r"(?P<name>[A-Za-z_][\w-]*)"
_WORD = r"""(?P<value>(?:"(?:[^"\\]|\\.)*"|'[^']*'|\$\([^()]*\)|`[^`]*`|[^\s;&|()"'`])+)"""
_SHELL_ASSIGNMENT = rf"(?<![\w$-])(?P<fish>(?:set(?: -\w+)+|setenv) )?{_NAME}(?(fish) +|=){_WORD}"
_SETTING = rf"(?m)^[ \t]*{_NAME}[ \t]*=[ \t]*(?P<value>.+)"


def looks_secret(name: str, value: str) -> bool:
    """Whether an environment variable seems to hold a secret, by its name or by its value."""
    named = re.search(SECRET_NAME, name.upper()) and not re.search(NOT_SECRET_NAME, name)
    return bool(named or re.search(SECRET_VALUE, value))


def without_secrets(text: str, *, is_shell: bool) -> str:
    """A shell script or a file of settings, with an empty value in place of each secret one."""

    def blanked(found: re.Match[str]) -> str:
        name, value = found["name"], found["value"].strip("\"'")
        # A script's lower-case variables are its own, and a computed value is not in the text.
        is_literal = len(value) >= _SHORTEST_SECRET and not value.startswith(("$", "`"))
        by_name = is_literal and (name.isupper() or not is_shell) and looks_secret(name, "")
        if not (by_name or (is_shell and looks_secret("", value) and "$" not in value)):
            return found[0]
        return found[0][: found.start("value") - found.start()] + '""'

    text = re.sub(_SHELL_ASSIGNMENT if is_shell else _SETTING, blanked, text)
    return "\n".join(re.sub(SECRET_VALUE, _blanked_in_place, line) for line in text.split("\n"))


def _blanked_in_place(found: re.Match[str]) -> str:
    """Outside an assignment, as in an alias, it keeps the character before a key, or the `://`."""
    return "".join(re.findall(r"^(?:://|\W)", found[0]))


def redacted(text: str, secrets: Iterable[str]) -> str:
    """Hide the secrets in a text. The longest go first, because one may hold another."""
    for secret in sorted(secrets, key=lambda secret: (-len(secret), secret)):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]")
    return text


def quoted(text: str, secrets: Iterable[str]) -> str:
    """Text from a server or a library, as one short line that is fit to store and to show."""
    return " ".join(redacted(text, secrets).split())[: limits.ERROR_TEXT_CHARS]
