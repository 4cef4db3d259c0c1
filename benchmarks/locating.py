"""How often `check_gradients` and `check_layer` point at the line where a fault was planted.

Run it from the repository's root: python -m benchmarks.locating [--held-out] [--other-kinds] [--misses]
"""

import argparse
import ast
import copy
import linecache
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinygrad_edu import verify

LEARNERS = Path(__file__).parent / "learners"
_OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.MatMult: ast.Mult}


class Mutant(NamedTuple):
    kind: str
    line: int
    text: str


class Outcome(NamedTuple):
    mutant: Mutant
    rank: int | None  # of the planted line among `.lines`, from 1
    crashed: bool
    seconds: float


def _expression(text: str, *nodes: ast.AST) -> ast.expr:
    return ast.parse(text.format(*(f"({ast.unparse(node)})" for node in nodes)), mode="eval").body


def slips(node: ast.AST, names: list[str]) -> Iterator[tuple[str, ast.AST]]:
    """The slips that learners make most."""
    if isinstance(node, ast.BinOp):
        yield from (("term dropped", side) for side in (node.left, node.right))
        if type(node.op) in _OPERATORS:
            yield "operator", ast.BinOp(node.left, _OPERATORS[type(node.op)](), node.right)
    if isinstance(node, ast.Attribute) and node.attr == "T":
        yield "transpose dropped", node.value
    if isinstance(node, ast.AugAssign):
        yield "= for +=", ast.Assign([node.target], node.value, lineno=0)
    if isinstance(node, ast.Assign | ast.AugAssign | ast.Return) and node.value:
        for kind, text in (("sign", "-{}"), ("factor", "2 * {}")):
            changed = copy.copy(node)
            changed.value = _expression(text, node.value)
            yield kind, changed
    if isinstance(node, ast.keyword) and node.arg == "axis" and isinstance(node.value, ast.Constant):
        yield "axis", ast.keyword("axis", ast.Constant(int(not node.value.value)))
    if isinstance(node, ast.Compare):
        flipped = ast.Lt() if isinstance(node.ops[0], ast.Gt | ast.GtE) else ast.Gt()
        yield "comparison", ast.Compare(node.left, [flipped], node.comparators)
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in names:
        yield from (("variable", ast.Name(name)) for name in names if name != node.id)


def other_slips(node: ast.AST, names: list[str]) -> Iterator[tuple[str, ast.AST]]:
    """Kinds that no repair undoes."""
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        yield "number off by one", ast.Constant(node.value + 1)
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in names:
        yield "squared", _expression("{} ** 2", node)
        yield "absolute value", _expression("np.abs({})", node)
        yield "reversed", _expression("{}[::-1]", node)
        yield "one minus", _expression("1 - {}", node)
    if isinstance(node, ast.Call) and len(node.args) == 1:
        yield "call dropped", node.args[0]
    if isinstance(node, ast.Call) and len(node.args) == 2:
        yield "arguments swapped", ast.Call(node.func, node.args[::-1], node.keywords)
    if isinstance(node, ast.Attribute) and node.attr in ("sum", "mean"):
        yield "sum for mean", ast.Attribute(node.value, "mean" if node.attr == "sum" else "sum")


def _replaced(line: str, old: Any, new: ast.AST) -> str:
    text = (
        f"({ast.unparse(new)})"
        if isinstance(new, ast.BinOp | ast.UnaryOp | ast.Compare)
        else ast.unparse(new)
    )
    return line[: old.col_offset] + text + line[old.end_col_offset :]


