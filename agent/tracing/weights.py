"""The invariants on an update's weights, and the sub-expression that first breaks one.

The old value has weight 1 - α, each reward α, and the bootstrap αγ, for one α in (0, 1].
"""

from collections import Counter
from itertools import product

import numpy as np

from agent.tracing.constants import Constant
from agent.tracing.graph import ARITHMETIC, NO_NODE, Graph, LinearForm, Linearizer
from agent.tracing.update_samples import WEIGHT_TOLERANCE, UpdateSample, is_close
from agent.tracing.verification import UpdateRule
from envs.model import BoolArray

_MAX_DEPTH, _MIN_WRONG_COUNT = 40, 2
_MAX_CONSTANTS = 8


def find_wrong_weights(
    graph: Graph,
    samples: list[UpdateSample],
    rule: UpdateRule,
    is_verified: BoolArray,
    has_traces: bool,
) -> list[UpdateSample]:
    """Return the samples that break an invariant. One whose number `is_verified` is exempt.

    Code that reads the table where tracing cannot follow gives odd weights and a correct number.
    """
    wrong, counts = [], Counter[tuple[int, ...]]()
    for sample, is_exempt in zip(samples, is_verified, strict=True):
        if sample.is_complete and not any(x.operation == "opaque" for x in sample.bootstrap):
            is_valid = _has_valid_weights(graph, sample, rule, has_traces)
            counts[_get_path(graph, sample)] += 1 if is_valid else -1
            wrong += [] if is_valid or is_exempt else [sample]
    # Weights belong to the code, so they are wrong whenever the same lines run.
    return [sample for sample in wrong if counts[_get_path(graph, sample)] <= -_MIN_WRONG_COUNT]


def _get_path(graph: Graph, sample: UpdateSample) -> tuple[int, ...]:
    """Identify the expressions that `sample` went through."""
    sites = {graph.nodes[tick].site for tick in sample.form.weights if tick in graph.nodes}
    return bool(sample.constant), *sorted(sites)


def _has_valid_weights(
    graph: Graph, sample: UpdateSample, rule: UpdateRule, has_traces: bool
) -> bool:
    alpha, limit = sample.alpha, 1 + WEIGHT_TOLERANCE
    if not 0 < alpha <= (np.inf if has_traces else limit):
        return False
    if any(term.weight < 0 or term.operation == "product" for term in sample.bootstrap):
        return False
    if sample.bootstrap_weight > alpha * limit:
        return False
    if rule.step_count > 1 and sample.bootstrap:
        return True  # The rewards' weights are checked with their sum.
    return all(_has_weight(graph, *addend, alpha) for addend in sample.form.addends.items())


def _has_weight(graph: Graph, tick: int, weight: float, expected: float, depth: int = 0) -> bool:
    """Return whether the node `tick`, or else the rewards within it, have the `expected` weight."""
    if is_close(weight, expected) or tick not in graph.nodes or depth > _MAX_DEPTH:
        return is_close(weight, expected)
    operation, _, value, left, right, _, _ = graph.nodes[tick]
    if value == 0:
        return True
    if operation in ("+", "-") and left != NO_NODE:
        parts = (left, weight), (right, weight if operation == "+" else -weight)
        return all(_has_weight(graph, *part, expected, depth + 1) for part in parts)
    options = [(left, weight)] if operation in ("name", "copy", "read") else []
    if operation == "-":
        options = [(right, -weight)]
    elif operation in ("*", "/"):
        options = [(x, weight * value / graph.nodes[x].value) for x in graph.get_operands(tick)]
        options = options[: 1 if operation == "/" else 2]
    elif operation == "+" or not options:
        return False
    return any(_has_weight(graph, *option, expected, depth + 1) for option in options)


def get_reward_weight(graph: Graph, form: LinearForm, factors: tuple[float, ...]) -> float:
    """Return the weight of the largest addend, including any of `factors` within that addend."""
    if not form.addends or NO_NODE in form.addends:
        return form.addends.get(NO_NODE, 0.0)
    tick = max(form.addends, key=lambda tick: abs(graph.nodes[tick].value))
    weight = form.addends[tick]
    while graph.nodes[tick := graph.find_origin(tick)].operation == "*":
        operands = graph.nodes[tick].left, graph.nodes[tick].right
        is_factor = [
            graph.nodes[x].value in factors and graph.nodes[x].value != 1 for x in operands
        ]
        if not any(is_factor):
            break
        weight *= graph.nodes[operands[is_factor.index(True)]].value
        tick = operands[1 - is_factor.index(True)]
    return weight


def select_example(samples: list[UpdateSample]) -> UpdateSample:
    """Return the earliest sample that shows the most parts of the update."""
    return max(
        samples,
        key=lambda x: (bool(x.bootstrap), any(t.value for t in x.form.terms) or bool(x.constant)),
    )


