"""The program's constants, and their roles. A name labels a constant, but never selects a rule."""

import re
from functools import lru_cache
from typing import NamedTuple

from agent.serialization.recordings import Recording
from agent.tracing.graph import NO_NODE, READS, Graph, LinearForm
from agent.tracing.update_samples import is_close

_MAX_SUBGRAPH_NODES = 200
_SCHEDULE_PARAMETER_PATTERN = r"decay|anneal|(^|_)(min|max|end|final)(_|$)|dec$"
_ROLE_PATTERNS = {
    "alpha": r"alpha|alfa|α|learn\w*rate|step_?size|^(lr|eta|l_rate)$",
    "gamma": r"gamma|γ|discount",
    "epsilon": r"(?<!st)eps(?!ode)|ε|explor",
}


class Constant(NamedTuple):
    name: str  # Its source text, or "" if no expression has its value.
    value: float
    node: int = NO_NODE

    @property
    def role(self) -> str:
        return infer_role(self.name)

    def __str__(self) -> str:
        is_literal = not re.search(r"[^\W\d]", self.name)
        return f"{self.value:.6g}" if is_literal else f"{self.name} ({self.value:.6g})"


@lru_cache(4096)
def infer_role(name: str) -> str:
    """Return "alpha", "gamma" or "epsilon" for the variable `name`, else ""."""
    identifier = re.sub(r"^.*\['(\w+)'\]$", r"\1", name).rpartition(".")[2].lower()
    if not identifier.isidentifier() or re.search(_SCHEDULE_PARAMETER_PATTERN, identifier):
        return ""
    roles = (role for role, pattern in _ROLE_PATTERNS.items() if re.search(pattern, identifier))
    return next(roles, "")


def list_factors(graph: Graph, form: LinearForm, follows_reads: bool = False) -> list[Constant]:
    """Return the numbers in (0, 1] that `form` is computed from, with plain variables first."""
    operands = {item for tick in form.weights for item in graph.get_operands(tick)}
    terms = {item for term in form.terms for item in graph.get_operands(term.node)}
    factors: dict[tuple[str, float], Constant] = {}
    for root in sorted(operands - set(form.weights) - terms | set(form.addends)):
        for _, tick in zip(
            range(_MAX_SUBGRAPH_NODES),
            graph.iter_subgraph(root, () if follows_reads else READS),
            strict=False,
        ):
            if 0 < (value := graph.nodes[tick].value) <= 1:
                name = graph.get_text(tick)
                factors.setdefault((name, value), Constant(name, value, tick))
    return sorted(
        factors.values(),
        key=lambda item: (not item.role, graph.nodes[item.node].operation != "name"),
    )


def find_constant(constants: list[Constant], value: float, role: str) -> Constant:
    """Return the constant that has `value`, preferring one that is named for `role`."""
    matches = [constant for constant in constants if is_close(constant.value, value)]
    if is_close(value, 1):  # A factor of 1 is often implicit, while counts and indices equal it.
        matches = [constant for constant in matches if constant.role]
    default = Constant("", float(f"{value:.12g}"))
    return min(matches, key=lambda constant: constant.role != role, default=default)


def list_declared_constants(recording: Recording, tick: int) -> list[Constant]:
    """Return the variables in (0, 1] at the write `tick`, from the innermost scope outward."""
    scopes = [variables for scope_tick, variables in recording.scopes if scope_tick <= tick]
    constants = (Constant(*variable) for variable in (scopes or [[]])[-1])
    return [x for x in constants if 0 < x.value <= 1 or (x.value, x.role) == (0, "gamma")]
