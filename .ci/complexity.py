"""Checks with radon that few functions of the source have many branches, and none too many."""

import ast
import sys
from pathlib import Path

from radon.visitors import ComplexityVisitor

ROOT = Path(__file__).parent.parent
USUAL_LIMIT = 10
MOST_EXCEPTIONS = 10
HARD_LIMIT = 15


def functions_in(path):
    """Yield radon's measure of each function, also of the nested ones that `radon cc` omits."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            (function,) = ComplexityVisitor.from_ast(node).functions
            yield function


def main():
    complex_ones = []
    for path in sorted([*ROOT.glob("*.py"), *ROOT.glob("minutely/**/*.py")]):
        for function in functions_in(path):
            if function.complexity > USUAL_LIMIT:
                place = f"{path.relative_to(ROOT)}:{function.lineno}"
                print(f"{place}: {function.name} has a complexity of {function.complexity}")
                complex_ones.append(function)
    too_complex = [function for function in complex_ones if function.complexity > HARD_LIMIT]
    print(
        f"{len(complex_ones)} functions are over {USUAL_LIMIT} (at most {MOST_EXCEPTIONS} may be),"
        f" and {len(too_complex)} are over {HARD_LIMIT} (none may be)"
    )
    return 1 if too_complex or len(complex_ones) > MOST_EXCEPTIONS else 0


if __name__ == "__main__":
    sys.exit(main())
