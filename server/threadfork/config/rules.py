"""Reads command rules from `rules/*.rules`, and from `[rules]` in `requirements.toml`.

A rules file is Starlark. Python's parser reads it, and `_Interpreter` evaluates a subset of the
language. Anything outside that subset is an error, because a skipped line could be a restriction.
"""

import ast
import io
import operator
import os
import re
import shlex
import tokenize
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from inspect import Parameter, Signature
from itertools import count, pairwise
from pathlib import Path
from typing import Any, Literal

from threadfork import limits
from threadfork.config.toml_file import ConfigError, read_text

Decision = Literal["allow", "prompt", "forbidden"]


@dataclass(frozen=True, slots=True)
class Rule:
    """A decision for the commands that begin with certain words."""

    pattern: tuple[tuple[str, ...], ...]  # for each word, its alternatives
    decision: Decision
    justification: str = ""
    ignores_case: bool = False
    keeps_sandbox: bool = False  # an `allow` that spares the question only, and only in a sandbox

    def matches(self, words: Sequence[str]) -> bool:
        return len(words) >= len(self.pattern) and all(
            word.lower() in map(str.lower, choices) if self.ignores_case else word in choices
            for word, choices in zip(words, self.pattern, strict=False)
        )


@dataclass(frozen=True, slots=True)
class Rules:
    """All that some rules files say. `a + b` holds the rules of both."""

    commands: tuple[Rule, ...] = ()
    # From `host_executable`: a program's name and its paths. The last entry for a name holds.
    executables: tuple[tuple[str, tuple[str, ...]], ...] = ()
    restricted_hosts: tuple[str, ...] = ()  # of each `network_rule` that denies or prompts

    def __add__(self, other: "Rules") -> "Rules":
        return Rules(
            self.commands + other.commands,
            self.executables + other.executables,
            self.restricted_hosts + other.restricted_hosts,
        )

    def only(self, wanted: Callable[[Rule], bool]) -> "Rules":
        return replace(self, commands=tuple(filter(wanted, self.commands)))


def read_rules(folders: Sequence[Path]) -> Rules:
    """The rules of every `*.rules` file in these folders. A missing folder has none."""
    paths = (path for folder in folders for path in _rules_files(folder))
    return sum((_evaluate_file(read_text(path), path) for path in paths), Rules())


def rules_from_requirements(table: object, path: Path) -> Rules:
    """The rules of an administrator's `[rules]` table, which can only restrict."""
    match table:
        case {"prefix_rules": list(entries), **others} if not others:
            rules = []
            for index, entry in enumerate(entries):
                try:
                    rules.append(_required_rule(entry))
                except ValueError as error:
                    raise ConfigError(str(error), path, key=f"rules.prefix_rules.{index}") from None
            return Rules(tuple(rules))
    raise ConfigError("should hold a list `prefix_rules`, and nothing else", path, key="rules")


def _required_rule(entry: object) -> Rule:
    if not isinstance(entry, dict) or not isinstance(entry.get("pattern"), list):
        raise ValueError("should be a table with a list `pattern`")
    if unknown := entry.keys() - {"pattern", "decision", "justification", "canonical_matching"}:
        raise ValueError(f"`{min(unknown)}` is not a key of a rule")
    if entry.get("decision") not in ("prompt", "prompt-user", "forbidden"):
        raise ValueError("`decision` should be 'prompt', 'prompt-user' or 'forbidden'")
    pattern = []
    for word in entry["pattern"]:
        match word:
            case {"token": str() as choices} | {"any_of": list() as choices} if len(word) == 1:
                pattern.append(choices)
            case _:
                raise ValueError("each word of `pattern` should have either `token` or `any_of`")
    decision = entry["decision"].removesuffix("-user")  # every prompt of ours goes to the user
    return _rule(**entry | {"pattern": pattern, "decision": decision})


def _rules_files(folder: Path) -> Iterator[Path]:
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise ConfigError(error.strerror or "cannot be read", folder) from None
    for name in names:
        # Emacs and macOS leave files with these beginnings beside the real ones.
        if name.endswith(".rules") and not name.startswith((".#", "._")):
            if not os.path.exists(folder / name):
                raise ConfigError("leads to no file that can be read", folder / name)
            yield folder / name


