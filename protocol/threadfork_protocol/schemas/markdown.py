"""The tables of methods in the documentation."""

import re

from threadfork_protocol.schemas.kinds import Kinds, Method

_BEGIN, _END = "<!-- methods -->\n", "<!-- /methods -->"


def with_tables(page: str, kinds: Kinds) -> str:
    """The page, with a table for each kind of message between its two marker lines."""
    before, _, rest = page.partition(_BEGIN)
    _, found, after = rest.partition(_END)
    if not found:
        raise ValueError(f"the page needs a line {_BEGIN.strip()} and, after it, a line {_END}")
    tables = "".join(f"\n{_table(kind, methods)}\n" for kind, methods in kinds.items())
    return f"{before}{_BEGIN}{tables}\n{_END}{after}"


def _table(kind: str, methods: list[Method]) -> str:
    title = re.sub(r"(?<=.)([A-Z])", r" \1", kind).capitalize()
    columns = ["Method", "Params", *(["Result"] if methods[0].result else []), "Summary"]
    rows = [columns, ["---"] * len(columns), *map(_row, methods)]
    return "\n".join([f"### {title}s", "", *(f"| {' | '.join(row)} |" for row in rows)])


def _row(method: Method) -> list[str]:
    name = f"`{method.name}` (extension)" if method.extension else f"`{method.name}`"
    models = [f"`{model.__name__}`" for model in (method.params, method.result) if model]
    return [name, *models, method.summary.replace("|", "\\|")]
