"""Text for the last step's update, with the operands from its `Step` record."""

import math

from agent import Run, Step
from agent.analysis.formatting import format_count, format_number, format_percent
from agent.debugger.episode_statistics import TIMED_OUT
from agent.learning.types import EXPLORED, FIXED_POLICY, GREEDY, HUMAN, NO_ACTION, SOFTMAX, TIED
from agent.settings import SAMPLE_AVERAGE
from envs import World
from envs.model import DIRECTIONS, GOAL, HOLE, NO_SLIP
from tui.formatting.rule_updates import format_rule_lines
from tui.formatting.spans import (
    NO_BREAK,
    Line,
    Span,
    make_bold_span,
    make_line,
    make_muted_span,
    mark_bootstrap_value,
    mark_updated_value,
)
from tui.formatting.update_numbers import UpdateNumbers, is_negligible_change

_CHOICE_DESCRIPTIONS = {
    GREEDY: "the best known move",
    TIED: "at random, from a tie",
    EXPLORED: "at random, to explore",
    SOFTMAX: "softmax's favourite",
    HUMAN: "your move",
    FIXED_POLICY: "by its fixed policy",
}
_FAILURE_DESCRIPTIONS = {
    "loss": "lost",
    "ruin": "ended in ruin",
    "left exit": "reached the left exit",
}
NO_STEP_LINE = make_line(
    "",
    make_muted_span("No step yet. Press "),
    make_bold_span("n"),
    make_muted_span(" to take one."),
)


def has_updated(step: Step | None) -> bool:
    return bool(step and step.learned and not math.isnan(step.target))


def get_update_step(run: Run) -> Step | None:
    """Return the last update as a one-step update, or None if there is none to show.

    For an n-step learner, that has the updated cell, the discounted sum of n rewards, and γⁿ.
    """
    if not (run.last and (backup := run.last_backup)):
        return None
    if run.last_learner.is_rule_file:  # Its target and bootstrap value are unknown.
        return run.last._replace(next_value=math.nan)
    state, action, rewards = backup
    gamma = run.last.gamma
    reward_sum = math.fsum(reward * gamma**index for index, reward in enumerate(rewards))
    return run.last._replace(
        state=state, action=action, reward=reward_sum, gamma=gamma ** len(rewards)
    )


def has_bootstrap(step: Step) -> bool:
    """Return whether `step` bootstrapped from a known value. A recording may not reveal it."""
    return has_updated(step) and not step.terminated and not math.isnan(step.next_value)


def has_visible_change(step: Step | None) -> bool:
    """Return whether `step.target` differs from `step.q_before` by more than a relative 1e-6."""
    return bool(
        step and has_updated(step) and not math.isclose(step.target, step.q_before, rel_tol=1e-6)
    )


def get_bootstrap_cells(run: Run) -> set[tuple[int, int]]:
    """Return the (state, action) cells that contributed to the last step's target."""
    step = get_update_step(run)
    if not step or not has_bootstrap(step):
        return set()
    state = step.next_state
    if step.next_action != NO_ACTION:
        return {(state, step.next_action)}
    if run.last_learner.on_policy:  # The target is an expectation over the row.
        return {(state, action) for action in run.world.get_available_actions(state)}
    row = run.q[state].copy()
    if state == step.state:
        row[step.action] = step.q_before
    return {(state, int(abs(row - step.next_value).argmin()))}