def fit_intended_constants(
    graph: Graph,
    samples: list[UpdateSample],
    factors: list[Constant],
    declared: list[Constant],
    rule: UpdateRule,
) -> tuple[Constant, Constant]:
    """Return the α and γ, among the program's constants, for which most weights are correct."""
    sample = select_example(samples)
    named = [constant for constant in declared if constant.role in ("alpha", "gamma")]
    constants = [
        *list({x.value: x for x in factors[::-1]}.values())[::-1][-_MAX_CONSTANTS:],
        *named,
    ]
    constants += [Constant("", 1.0)]
    constants += [
        Constant("", x) for x in (sample.alpha, *sample.form.addends.values()) if 0 < x < 1
    ]

    def score_pair(pair: tuple[Constant, Constant]) -> tuple[float, ...]:
        alpha, gamma = (constant.value for constant in pair)
        matches = (
            is_close(sample.alpha, alpha),
            is_close(get_reward_weight(graph, sample.form, (alpha, gamma)), alpha),
            is_close(abs(sample.bootstrap_weight), alpha * gamma**rule.step_count),
            gamma == rule.gamma and not sample.bootstrap,
        )
        roles = (pair[0].role == "alpha") + (pair[1].role == "gamma")
        return roles, alpha != 1, sum(matches), alpha != gamma, bool(pair[1].name)

    return max(product(constants, constants), key=score_pair)


def locate_wrong_weight(
    linearizer: Linearizer, sample: UpdateSample, alpha: float, rule: UpdateRule
) -> int:
    """Return the first node of `sample` that cannot be part of a correct update."""
    graph, bootstrap_nodes = linearizer.graph, {term.node for term in sample.bootstrap}
    if product_terms := [term for term in sample.bootstrap if term.operation == "product"]:
        return product_terms[0].node
    subtracted = [term for term in sample.bootstrap if term.weight < 0]
    if subtracted and sample.old_weight == 1 and len(sample.bootstrap) > 1:
        return subtracted[0].node  # It subtracts another cell's value than the old one.
    has_mean = False
    for tick in sorted(set(sample.form.weights) - set(sample.form.addends)):
        if not (sample.form.weights[tick] and graph.nodes[tick].operation in ARITHMETIC):
            continue
        form = linearizer.linearize(tick)
        weights = [term.weight for term in form.terms if term.node in bootstrap_nodes]
        old, bootstrap = sum(term.weight for term in form.terms) - sum(weights), sum(weights)
        reward = get_reward_weight(graph, form, (alpha, rule.gamma))
        if 0 < len(weights) < len(bootstrap_nodes) and not (old or reward):
            continue  # An expectation is being summed.
        is_mean = len(weights) > 1 and not (old or reward)
        gammas, is_negated = [rule.gamma], bootstrap < 0 < reward and not old
        if rule.step_count > 1 and bootstrap:  # A return is built up, one reward at a time.
            gammas = [rule.gamma**k for k in range(min(rule.step_count, _MAX_DEPTH) + 1)]
            reward = 0.0
        operands = (x for item in form.weights for x in graph.get_operands(item))
        if is_mean and not any(graph.nodes[x].value == rule.gamma for x in operands):
            gammas = [1.0]  # Without the factor γ, probabilities sum to 1.
        is_mixed_sign = min(weights, default=0) < 0 < max(weights, default=0)
        if (
            is_mixed_sign
            or is_negated
            or not any(_is_part_of_update(old, reward, bootstrap, alpha, x) for x in gammas)
        ):
            return (is_mean and not has_mean and _locate_probabilities(linearizer, form)) or tick
        has_mean |= is_mean
    return sample.root


def _locate_probabilities(linearizer: Linearizer, form: LinearForm) -> int | None:
    """Return the last write to the array that holds the weights of `form`, if there is one."""
    graph = linearizer.graph
    if is_close(sum(term.weight for term in form.terms), 1):
        return None
    products = (tick for tick in form.weights if graph.nodes[tick].operation == "*")
    factors = {x for tick in products for x in graph.get_operands(tick)} - set(form.weights)
    versions = (graph.nodes[x].left for x in factors if graph.nodes[x].operation == "read")
    return max((x for x in versions if x in graph.nodes), default=None)


def _is_part_of_update(
    old: float, reward: float, bootstrap: float, alpha: float, discount: float
) -> bool:
    """Return whether a sum with these weights can be completed to the correct update."""
    # The target is scaled by 1 or α, and may be negated. The old value may join at either scale.
    is_alone = not (old or reward)
    for scale in (1, -1, alpha, -alpha) if old or is_alone else (1, alpha):
        old_weights = [0, -scale] + ([1, 1 - alpha] if scale == alpha else [])
        if not (reward or bootstrap):
            old_weights += [1 - alpha, alpha - 1]
        bootstraps = [0, scale * discount] + [1] * is_alone
        if all(
            any(is_close(weight, option) for option in options)
            for weight, options in (
                (old, old_weights),
                (reward, [0, scale]),
                (bootstrap, bootstraps),
            )
        ):
            return True
    return False
