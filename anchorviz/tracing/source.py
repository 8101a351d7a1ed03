"""A function's source code, split into the statements that a trace steps through."""

import ast
import functools
import inspect
import linecache
import re
from collections.abc import Callable, Iterator
from types import CodeType
from typing import NamedTuple

import torch

# A Chinese character before any assignment, call, string or trailing comment.
CHINESE_PROSE = re.compile(r"""[^=('"#]*[\u4e00-\u9fff]""")


class Statement(NamedTuple):
    """A simple statement, or the header of a compound statement."""

    lines: range  # indices into Source.lines
    reads: tuple[str, ...] = ()  # every name, attribute and subscript in it
    writes: tuple[str, ...] = ()  # `gt` in `gt = x` and in `gt[a] = x`
    returns: tuple[str, ...] = ()  # the source of each operand of `return a, b`
    body_lines: range | None = None  # of an `if`, `while` or `for` with its body on later lines
    condition: str = ""  # the source of the test of an `if` or `while`


def get_code_object(function: Callable[..., object]) -> CodeType:
    """Unwrap decorators, partials, methods and modules."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return get_code_object(function.func)
    if isinstance(function, torch.nn.Module):
        return get_code_object(function.forward)
    if not hasattr(function, "__code__"):
        type_name = type(function).__name__
        raise TypeError(
            f"function must be a Python function, got {type_name}. "
            "Pass the function and then its arguments: av.trace(f, x), not av.trace(f(x))."
        )
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        name = function.__name__
        raise TypeError(f"Cannot trace {name}: generators and coroutines are not supported.")
    return function.__code__


def find_definition(code: CodeType, file_source: str) -> ast.FunctionDef | ast.Lambda:
    name = code.co_name
    for node in ast.walk(ast.parse(file_source)):
        if isinstance(node, ast.FunctionDef) and node.name == name:
            first_node = node.decorator_list[0] if node.decorator_list else node
            if first_node.lineno == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            return node
    raise ValueError(
        f"The source of {name} cannot be found. Define it in a notebook cell or in a "
        "file, and import the file again if it has been edited."
    )


def iter_header_nodes(statement: ast.AST) -> Iterator[ast.AST]:
    """Yield a statement's nodes, except those of nested statements."""
    yield statement
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield from iter_header_nodes(child)


def get_root_name(node: ast.AST) -> str | None:
    """Return `conf` for `conf[image].view(-1)[mask]`."""
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def parse_statement(node: ast.stmt | ast.ExceptHandler | ast.Lambda, first_line: int) -> Statement:
    nodes = list(iter_header_nodes(node))
    is_compound = isinstance(getattr(node, "body", None), list) or isinstance(node, ast.Match)
    end_lines = [getattr(child, "end_lineno", 0) for child in (nodes[1:] if is_compound else nodes)]
    last_line = max([node.lineno, *end_lines])
    reads = [ast.unparse(child) for child in nodes if hasattr(child, "ctx")]
    comprehensions = [child for child in nodes if isinstance(child, ast.comprehension)]
    comprehension_nodes = [child for loop in comprehensions for child in ast.walk(loop)]
    stores = [child for child in nodes if isinstance(getattr(child, "ctx", None), ast.Store)]
    writes = [get_root_name(child) for child in stores if child not in comprehension_nodes]
    if isinstance(node, ast.For):  # an exhausted iterator assigns nothing
        writes = []
    returns, body_lines = [], None
    if isinstance(node, ast.Return) and node.value:
        returns = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
    if isinstance(node, ast.If | ast.While | ast.For) and node.body[0].lineno > last_line:
        body_end = node.body[-1].end_lineno or last_line
        body_lines = range(last_line + 1 - first_line, body_end + 1 - first_line)
    return Statement(
        range(node.lineno - first_line, last_line + 1 - first_line),
        tuple(dict.fromkeys(reads)),
        tuple(dict.fromkeys(filter(None, writes))),
        tuple(map(ast.unparse, returns)),
        body_lines,
        ast.unparse(node.test) if isinstance(node, ast.If | ast.While) else "",
    )


def get_indent_width(line: str) -> int:
    return len(line) - len(line.lstrip())


def format_comment(text: str) -> str:
    """Return a comment as a sentence, or "" if it is a marker or commented-out code."""
    # A Chinese sentence has no capital letter, and may start with a lowercase identifier.
    is_chinese = CHINESE_PROSE.match(text)
    if text[:1].islower() and not is_chinese:
        return ""
    period = "。" if is_chinese else "."
    return text + period if text[-1:].isalnum() else text


class Source:
    """The lines of one function, and the statement that each line belongs to."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.code = get_code_object(function)
        linecache.checkcache(self.code.co_filename)  # the file may have been edited and reloaded
        file_lines = linecache.getlines(self.code.co_filename)
        self.tree = find_definition(self.code, "".join(file_lines))
        self.first_line = self.tree.lineno
        lines = file_lines[self.first_line - 1 : self.tree.end_lineno]
        lines = [line.rstrip().expandtabs(4) for line in lines]
        indent = " " * get_indent_width(lines[0])
        self.lines = [line.removeprefix(indent) for line in lines]
        self.names = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        self.names.update(self.code.co_varnames)
        self.signature = Statement(parse_statement(self.tree, self.first_line).lines)
        self.statements: dict[int, Statement] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.stmt | ast.ExceptHandler) and node is not self.tree:
                self.add_statement(parse_statement(node, self.first_line))

    def add_statement(self, new: Statement) -> None:
        if old := self.statements.get(new.lines.start):  # `if x: y = 1` is one step
            lines = range(old.lines.start, max(old.lines.stop, new.lines.stop))
            new = Statement(lines, old.reads + new.reads, old.writes + new.writes, new.returns)
        self.statements |= dict.fromkeys(new.lines, new)

    def get_statement(self, line_number: int) -> Statement:
        """Return the statement at a 1-based line number of the file."""
        index = line_number - self.first_line
        if index in self.signature.lines:
            return self.statements.get(index, self.signature)
        return self.statements.get(index, Statement(range(index, index + 1)))

    def get_leading_comment(self, statement: Statement) -> str:
        """Return the sentence in the whole-line comment above a statement's block, or ""."""
        indent_width = get_indent_width(self.lines[statement.lines.start])
        for line in reversed(self.lines[: statement.lines.start]):
            if not line:
                break
            if line.lstrip().startswith("#") and get_indent_width(line) <= indent_width:
                return format_comment(line.lstrip("# "))
            indent_width = min(indent_width, get_indent_width(line))
        return ""

    def iter_index_variables(self) -> Iterator[tuple[str, int, str]]:
        """Yield (tensor name, axis, variable name) for each variable that is used as an index."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
                indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                for axis, index in enumerate(indices):
                    if isinstance(index, ast.Name):
                        yield node.value.id, axis, index.id
                    elif not isinstance(index, ast.Slice):
                        break  # after `...`, None or a mask, the position is not the axis