def _rule(
    pattern: Any,
    decision: Any = "allow",
    match: Any = (),
    not_match: Any = (),
    justification: Any = "",
    canonical_matching: Any = False,
    keep_sandbox: Any = False,
) -> Rule:
    """Check the arguments of `prefix_rule`, with its examples, and make the rule."""
    if not pattern or not isinstance(pattern, list):
        raise ValueError('`pattern` should be a list of words, such as ["git", "push"]')
    if decision not in ("allow", "prompt", "forbidden"):
        raise ValueError("`decision` should be 'allow', 'prompt' or 'forbidden'")
    if not isinstance(justification, str) or not isinstance(canonical_matching, bool):
        raise ValueError("`justification` should be a string, and `canonical_matching` a boolean")
    if not isinstance(keep_sandbox, bool) or (keep_sandbox and decision != "allow"):
        raise ValueError("`keep_sandbox` should be a boolean, and goes only with 'allow'")
    choices = (_words([word] if isinstance(word, str) else word, "pattern") for word in pattern)
    rule = Rule(tuple(choices), decision, justification.strip(), canonical_matching, keep_sandbox)
    for program, *rest in _examples(match, "match"):
        if not any(rule.matches([name, *rest]) for name in (program, os.path.basename(program))):
            raise ValueError(f"the rule misses its `match` example {shlex.join([program, *rest])}")
    for words in _examples(not_match, "not_match"):
        if rule.matches(words):
            raise ValueError(f"the rule matches its `not_match` example {shlex.join(words)}")
    return rule


def _examples(examples: object, name: str) -> Iterator[tuple[str, ...]]:
    for example in _items(examples):
        yield _words(shlex.split(example) if isinstance(example, str) else example, name)


def _words(words: object, name: str) -> tuple[str, ...]:
    if not words or not isinstance(words, list) or not all(isinstance(w, str) for w in words):
        raise ValueError(f"`{name}` should hold only strings and non-empty lists of strings")
    return tuple(words)


def _items(value: object) -> list[Any]:
    """The items of a collection. In Starlark, a string is none."""
    if not isinstance(value, list | tuple | dict | range):
        raise ValueError(f"a list is needed here, not {value!r:.40}")
    return list(value)


@lru_cache(limits.RULES_FILES_CACHED)
def _evaluate_file(text: str, path: Path) -> Rules:
    interpreter = _Interpreter()
    try:
        return interpreter.run_file(_parse(text, path))
    except (ValueError, TypeError, OverflowError) as error:
        problem = re.sub(r"^[\w.<>]+\(\)", "this call", str(error))  # hide our own names
    except LookupError as error:
        problem = f"there is no such item ({error})"
    except (RecursionError, MemoryError):  # the parser reports its own limit as a MemoryError
        problem = "is nested too deeply"
    raise ConfigError(problem, path, interpreter.line)


def _parse(text: str, path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as "\d"
            module = ast.parse(text)
            tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    except SyntaxError as error:
        raise ConfigError(error.msg, path, error.lineno) from None
    # Python would read ["rm" "-rf"] as one word, and that rule would never match.
    significant = (token for token in tokens if token.type not in (tokenize.NL, tokenize.COMMENT))
    for first, second in pairwise(significant):
        ends, begins = tokenize.tok_name[first.type], tokenize.tok_name[second.type]
        if ends in ("STRING", "FSTRING_END") and begins in ("STRING", "FSTRING_START"):
            raise ConfigError("a comma is missing between two strings", path, first.end[0])
    return module


_Scope = ChainMap[str, Any]
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "enumerate": lambda items, start=0: list(enumerate(_items(items), start)),
    "len": len,
    "list": lambda items=(): _items(items),
    "range": range,
    "sorted": lambda items: sorted(_items(items)),
    "str": lambda value: str(value),
    "zip": lambda *lists: list(zip(*map(_items, lists), strict=False)),
}
# None of these can return much more than it was given, or reach an object of Python's.
_METHODS: dict[type, tuple[str, ...]] = {
    str: ("endswith", "lower", "split", "startswith", "strip", "upper"),
    list: ("append", "extend"),
    dict: ("get",),
}


