"""Writes `threadfork_client/sync.pyi` from the async classes. Run it after changing one."""

import ast
import re
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent / "threadfork_client"
STUB = PACKAGE / "sync.pyi"
WRAPPED = ("TurnHandle", "ThreadHandle", "Client", "spawn", "connect")
HEADER = """# Written by clients/python/write_stub.py. Do not edit.
from contextlib import AbstractContextManager
from threadfork_client.threads import TurnOptions
from threadfork_client.turns import TurnEvent
"""
WHAT_DIFFERS = {
    r"(?s)@asynccontextmanager\n(.*?)AsyncIterator": r"\1AbstractContextManager",
    r"async def __anext__\(self\) -> TurnEvent": "def __iter__(self) -> Iterator[TurnEvent]",
    r"async def": "def",
    r"AsyncIterator": "Iterator",
    r"AsyncGenerator\[(\w+), None\]": r"Iterator[\1]",
}
ATTRIBUTES = {
    "ThreadHandle": "id: str; info: threads.Thread; opened: opening.ThreadStartResponse | None"
}


def declaration(node: ast.stmt) -> str:
    """A function's signature or a class's public signatures, or nothing."""
    match node:
        case ast.ClassDef():
            members = [ATTRIBUTES.get(node.name, ""), *map(declaration, node.body)]
            return f"class {node.name}:\n" + re.sub(r"(?m)^", "    ", "\n".join(members))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            hidden = node.name.startswith("_") and node.name != "__anext__"
            node.body = [ast.Expr(ast.Constant(...))]
            return "" if hidden or node.name == "notifications" else ast.unparse(node)
    return ""


def stub() -> str:
    imports, text = HEADER, ""
    for module in ("turns", "threads", "client"):
        for node in ast.parse((PACKAGE / f"{module}.py").read_text()).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                node.names = [alias for alias in node.names if alias.name not in WRAPPED]
                imports += f"{ast.unparse(node)}\n"
            elif getattr(node, "name", "") in WRAPPED:
                text += f"{declaration(node)}\n"
    for pattern, replacement in WHAT_DIFFERS.items():
        text = re.sub(pattern, replacement, text)
    text = imports + text
    for step in (["check", "--fix-only"], ["format"]):  # drops the imports that are not used
        ruff = [sys.executable, "-m", "ruff", *step, "-q", "--stdin-filename", str(STUB)]
        text = subprocess.check_output(ruff, input=text, text=True)
    return text


if __name__ == "__main__":
    STUB.write_text(stub())
