"""Saving and loading a run as one JSON file. The format is in docs/files.md."""

import hashlib
import json
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from agent.debugger.run import Run
from agent.learning.registry import LEARNERS
from agent.learning.rule_files import RuleFileLearner, RuleKey, is_rule_file_name, resolve_algo
from agent.serialization.run_format_v1 import decode_record, encode_record, require_consistent
from envs.errors import InputError, add_error_context
from envs.file_io import MEGABYTE, FileName, read_text, write_atomically
from envs.registry import build_world, make_world, requires_import
from envs.world import World, WorldSource

FORMAT, VERSION = "qscope-run", 1
MAX_RUN_FILE_BYTES = 500 * MEGABYTE


class UntrustedCodeError(InputError):
    """The saved run's world or rule is user code, and the caller did not name that code."""


def save(run: Run, name: FileName) -> None:
    """Write `run` to the file `name` atomically."""
    source = run.world.source
    document = {
        "format": FORMAT,
        "version": VERSION,
        "world": {
            "name": source.name,
            "text": source.text,
            "options": source.options,
            "digest": _hash_model(run.base_world)
            if requires_import(source) or run.world.open_env
            else None,
        },
        **_encode_rules(run),
        **encode_record(run.to_record()),
    }
    try:
        entries = (
            f'"{key}": {json.dumps(part, allow_nan=False)}' for key, part in document.items()
        )
        text = "{\n" + ",\n".join(entries) + "\n}\n"
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot save this run, as JSON cannot hold it: {error}.") from None
    if len(text) > MAX_RUN_FILE_BYTES:
        raise InputError(
            f"this run is larger than the limit of {MAX_RUN_FILE_BYTES // MEGABYTE} MB."
        )
    with write_atomically(name) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def load(
    name: FileName,
    world: str | None = None,
    options: Mapping[str, Any] | None = None,
    algo: FileName | None = None,
) -> Run:
    """Load a run at the step where it was saved.

    A run on a user-defined environment loads only if `world` names that environment again, and
    one with a rule file only if `algo` names that file.
    """
    with add_error_context(str(name)):
        document = _parse_document(read_text(name, MAX_RUN_FILE_BYTES))
        try:
            base_world = _restore_world(document["world"], world, options)
            is_repeatable = _restore_rules(document, algo)
            run = Run.from_record(base_world, decode_record(document, base_world))
            if not is_repeatable:
                run.discard_other_steps()
            return run
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"the file is damaged: {error} is missing.") from None
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            raise InputError(f"the file is damaged: {error}.") from None


def _encode_rules(run: Run) -> dict[str, Any]:
    """Return the hash of each rule file, or None for it if it cannot repeat the whole run."""
    changes = run.copy_interventions().changes.values()
    algos = {settings.algo for settings in (run.initial_settings, *chain(*changes))}
    digests = {
        algo: None if run.first_step else learner.digest
        for algo in sorted(algos)
        if isinstance(learner := LEARNERS[algo], RuleFileLearner)
    }
    return {"rules": digests} if digests else {}


def _restore_rules(document: dict[str, Any], algo: FileName | None) -> bool:
    """Replace the rule files in `document` by `algo`. Return whether it has their contents."""
    digests = document.get("rules", {})
    all_settings = [document["settings"], *(settings for _, settings in document["changes"])]
    names = [settings["algo"] for settings in all_settings if ".py" in settings["algo"].lower()]
    if not names:
        return True
    if algo is None or not (isinstance(algo, RuleKey) or is_rule_file_name(algo)):
        name = names[-1].partition("#")[0]
        raise UntrustedCodeError(
            f"it was trained by {name}, and opening it runs that code. "
            f"If you trust that file, name it: --algo {name}"
        )
    key = resolve_algo(algo)
    for settings in all_settings:
        settings["algo"] = key if settings["algo"] in names else settings["algo"]
    learner = LEARNERS[key]
    assert isinstance(learner, RuleFileLearner)
    return all(digests.get(name) == learner.digest for name in names)


def _parse_document(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        is_run_file = FORMAT in text[:200] or not text.strip("{ \n")
        cause = (
            "the file is cut off or damaged" if is_run_file else "this is not a saved qscope run"
        )
        raise InputError(f"{cause} (not JSON: {error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("this is not a saved qscope run. For a Q-table, use `qscope check`.")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(f"it is from a newer qscope (format version {version}). Please upgrade.")
    if version != VERSION:
        raise InputError(f"the file is damaged: there is no format version {version!r:.20}.")
    return document


def _restore_world(
    saved: dict[str, Any], world_name: str | None, options: Mapping[str, Any] | None
) -> World:
    source = WorldSource(saved["name"], saved["text"], dict(saved["options"]))
    require_consistent(
        isinstance(source.name, str) and isinstance(source.text, str | None), "the world"
    )
    normalized_options = json.loads(json.dumps(dict(options or {})))
    if any(source.options.get(key, ...) != value for key, value in normalized_options.items()):
        raise InputError(f"it was saved with the options {source.options}, which cannot change.")
    if requires_import(source):
        if world_name is None:
            raise UntrustedCodeError(
                f"it is a run on {source.name}, and opening that runs code. "
                f"If you trust that code, name it: --world {source.name}"
            )
        world = _match_saved_model(make_world(world_name, source.options), saved["digest"])
        if _hash_model(world) != saved["digest"]:
            raise InputError(
                f"{world_name} is not the world that was saved: its transitions differ. "
                "`qscope check` can still read the table in this file."
            )
        return world
    if world_name not in (None, source.name):
        named_source = make_world(world_name, source.options).source
        if named_source.text != source.text or (
            named_source.text is None and named_source.name != source.name
        ):
            raise InputError(
                f"it is a run on {source.name}, not on {world_name}. Leave --world out."
            )
    return _match_saved_model(build_world(source), saved["digest"])


def _match_saved_model(world: World, digest: str | None) -> World:
    """Return `world`, without a derived model that the saved run did not have."""
    if digest is None and world.open_env and world.has_model:
        from envs.gym.adapter import remove_model

        return remove_model(world, "this run was saved without exact answers")
    return world


def _hash_model(world: World) -> str | None:
    """Return a hash of the model, to detect a change in a user-defined environment."""
    if not (model := world.model):
        return None
    parts = model.offsets, model.next_state, model.probability, model.reward, model.terminated
    numbers = np.concatenate(
        [*parts, model.get_start_distribution()], dtype="<f4", casting="unsafe"
    )
    return hashlib.sha256(numbers.tobytes()).hexdigest()
