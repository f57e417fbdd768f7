"""The `when` of a job: a small expression on a flow's variables.

Python parses it, and simpleeval evaluates it with the operators below. A variable is nearly always
text, since commands print text, so those operators read digits as numbers.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from minutely.core.variables import as_text
from minutely.errors import Refusal, quoted
from minutely.store.rows import Variable

DEFAULT_BRANCH = "else"
MAX_LENGTH = 1000
MAX_PARTS = 200
NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?\s*", re.ASCII)
# This finds DolphinScheduler's spelling, which is rewritten as Python's.
DOLPHIN = re.compile(
    r"""
      (?P<quote>["']?) \$\{ (?P<variable>\w+) \} (?P=quote)
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'  # Quoted text is matched so that it stays as it is.
    | && | \|\| | [=!]==? | !
    """,
    re.VERBOSE,
)
SYMBOLS = {"&&": " and ", "||": " or ", "!": " not ", "===": "==", "!==": "!="}
WORDS = {"true": True, "false": False}


class Text(str):
    """The value of a variable, as against quoted text. "", "0" and "false" are false."""

    def __bool__(self) -> bool:
        if _is_number(self):
            return _number(self) != 0
        return self.strip().lower() not in ("", "false")


def _is_number(value: object) -> bool:
    return isinstance(value, Decimal) or bool(NUMBER.fullmatch(str(value)))


def _number(value: object) -> Decimal:
    if not _is_number(value):
        raise ValueError(f"{quoted(value)} is not a number")
    return Decimal(str(value).strip())


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Two values as the same type. Beside a quoted text, a variable stays text."""
    if isinstance(left, bool) or isinstance(right, bool):
        return bool(left), bool(right)
    if isinstance(left, str) and isinstance(right, str):
        both_variables = isinstance(left, Text) and isinstance(right, Text)
        if not (both_variables and _is_number(left) and _is_number(right)):
            return left, right
    return _number(left), _number(right)


def _equal(left: Any, right: Any) -> bool:
    try:
        left, right = _comparable(left, right)
    except ValueError:
        return False  # A word is not equal to any number.
    return bool(left == right)


def _contained(item: Any, whole: Any) -> bool:
    if isinstance(whole, list):
        return any(_equal(item, each) for each in whole)
    return str(item) in str(whole)


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def order(left: Any, right: Any) -> Any:
        # Nobody means "9" > "10", with or without the quotes.
        if _is_number(left) and _is_number(right):
            return compare(_number(left), _number(right))
        return compare(*_comparable(left, right))

    return order


def _arithmetic(calculate: Callable[..., Any]) -> Callable[..., Any]:
    def on_numbers(*values: Any) -> Any:
        return calculate(*[_number(value) for value in values])

    return on_numbers


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Eq: _equal,
    ast.NotEq: lambda left, right: not _equal(left, right),
    ast.In: _contained,
    ast.NotIn: lambda item, whole: not _contained(item, whole),
    ast.Not: operator.not_,
    ast.Lt: _ordering(operator.lt),
    ast.LtE: _ordering(operator.le),
    ast.Gt: _ordering(operator.gt),
    ast.GtE: _ordering(operator.ge),
    ast.Add: _arithmetic(operator.add),
    ast.Sub: _arithmetic(operator.sub),
    ast.Mult: _arithmetic(operator.mul),
    ast.Div: _arithmetic(operator.truediv),
    ast.Mod: _arithmetic(operator.mod),
    ast.USub: _arithmetic(operator.neg),
}
SYNTAX = (
    ast.BoolOp,
    ast.And,
    ast.Or,
    ast.Compare,
    ast.BinOp,
    ast.UnaryOp,
    ast.Name,
    ast.Load,
    ast.List,
    ast.Tuple,
)


def is_default(text: str | None) -> bool:
    return text is not None and text.strip() == DEFAULT_BRANCH


def check(text: str | None) -> None:
    """Refuse a condition that cannot be read."""
    if text is not None and not is_default(text):
        _parse(text)


def holds(text: str, variables: Mapping[str, Variable]) -> bool:
    """Evaluate a condition. Raises a Refusal with the reason if the variables do not suit it."""
    import simpleeval  # Most daemons never need it.

    names = {name: Text(as_text(variable.value)) for name, variable in variables.items()}
    evaluator = simpleeval.SimpleEval(OPERATORS, functions={}, names=names | WORDS)

    def evaluate_items(node: ast.List | ast.Tuple) -> list[Any]:
        return [evaluator.eval(text, item) for item in node.elts]

    evaluator.nodes[ast.List] = evaluate_items
    evaluator.nodes[ast.Tuple] = evaluate_items
    try:
        return bool(evaluator.eval(text, _parse(text)))
    except simpleeval.NameNotDefined as error:
        problem = f"no earlier job set the variable {quoted(error.name)}"
    except ValueError as error:
        # The error quotes the value, which may be a secret.
        has_secrets = any(variable.secrets for variable in variables.values())
        problem = "a variable is not a number" if has_secrets else str(error)
    except ArithmeticError:
        problem = "it divides by zero, or a number is too large"
    raise Refusal(f"when {quoted(text)}: {problem}")


@lru_cache(maxsize=256)
def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise _unreadable(text)
    try:
        tree = ast.parse(DOLPHIN.sub(_as_python, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _unreadable(text) from None
    parts = list(ast.walk(tree))
    if len(parts) > MAX_PARTS or not all(_is_allowed(part) for part in parts):
        raise _unreadable(text)
    return tree


def _unreadable(text: str) -> Refusal:
    message = (
        f"cannot read when {quoted(text)}; write a comparison of variables, numbers and quoted "
        f"""text, such as "rows > 0 and kind == 'full'", or "else" """
        f"(at most {MAX_LENGTH} characters, {MAX_PARTS} parts)"
    )
    return Refusal(message, field="when")


def _as_python(match: re.Match[str]) -> str:
    if match["variable"]:
        return f" {match['variable']} "
    return SYMBOLS.get(match[0], match[0])


def _is_allowed(part: ast.AST) -> bool:
    if isinstance(part, ast.Constant):
        return isinstance(part.value, str | int | float)
    return isinstance(part, SYNTAX) or type(part) in OPERATORS