def mutants(source: str, kinds: Any) -> list[Mutant]:
    """Every way to change one line of the backward pass."""
    lines, tree = source.splitlines(), ast.parse(source)
    marks = [line.strip() for line in lines]
    start, end = marks.index("# backward"), marks.index("# end")
    found = {}
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        stored = [x for x in ast.walk(function) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
        for statement in ast.walk(function):
            if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
                continue
            n = statement.lineno
            if start < n <= end and n == statement.end_lineno and not marks[n - 1].endswith("# forward"):
                names = sorted({x.id for x in stored if x.lineno < n} | {x.arg for x in function.args.args})
                targets = [
                    x.value
                    for x in ast.walk(statement)
                    if isinstance(x, ast.Subscript) and isinstance(x.ctx, ast.Store)
                ]
                for node in (x for x in ast.walk(statement) if x not in targets):
                    for kind, new in kinds(node, names):
                        text = _replaced(lines[n - 1], node, new)
                        found[n, text] = Mutant(kind, n, text)
    return list(found.values())


def load(path: Path, mutant: Mutant | None = None) -> Any:
    """The `check` function of a learner's program, with one line changed."""
    lines, name = path.read_text(encoding="utf-8").splitlines(keepends=True), f"mutated_{path.name}"
    if mutant:
        lines[mutant.line - 1] = mutant.text + "\n"
    linecache.cache[name] = (0, None, lines, name)
    names: dict[str, Any] = {}
    exec(compile("".join(lines), name, "exec"), names)
    return names["check"]


def outcomes(path: Path, kinds: Any, count: int, seed: int) -> Iterator[Outcome]:
    """Check mutants, taking the kinds in turn, until `count` have run to the end with a wrong gradient."""
    rng, by_kind = np.random.default_rng(seed), dict[str, list[Mutant]]()
    found = mutants(path.read_text(encoding="utf-8"), kinds)
    for i in rng.permutation(len(found)):
        by_kind.setdefault(found[i].kind, []).append(found[i])
    for _, mutant in sorted((i, mutant) for some in by_kind.values() for i, mutant in enumerate(some)):
        check, start = load(path, mutant), time.process_time()
        try:
            check(np.random.default_rng(seed))
        except verify.Inconclusive:  # the change reached the loss too, as a write to a shared array does
            continue
        except verify.GradientError as error:
            rank = error.lines.index(mutant.line) + 1 if mutant.line in error.lines else None
            crashed = not str(error).startswith("Wrong gradient")
            yield Outcome(mutant, rank, crashed, time.process_time() - start)
            count -= not crashed
        if not count:
            return


def false_alarms(path: Path, seeds: int) -> int:
    """How many checks of the right program, on different draws of its data, do not pass."""
    alarms = 0
    for seed in range(seeds):
        try:
            load(path)(np.random.default_rng(seed))
        except (verify.GradientError, verify.Inconclusive) as error:
            print(f"false alarm: {path.stem}, seed {seed}: {error}")
            alarms += 1
    return alarms


def programs(held_out: bool) -> list[Path]:
    return sorted((LEARNERS / "held_out" if held_out else LEARNERS).glob("[a-z]*.py"))


def _row(title: str, found: list[Outcome]) -> str:
    first, three = sum(x.rank == 1 for x in found), sum(x.rank in (1, 2, 3) for x in found)
    slowest = max((x.seconds for x in found), default=0)
    return (
        f"{title:18} {len(found):4} faults, first {first:4}, among three {three:4}, slowest {slowest:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="use the programs that were kept back")
    parser.add_argument(
        "--other-kinds", action="store_true", help="plant stranger faults, such as an extra np.abs"
    )
    parser.add_argument("--each", type=int, default=40, help="wrong gradients for each program")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=50, help="checks of each right program")
    parser.add_argument("--misses", action="store_true", help="print the faults that were not named first")
    options = parser.parse_args()
    everything, paths = [], programs(options.held_out)
    for path in paths:
        found = list(
            outcomes(path, other_slips if options.other_kinds else slips, options.each, options.seed)
        )
        print(_row(path.stem, [x for x in found if not x.crashed]), flush=True)
        for x in found:
            if options.misses and x.rank != 1 and not x.crashed:
                print(f"    rank {x.rank}, line {x.mutant.line}, {x.mutant.kind}: {x.mutant.text.strip()}")
        everything += found
    print(_row("wrong gradients", [x for x in everything if not x.crashed]))
    print(_row("crashes", [x for x in everything if x.crashed]))
    alarms = sum(false_alarms(path, options.draws) for path in paths)
    print(f"{alarms} false alarms in {len(paths) * options.draws} checks of right programs")


if __name__ == "__main__":
    main()