def format_update_lines(
    run: Run, numbers: UpdateNumbers | None, width: int, is_wide: bool
) -> list[Line]:
    """Return the last step's lines, for `width` columns. `numbers` is None without an update."""
    step, world = run.last, run.world
    if step is None:
        if run.steps:
            return [make_line("", make_muted_span("The saved run has no record of its last step."))]
        is_unmodified = (world.slip, world.rewards) == (run.base_world.slip, run.base_world.rewards)
        description = (
            [make_line("", world.description), make_line("", drop_priority=1)]
            if world.description and is_unmodified
            else []
        )
        return [*description, NO_STEP_LINE]
    lines = [
        make_line(
            "choose",
            make_bold_span(world.actions[step.action]),
            f", {_CHOICE_DESCRIPTIONS[step.choice_type]}",
            drop_priority=3,
        ),
        make_line("act", *format_transition(world, step, is_wide), drop_priority=1),
    ]
    if not step.learned:
        lines.append(make_line("update", make_muted_span("none, as learning is off")))
    elif run.last_learner.is_rule_file:
        lines += format_rule_lines(run, step, 4 if is_wide else 3)
    elif not (numbers and (update := get_update_step(run))):
        if run.last_learner is not run.learner:  # The memory that describes the step is gone.
            return [*lines, make_line("", make_muted_span("The learner has changed since."))]
        name = run.learner.format_cell_name(world, step.state, step.action)
        lines.append(make_line("predict", f"{name} = {format_number(step.q_before)}"))
        reason = run.learner.describe_wait(run.agent, step)
        lines.append(make_line("update", make_muted_span(reason)))
    else:
        label_width = len("1 predict " if is_wide else "predict ")
        lines += _format_equations(run, update, numbers, width - label_width)
        if run.get_step_settings(step.step) != run.settings:
            lines.append(
                make_line("", make_muted_span("The settings have changed since."), drop_priority=3)
            )
        elif extra_work := run.learner.describe_step(run.agent, step):
            lines.append(make_line(*extra_work, drop_priority=3))
    return _number_labels(lines) if is_wide else lines


def _number_labels(lines: list[Line]) -> list[Line]:
    labels = list(dict.fromkeys(entry.label for entry in lines if entry.label))
    return [
        entry._replace(label=f"{labels.index(entry.label) + 1} {entry.label}")
        if entry.label
        else entry
        for entry in lines
    ]


def format_transition(world: World, step: Step, is_wide: bool) -> list[str | Span]:
    word = "reward" if is_wide or step.slip == NO_SLIP else "r"
    is_bootstrapped = has_bootstrap(step)
    parts: list[str | Span] = [
        Span(world.get_state_name(step.state), "updated bold"),
        " → ",
        Span(world.get_state_name(step.next_state), "source bold" if is_bootstrapped else "bold"),
        ", ",
        Span(f"{word}{NO_BREAK}{format_number(step.reward)}", "reward bold"),
    ]
    if step.event == HOLE and not step.terminated:
        parts[:0] = [Span("fell", "bad bold"), ", "]
    if step.slip != NO_SLIP:
        parts[:0] = [Span(f"slipped {DIRECTIONS[step.slip]}", "slip bold"), ", "]
    return parts


def _format_equations(run: Run, step: Step, numbers: UpdateNumbers, width: int) -> list[Line]:
    world, learner = run.world, run.last_learner
    name = learner.format_cell_name(world, step.state, step.action)
    if len(learner.table_names) > 1:
        name = learner.table_names[step.table_index] + name.removeprefix("Q")
    other_table = learner.table_names[step.table_index - 1]
    reward_count = len(run.last_backup.rewards) if run.last_backup else 1
    reward = Span("reward" if reward_count == 1 else f"{reward_count} rewards", "reward bold")
    formula: list[str | Span]
    operands: list[str | Span] = []
    if learner.updates_at_episode_end:
        suffix = "" if step.terminated else ", with V for the rest"
        formula = ["the ", Span("rewards", "reward bold"), f" that followed{suffix}"]
        operands = ["the return "]
    elif step.terminated:
        formula, operands = [make_muted_span("the episode is over, so")], ["just the ", reward, " "]
    else:
        names = {"s": world.get_state_name(step.next_state), "a": world.actions[step.next_action]}
        next_value = Span(
            learner.bootstrap_template.format(other=other_table, **names), "source bold"
        )
        formula = [reward, f" + γ{f'^{reward_count}' if reward_count > 1 else ''} × ", next_value]
        operands = [
            Span(numbers.reward, "reward bold"),
            f" + {numbers.discount} × ",
            mark_bootstrap_value(numbers.next_value),
            " ",
        ]
    formula_priority = 3
    if not learner.updates_at_episode_end:
        formula_priority = 6 if step.terminated else 4
    old = Span(numbers.old, "updated bold")
    return [
        make_line("predict", f"{name} = ", old, drop_priority=2),
        make_line("target", *formula, drop_priority=formula_priority),
        make_line("target", *operands, make_bold_span(f"={NO_BREAK}{numbers.target}")),
        make_line("update", make_muted_span("old + α × (target - old)"), drop_priority=5),
        make_line("update", *_format_new_value(step, numbers, width)),
    ]


