"""The `when` of a job: a small expression on a flow's variables."""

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
MAX_LENGTH, MAX_PARTS = 1000, 200
NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?\s*", re.ASCII)
# DolphinScheduler's spelling. Quoted text is matched too, so that what is inside it stays as it is.
DOLPHIN = re.compile(
    r"""(["']?)\$\{(\w+)\}\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|&&|\|\||[=!]==?|!"""
)
SYMBOLS = {"&&": " and ", "||": " or ", "!": " not ", "===": "==", "!==": "!="}
WORDS = {"true": True, "false": False}


class Text(str):
    """Text, since commands print text; but "0" and "false" are false, and digits compare as numbers."""

    def __bool__(self) -> bool:
        return (
            _number(self) != 0
            if NUMBER.fullmatch(self)
            else self.strip().lower() not in ("", "false")
        )


def _number(value: object) -> Decimal:
    if isinstance(value, bool) or not (isinstance(value, Decimal) or NUMBER.fullmatch(str(value))):
        raise ValueError(f"{quoted(value)} is not a number")
    return Decimal(str(value).strip())


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Two values as a person means them. Beside a quoted text, a variable stays text."""
    if isinstance(left, bool) or isinstance(right, bool):
        return bool(left), bool(right)
    if isinstance(left, str) and isinstance(right, str):
        both_variables = isinstance(left, Text) and isinstance(right, Text)
        if not (both_variables and NUMBER.fullmatch(left) and NUMBER.fullmatch(right)):
            return left, right
    return _number(left), _number(right)


def _equal(left: Any, right: Any) -> bool:
    try:
        return bool(operator.eq(*_comparable(left, right)))
    except ValueError:
        return False


def _contained(item: Any, whole: Any) -> bool:
    return (
        any(_equal(item, one) for one in whole)
        if isinstance(whole, list)
        else str(item) in str(whole)
    )


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def order(left: Any, right: Any) -> Any:
        # Nobody means "9" > "10", with or without the quotes.
        numeric = NUMBER.fullmatch(str(left)) and NUMBER.fullmatch(str(right))
        return (
            compare(_number(left), _number(right))
            if numeric
            else compare(*_comparable(left, right))
        )

    return order


def _arithmetic(calculate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: calculate(*map(_number, values))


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
    if text is not None and not is_default(text):
        _parse(text)


def holds(text: str, variables: Mapping[str, Variable]) -> bool:
    """Raises a Refusal with the reason if the variables do not suit the expression."""
    import simpleeval

    names = {name: Text(as_text(variable.value)) for name, variable in variables.items()} | WORDS
    evaluator = simpleeval.SimpleEval(OPERATORS, {}, names)
    evaluator.nodes[ast.List] = evaluator.nodes[ast.Tuple] = lambda node: [
        evaluator.eval(text, item) for item in node.elts
    ]
    try:
        return bool(evaluator.eval(text, _parse(text)))
    except simpleeval.NameNotDefined as error:
        problem = f"no earlier job set the variable {quoted(error.name)}"
    except ValueError as error:
        problem = (
            "a variable is not a number"
            if any(each.secrets for each in variables.values())
            else str(error)
        )
    except ArithmeticError:
        problem = "it divides by zero, or a number is too large"
    raise Refusal(f"when {quoted(text)}: {problem}")


@lru_cache(maxsize=256)
def _parse(text: str) -> ast.expr:
    try:
        tree = (
            ast.parse(DOLPHIN.sub(_as_python, text).strip(), mode="eval").body
            if len(text) <= MAX_LENGTH
            else None
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    parts = list(ast.walk(tree)) if tree else []
    if tree and len(parts) <= MAX_PARTS and all(map(_is_allowed, parts)):
        return tree
    raise Refusal(
        f"cannot read when {quoted(text)}; write a comparison of variables, numbers and quoted text, "
        f'such as "rows > 0 and kind == \'full\'", or "else" (at most {MAX_LENGTH} characters, {MAX_PARTS} parts)',
        field="when",
    )


def _as_python(match: re.Match[str]) -> str:
    return f" {match[2]} " if match[2] else SYMBOLS.get(match[0], match[0])


def _is_allowed(part: ast.AST) -> bool:
    if isinstance(part, ast.Constant):
        return isinstance(part.value, str | int | float)
    return isinstance(part, SYNTAX) or type(part) in OPERATORS