class _Interpreter:
    """Evaluates one rules file in a bounded number of steps, and collects what it declares."""

    def __init__(self) -> None:
        self.line: int | None = None
        self._steps_left = limits.RULES_STEPS
        self._commands: list[Rule] = []
        self._executables: dict[str, tuple[str, ...]] = {}
        self._restricted_hosts: list[str] = []

    def run_file(self, module: ast.Module) -> Rules:
        declarations = {
            "prefix_rule": self._prefix_rule,
            "host_executable": self._host_executable,
            "network_rule": self._network_rule,
        }
        if self._run(module.body, ChainMap({}, _FUNCTIONS | declarations)):
            raise ValueError("this statement is outside any loop or function")
        executables = tuple(self._executables.items())
        return Rules(tuple(self._commands), executables, tuple(self._restricted_hosts))

    def _prefix_rule(self, *args: object, **named: object) -> None:
        self._commands.append(_rule(*args, **named))

    def _host_executable(self, name: str, paths: object) -> None:
        for path in _items(paths):
            if not os.path.isabs(path) or os.path.basename(path) != name:
                raise ValueError(f"{path!r} should be an absolute path that ends in {name!r}")
        self._executables[str(name)] = tuple(_items(paths))

    def _network_rule(
        self, host: str, protocol: str, decision: str, justification: str = ""
    ) -> None:
        if decision not in ("allow", "prompt", "deny", "forbidden"):
            raise ValueError("`decision` should be 'allow', 'prompt', 'deny' or 'forbidden'")
        if decision != "allow":
            self._restricted_hosts.append(str(host))

    def _run(self, block: Sequence[ast.stmt], scope: _Scope) -> ast.stmt | None:
        """Run statements. Returns the `break`, `continue` or `return` that cut them short."""
        for statement in block:
            self.line = statement.lineno
            self._charge(None)
            match statement:
                case ast.Expr(value):
                    self._value(value, scope)
                case ast.Assign([target], value):
                    self._assign(target, self._value(value, scope), scope)
                case ast.AugAssign(ast.Name(name) as target, ast.Add(), value):
                    old, more = self._value(target, scope), self._value(value, scope)
                    old += _items(more) if isinstance(old, list) else more
                    scope[name] = old
                case ast.If(test, body, otherwise):
                    if jump := self._run(body if self._value(test, scope) else otherwise, scope):
                        return jump
                case ast.For(target, items, body, []):
                    for item in _items(self._value(items, scope)):
                        self._assign(target, item, scope)
                        match self._run(body, scope):
                            case ast.Break():
                                break
                            case ast.Return() as jump:
                                return jump
                case ast.FunctionDef(decorator_list=[], args=ast.arguments(posonlyargs=[])):
                    scope[statement.name] = self._function(statement, scope)
                case ast.Break() | ast.Continue() | ast.Return():
                    return statement
                case ast.Pass():
                    pass
                case _:
                    raise _unsupported(statement)
        return None

    def _assign(self, target: ast.expr, value: object, scope: _Scope) -> None:
        self._charge(None)
        match target:
            case ast.Name(name):
                scope[name] = value
            case ast.Tuple(targets) | ast.List(targets) if len(targets) == len(_items(value)):
                for each, item in zip(targets, _items(value), strict=True):
                    self._assign(each, item, scope)
            case ast.Tuple() | ast.List():
                raise ValueError("there should be as many values as names")
            case _:
                raise _unsupported(target)

    def _function(self, definition: ast.FunctionDef, scope: _Scope) -> Callable[..., object]:
        def parameter(arg: ast.arg, kind: Any, default: ast.expr | None = None) -> Parameter:
            self._charge(None)
            value = self._value(default, scope) if default else Parameter.empty
            return Parameter(arg.arg, kind, default=value)

        def call(*args: object, **named: object) -> object:
            bound = signature.bind(*args, **named)
            bound.apply_defaults()
            self._charge(bound.arguments)
            inner = scope.new_child(bound.arguments)
            match self._run(definition.body, inner):
                case ast.Return(value):
                    return value and self._value(value, inner)
                case None:
                    return None
            raise ValueError("this statement is outside any loop")

        spec = definition.args
        defaults = [*[None] * (len(spec.args) - len(spec.defaults)), *spec.defaults]
        groups = (
            (Parameter.POSITIONAL_OR_KEYWORD, spec.args, defaults),
            (Parameter.VAR_POSITIONAL, [spec.vararg], [None]),
            (Parameter.KEYWORD_ONLY, spec.kwonlyargs, spec.kw_defaults),
            (Parameter.VAR_KEYWORD, [spec.kwarg], [None]),
        )
        signature = Signature(
            [
                parameter(arg, kind, default)
                for kind, args, values in groups
                for arg, default in zip(args, values, strict=True)
                if arg
            ]
        )
        return call

    def _charge(self, value: Any) -> Any:
        """Take steps for a value and all that it holds, so that no value can grow unpaid."""
        waiting = [value]
        while waiting and self._steps_left >= 0:
            self._steps_left -= 1
            match waiting.pop():
                case str(text):
                    self._steps_left -= len(text) // limits.RULES_STEP_CHARS
                case range() as numbers:
                    self._steps_left -= len(numbers)
                case list(items) | tuple(items):
                    waiting += items
                case dict(items):
                    waiting += items.items()
        if self._steps_left < 0:
            raise ValueError("takes too many steps to evaluate")
        return value

    def _value(self, node: ast.expr, scope: _Scope) -> Any:
        return self._charge(self._compute(node, scope))

    def _compute(self, node: ast.expr, scope: _Scope) -> object:
        def value(part: ast.expr | None) -> Any:
            return part and self._value(part, scope)

        match node:
            case ast.Constant(str() | int() | None as constant):
                return constant
            case ast.Name(name):
                if name not in scope:
                    raise ValueError(f"`{name}` is not defined")
                return scope[name]
            case ast.List(items):
                return [value(item) for item in items]
            case ast.Tuple(items):
                return tuple(value(item) for item in items)
            case ast.Dict(keys, items) if all(keys):
                table = dict(zip(map(value, keys), map(value, items), strict=True))
                if len(table) < len(keys):
                    raise ValueError("a key of this dictionary is repeated")
                return table
            case ast.ListComp(item, loops):
                return [self._value(item, each) for each in self._loop(loops, scope.new_child())]
            case ast.JoinedStr(parts):
                return "".join(map(value, parts))
            case ast.FormattedValue(part, -1, None):
                return str(value(part))
            case ast.BinOp(left, ast.Add(), right):
                return value(left) + value(right)
            case ast.BinOp(left, ast.Mod(), right):
                template, args = value(left), value(right)
                if isinstance(template, str) and not re.search("%[^sd]", template):
                    return template % args
            case ast.UnaryOp(ast.Not(), operand):
                return not value(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BoolOp(kind, operands):
                for result in map(value, operands):
                    if bool(result) == isinstance(kind, ast.Or):
                        break
                return result
            case ast.Compare(left, [kind], [right]) if type(kind) in _COMPARISONS:
                return _COMPARISONS[type(kind)](value(left), value(right))
            case ast.IfExp(test, then, otherwise):
                return value(then if value(test) else otherwise)
            case ast.Subscript(whole, ast.Slice(start, stop, step)):
                return value(whole)[value(start) : value(stop) : value(step)]
            case ast.Subscript(whole, key):
                return value(whole)[value(key)]
            case ast.Attribute(owner, name) if method := self._method(value(owner), name):
                return method
            case ast.Call(function, positional, keywords):
                called, args = value(function), []
                named: dict[str, object] = {}
                for arg in positional:
                    args += _items(value(arg.value)) if type(arg) is ast.Starred else [value(arg)]
                for keyword in keywords:
                    given = value(keyword.value)
                    more = {keyword.arg: given} if keyword.arg else given
                    named = self._charge(dict(**named, **more))  # refuses a name given twice
                self.line = node.lineno
                return called(*args, **named)
        raise _unsupported(node)

    def _loop(self, loops: Sequence[ast.comprehension], scope: _Scope) -> Iterator[_Scope]:
        """The scope of a comprehension, once for each of its items."""
        first, *rest = loops
        for item in _items(self._value(first.iter, scope)):
            self._assign(first.target, item, scope)
            if all(self._value(test, scope) for test in first.ifs):
                yield from self._loop(rest, scope) if rest else [scope]

    def _method(self, owner: Any, name: str) -> Callable[..., object] | None:
        match owner, name:
            case dict(), "items" | "keys" | "values":
                return lambda: list(getattr(owner, name)())
            case str(), "join":
                return lambda items: owner.join(
                    [self._charge((owner, x))[1] for x in _items(items)]
                )
            case str(), "format":
                return lambda *args, **named: self._format(owner, args, named)
        return getattr(owner, name) if name in _METHODS.get(type(owner), ()) else None

    def _format(self, template: str, args: Sequence[object], named: dict[str, object]) -> str:
        """Fill in `{}`, `{0}` and `{name}`. Python's own method would follow attributes too."""
        numbers = count()

        def filled(field: re.Match[str]) -> str:
            if field[1] is None:
                return field[0][0]
            key = field[1] or str(next(numbers))
            return str(self._charge(args[int(key)] if key.isdigit() else named[key]))

        return re.sub(r"\{\{|\}\}|\{([^{}]*)\}", filled, template)


def _unsupported(node: ast.AST) -> ValueError:
    shown = ast.unparse(node).partition("\n")[0]
    return ValueError(f"`{shown:.60}` is outside the part of Starlark that threadfork reads")