def _format_new_value(step: Step, numbers: UpdateNumbers, width: int) -> list[Span]:
    """Return the update's equation, in the most explicit form that fits in `width` columns."""
    old, new = Span(numbers.old, "updated bold"), mark_updated_value(numbers.new)
    if is_negligible_change(step):
        return [new, make_muted_span(" hardly changes")]
    # The panel's title shows the value of α.
    products = [f"{numbers.alpha} × {numbers.error}", f"α × {numbers.error}", f"α×{numbers.error}"]
    available_width = width - len(f"{old.text} +  = {new.text}")
    product = next((text for text in products if len(text) <= available_width), products[0])
    return [old, Span(f" + {product} ={NO_BREAK}"), new]


def describe_update(step: Step) -> str:
    if not has_visible_change(step):
        change = "nothing changes" if step.q_after == step.q_before else "it hardly changes"
        return f"Just what it expected, so {change}."
    if step.target > step.q_before:
        return "Better than it expected, so the value rises."
    return "Worse than it expected, so the value falls."


def describe_end_reason(world: World, end_reason: int) -> str:
    if end_reason == GOAL and world.get_event_name("goal") == "win":
        return "won"
    if end_reason == HOLE and (name := world.get_event_name("hole")) != "hole":
        return _FAILURE_DESCRIPTIONS.get(name, "ended in failure")
    if end_reason == HOLE:
        return "fell into a hole"
    return {GOAL: f"reached the {world.get_event_name('goal')}", TIMED_OUT: "timed out"}.get(
        end_reason, "ended"
    )


def describe_last_episode(run: Run) -> str:
    end_reason, steps = (
        describe_end_reason(run.world, run.statistics.last_end_reason),
        run.statistics.last_length,
    )
    return f"Episode {run.episodes} {end_reason} after {format_count(steps, 'step')}."


def format_step_settings(run: Run, numbers: UpdateNumbers | None, available_width: int) -> str:
    """Return as many of the last step's settings as fit in `available_width`. α always does."""
    settings = run.get_step_settings(run.steps) if run.last else run.settings
    learner = run.last_learner if run.last else run.learner
    alpha = f"α {numbers.alpha if numbers else format_number(run.counters.alpha, 2)}"
    if settings.alpha == SAMPLE_AVERAGE:
        alpha = f"α 1/n = {numbers.alpha}" if numbers else "α 1/n"
    gamma = f"γ {settings.gamma:.12g}"
    exploration = (
        [f"explore {format_percent(run.counters.epsilon)}"] if settings == run.settings else []
    )
    epsilon, is_default_learner = (
        f"ε {format_percent(run.counters.epsilon)}",
        settings.algo == "q-learning",
    )
    if settings.predicts_v:
        exploration = []
    elif settings.softmax_temperature:
        exploration = [epsilon := f"softmax {format_number(settings.temperature)}"]
    candidates = [
        [learner.title, alpha, gamma, *exploration],
        *([[alpha, gamma, epsilon]] if is_default_learner and exploration else []),
        [learner.title, alpha, gamma],
        *([] if is_default_learner else [[learner.title, alpha]]),
        [alpha, gamma],
    ]
    texts = map("  ".join, candidates)
    return next((text for text in texts if len(text) <= available_width), alpha)
