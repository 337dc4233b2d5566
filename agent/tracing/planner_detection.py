"""The distinction between a table that is planned with a model and one that is learned."""

import numpy as np

from agent.tracing.graph import EXTREMA, Linearizer
from agent.tracing.transitions import TransitionLog
from agent.tracing.write_groups import WriteGroup

_MIN_BACKUP_FRACTION = 0.3


def is_planner(group: WriteGroup, logs: list[TransitionLog]) -> bool:
    if not (group.is_recurrent and group.rewrites_keys):
        return False
    linearizer, nodes = Linearizer(group.graph, group.cells, group.scratch_cells), group.graph.nodes
    stores = [nodes[tick] for i in group.computing_channels for tick in group.sample.get(i, ())]
    forms = [linearizer.linearize(store.left) for store in stores]
    # For each write that reads another cell, whether it adds a TD error, and whether it is a sum
    # or a maximum over several outcomes.
    has_error, is_backup = [], []
    for store, form in zip(stores, forms, strict=True):
        if others := {term.cells for term in form.terms} - {(store.cell,)}:
            weights = [term.weight for term in form.terms]
            has_error.append(1 in weights and min(weights) < 0 and len(weights) > 2)
            origin = group.graph.find_origin(store.left, linearizer.is_table_read)
            is_backup.append(len(others) > 1 or nodes[origin].operation in (*EXTREMA, "index"))
    episodic_logs = [log for log in logs if _follows_steps(group, log)]
    is_whole = any(group.channels[i].metadata["is_whole"] for i in group.computing_channels)
    has_traces = is_whole and any(_changes_within_episodes(group, log) for log in episodic_logs)
    if sum(has_error) > len(has_error) / 2 or has_traces:
        return False
    if group.sweep_length:
        is_discounted = any(x.constant and any(term.weight != 1 for term in x.terms) for x in forms)
        has_bootstrap = bool(is_backup) or (is_discounted and _is_model_read(group))
        return has_bootstrap and not (episodic_logs and group.has_step_size)
    has_backups = sum(is_backup) > _MIN_BACKUP_FRACTION * len(is_backup) and not group.has_step_size
    return bool(is_backup) and not episodic_logs and (is_whole or has_backups)


def find_stalled_planner(groups: list[WriteGroup]) -> WriteGroup | None:
    """Return a table that is swept again and again with a model, but never from its own values."""
    if not groups or not _is_model_read(groups[0]):
        return None
    if groups[0].graph.find_nodes("opaque"):
        return None  # It may solve the equations with a library.
    swept = [group for group in groups if 0 < 2 * group.sweep_length <= len(group.tick)]
    # A policy holds integers that no sum reads. A scratch array is written more than its table.
    read_tables = {table for group in groups for table in group.read_tables}
    ranks = {
        group: (not (group.tables & read_tables or np.any(group.columns[3] % 1)), len(group.tick))
        for group in swept
    }
    if not (table := min(swept, key=ranks.__getitem__, default=None)):
        return None
    table.is_recurrent = False
    table.scratch_cells = {cell for group in groups if group is not table for cell in group.cells}
    return table


def _follows_steps(group: WriteGroup, log: TransitionLog) -> bool:
    """Return whether the writes of `group` are spread between the episodes of `log`."""
    episodes = np.searchsorted(log.tick[log.find_episode_starts()], group.tick)
    return log.has_episode_ends and len(np.unique(episodes)) > 2


def _changes_within_episodes(group: WriteGroup, log: TransitionLog) -> bool:
    next_steps = np.searchsorted(log.tick, group.tick)
    return bool(log.is_reset.any() and not np.isin(next_steps, np.flatnonzero(log.is_reset)).all())


def _is_model_read(group: WriteGroup) -> bool:
    return any(item.get("is_model_read") for item in group.graph.recording.environments)
