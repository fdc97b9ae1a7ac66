"""Keeps the config's secrets out of errors and replies.

Any value may be a secret, so a client is shown only the settings that are listed here.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import urlsplit

from threadfork import limits
from threadfork.jsontext import JsonObject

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
KEY_PREFIX = "gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[a-z]-|AKIA|AIza|eyJ"
SECRET_VALUE = "|".join(
    [
        "://[^/@: ]*:[^/ ]+@",  # a URL's password
        f"([Pp]assword|PASSWORD|Pwd|[?&](token|key|api_key|sig))={_LITERAL}",
        f"(Bearer|([Aa]uthorization|AUTHORIZATION): [A-Za-z]+) {_LITERAL}",
        f"(^|[^A-Za-z0-9_/.-]|://)({KEY_PREFIX}){_TAIL}",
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


# A rule gives what to show of a value, or None. In a table of rules, "*" stands for any name.
Rule = Callable[[object], object] | Mapping[str, "Rule"]


def _of(kind: type) -> Rule:
    return lambda value: value if type(value) is kind else None


def _matching(pattern: str) -> Rule:
    return lambda value: value if isinstance(value, str) and re.fullmatch(pattern, value) else None


def _texts(value: object) -> object:
    return value if isinstance(value, list) and all(isinstance(v, str) for v in value) else None


def _each(rule: Rule) -> Rule:
    def shown(value: object) -> object:
        if not isinstance(value, list):
            return None
        return [each for item in value if (each := _shown(item, rule)) is not None]

    return shown


def _flags_and_numbers(value: object) -> object:
    """Keep only a table's booleans and numbers. In a client's own table, text may be a token."""
    if isinstance(value, dict):
        return _shown(value, {"*": _flags_and_numbers})
    finite = isinstance(value, float) and math.isfinite(value)  # JSON has no other kind
    return value if finite or isinstance(value, int) else None


def _policy(value: object) -> object:
    return value if isinstance(value, str) else _shown(value, {"granular": {"*": _FLAG}})


def _url(value: object, *, with_path: bool = True) -> str | None:
    try:
        url = urlsplit(value if isinstance(value, str) else "")
        _ = url.port  # raises if an unescaped slash cut a password in two
    except ValueError:
        return None
    if not url.netloc or "@" in url.path + url.query + url.fragment:
        return None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path if with_path else ''}"


_TEXT, _FLAG, _NUMBER = _of(str), _of(bool), _of(int)
_VARIABLE = _matching(VARIABLE_NAME)

_SETTINGS: dict[str, Rule] = {
    "model": _TEXT,
    "model_provider": _TEXT,
    "model_context_window": _NUMBER,
    "model_context_windows": {"*": _NUMBER},
    "fallback_models": _texts,
    "fork": {"max_parent_tokens": _NUMBER, "on_too_large": _TEXT},
    "workspaces": {"root": _TEXT, "snapshots": _FLAG, "dependencies": _FLAG},
    "model_auto_compact_token_limit": _NUMBER,
    "model_reasoning_effort": _matching(".+"),
    "plan_mode_reasoning_effort": _matching(".+"),
    "model_reasoning_summary": _TEXT,
    "model_verbosity": _matching("low|medium|high"),
    "review_model": _TEXT,
    "service_tier": _TEXT,
    "thread_unload_delay_secs": _NUMBER,
    "max_turn_steps": _NUMBER,
    "project_doc_max_bytes": _NUMBER,
    "personality": _TEXT,
    "instructions": _TEXT,
    "developer_instructions": _TEXT,
    "model_instructions_file": _TEXT,
    "compact_prompt": _TEXT,
    "web_search": _matching("disabled|cached|indexed|live"),
    "tools": {"view_image": _FLAG},
    "skills": {"config": _each({"path": _TEXT, "name": _TEXT, "enabled": _FLAG})},
    "approval_policy": _policy,
    "approvals_reviewer": _TEXT,
    "sandbox_mode": _TEXT,
    "default_permissions": _TEXT,
    "readable_credentials": _texts,
    "allow_login_shell": _FLAG,
    "sandbox_workspace_write": {"writable_roots": _texts, "*": _FLAG},
    "openai_base_url": _url,
    "model_providers": {
        "*": {
            "name": _TEXT,
            "base_url": _url,
            "wire_api": _TEXT,
            "env_key": _VARIABLE,
            "request_max_retries": _NUMBER,
            "stream_max_retries": _NUMBER,
            "stream_idle_timeout_ms": _NUMBER,
            "max_output_tokens": _NUMBER,
        }
    },
    "mcp_servers": {
        "*": {
            "command": _matching(r"[^\s=]+"),
            "url": lambda value: _url(value, with_path=False),  # hosts put tokens in the path
            "enabled": _FLAG,
        }
    },
    "projects": {"*": {"trust_level": _TEXT, "chat_may_write": _FLAG}},
    "history": {"persistence": _matching("none|save-all")},
    "analytics": {"enabled": _FLAG},
    "features": {"*": _FLAG},
    "desktop": lambda value: _flags_and_numbers(value) if isinstance(value, dict) else None,
    "notice": {"*": _FLAG},
    "tui": {"theme": _TEXT, "status_line": _texts, "*": _FLAG},
}
_FILE: Rule = {**_SETTINGS, "profile": _TEXT, "profiles": {"*": _SETTINGS}}


def public(tree: JsonObject) -> JsonObject:
    shown = _shown(tree, _FILE)
    assert isinstance(shown, dict)
    return shown


def _shown(value: object, rule: Rule) -> object:
    if callable(rule):
        return rule(value)
    if not isinstance(value, dict):
        return None
    rules = ((name, rule.get(name) or rule.get("*")) for name in value)
    pairs = ((name, _shown(value[name], inner)) for name, inner in rules if inner)
    return {name: shown for name, shown in pairs if shown is not None}
