"""Reads the YAML between the two `---` lines at the top of a Markdown file."""

import json
import re
from pathlib import Path

from threadfork import limits
from threadfork.files.access import open_regular, plain_text, refusing
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal

_BLOCK = r"(?sm)(\s*)---[ \t]*(\n(?:.*?\n)??)---[ \t]*$"
_PROSE_WITH_COLON = r"(?m)^( *[\w-]+: +)([^\s\"'|>\[{].*:(?: .*)?)$"


def read_front_matter(path: Path) -> JsonObject:
    """Every scalar is a string, so that `name: no` is a name. Raises Refusal."""
    with refusing("read", path), open_regular(path, "rb") as file:
        head = file.read(limits.FRONT_MATTER_BYTES)
    block = re.match(_BLOCK, plain_text(head))
    if block is None:
        size = f"{limits.FRONT_MATTER_BYTES // limits.KIB} KiB"
        raise invalid(f"it must begin with YAML front matter, up to {size}, between two --- lines")
    if "\ufffd" in block[2]:
        raise invalid("the front matter is not UTF-8; save the file as UTF-8")
    fields = _parse("\n" * block[1].count("\n") + block[2])
    if not isinstance(fields, dict):
        raise invalid("the front matter must be `key: value` lines")
    return fields


def invalid(problem: str) -> Refusal:
    return Refusal("invalid-front-matter", problem)


def _parse(text: str) -> object:
    import yaml

    try:
        try:
            return yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError:
            # `description: Use when: ...` is not YAML, but it is common and can mean one thing.
            quoted = re.sub(_PROSE_WITH_COLON, lambda line: line[1] + json.dumps(line[2]), text)
            return yaml.load(quoted, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise invalid(f"invalid YAML{where}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise invalid(f"invalid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise invalid("the front matter is nested too deeply") from None
