"""The settings that a client may see. Any value may be a secret, so only listed ones are shown."""

import math
import re
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from threadfork.config.secrecy import VARIABLE_NAME
from threadfork.jsontext import JsonObject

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
    "fork": {"max_parent_tokens": _NUMBER, "on_too_large": _TEXT},
    "workspaces": {"root": _TEXT, "snapshots": _FLAG},
    "model_auto_compact_token_limit": _NUMBER,
    "model_reasoning_effort": _matching(".+"),
    "plan_mode_reasoning_effort": _matching(".+"),
    "model_reasoning_summary": _TEXT,
    "model_verbosity": _matching("low|medium|high"),
    "review_model": _TEXT,
    "service_tier": _TEXT,
    "thread_unload_delay_secs": _NUMBER,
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
    "projects": {"*": {"trust_level": _TEXT}},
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
