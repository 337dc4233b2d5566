"""Shims for modules that the user's interpreter lacks, and patches for calls that would block."""

from __future__ import annotations

import builtins
import functools
import importlib.util
import io
import random
import re
import time
import types
from collections.abc import Callable
from typing import Any

from .crash_report import call_for_program
from .gym_adapter import GymApi
from .gym_substitute import GymSubstitute
from .instrumentation import restore_original_code
from .protocol import SUBSTITUTE_WARNINGS


def _do_nothing(*_: Any, **__: Any) -> None:
    return None


class _Stub:
    """An object on which every call and every public attribute returns the object itself."""

    def __call__(self, *_: Any, **__: Any) -> _Stub:
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            return call_for_program(object.__getattribute__, self, name)
        return self


class Shims:
    def __init__(self, seed: int | None, warn: Callable[[str], None]) -> None:
        self._seed, self._warn = seed, warn
        self._seed_source = random.Random(seed)
        self.gym_api = GymApi()
        self.import_patches: dict[str, Callable[[Any], None]] = {
            "gymnasium": self._patch_make,
            "gym": self._patch_make,
            "matplotlib": functools.partial(_disable_functions, "use"),
            "cv2": functools.partial(
                _disable_functions, "imshow waitKey namedWindow destroyAllWindows"
            ),
            "numba": _patch_numba,
            "pygame": _patch_pygame,
            "tkinter": _patch_tkinter,
        }
        time.sleep = _do_nothing
        if seed is not None:
            self._seed_random(seed)

    def _seed_random(self, seed: int) -> None:
        original_seed = random.Random.seed

        def seed_deterministically(
            rng: random.Random, a: Any = None, *args: Any, **kwargs: Any
        ) -> None:
            original_seed(
                rng, self._seed_source.getrandbits(64) if a is None else a, *args, **kwargs
            )

        def seed_numpy(module: Any) -> None:
            # Seeds generators that are created without a seed.
            module.bit_generator.randbits = self._seed_source.getrandbits
            module.seed(seed % 2**32)

        random.Random.seed = seed_deterministically  # type: ignore[method-assign,assignment]
        random.seed = random._inst.seed
        random.seed(seed)
        self.import_patches["numpy.random"] = seed_numpy

    def _patch_make(self, module: Any) -> None:
        """Patch `module.make` to open no window, and to replace a deprecated id with the latest."""
        original_make = module.make

        @functools.wraps(original_make)
        def make(id: Any, *args: Any, **options: Any) -> Any:
            if options.get("render_mode") == "human":
                del options["render_mode"]
            registry = getattr(module.envs.registry, "env_specs", module.envs.registry)
            if (
                isinstance(id, str)
                and id not in registry
                and (prefix := re.match(r".+-v(?=\d+$)", id))
            ):
                versions = [
                    registered_id
                    for registered_id in registry
                    if registered_id.startswith(prefix[0])
                ]
                if versions and id < max(versions):
                    self._warn(f"{id} is retired, so {max(versions)} stood in for it.")
                    id = max(versions)
            return call_for_program(original_make, id, *args, **options)

        module.make = make

    @functools.cached_property
    def _gym(self) -> GymSubstitute:
        return GymSubstitute(self.gym_api)

    def create_missing_module(self, name: str) -> types.ModuleType | None:
        """Return a substitute for the missing module `name`, or None."""
        module: Any = types.ModuleType(name)
        module.__path__ = []
        if name in ("IPython", "IPython.display", "IPython.core", "IPython.core.display"):
            module.__getattr__ = _Stub().__getattr__
            # Libraries such as Matplotlib read these to detect a running shell.
            module.get_ipython, module.version_info = _do_nothing, (9, 0, 0, "")
            module.__all__ = ["HTML", "Image", "Markdown", "clear_output", "display"]
        elif name == "six":  # Environments that were copied from `gym` import these.
            module.StringIO, module.b = io.StringIO, lambda text: text.encode("latin-1")
        elif not (
            name.partition(".")[0] == "gym"
            and importlib.util.find_spec("gymnasium")
            and self._gym.populate_module(module)
        ):
            return None
        if name in SUBSTITUTE_WARNINGS:
            self._warn(SUBSTITUTE_WARNINGS[name])
        return module


def _disable_functions(names: str, module: Any) -> None:
    for name in names.split():
        setattr(module, name, _do_nothing)


def _patch_numba(module: Any) -> None:
    """Patch Numba's decorators to compile a function as it was written, without probes."""

    def wrap_decorator(decorator: Any) -> Any:
        @functools.wraps(decorator)
        def decorate(*args: Any, **options: Any) -> Any:
            for target in args[:1]:
                for function in vars(target).values() if isinstance(target, type) else [target]:
                    restore_original_code(function)
            result = call_for_program(decorator, *args, **options)
            is_decorator = not (args and isinstance(args[0], (types.FunctionType, type)))
            return wrap_decorator(result) if is_decorator else result

        return decorate

    for name in ("jit", "njit", "vectorize", "guvectorize", "cfunc", "stencil"):
        setattr(module, name, wrap_decorator(getattr(module, name)))
    module.extending.register_jitable = wrap_decorator(module.extending.register_jitable)
    module.experimental.jitclass = wrap_decorator(module.experimental.jitclass)


def _patch_pygame(module: Any) -> None:
    _disable_functions("wait delay", module.time)
    module.time.Clock = type("Clock", (), {"tick": lambda *_: 0, "get_fps": lambda _: 0.0})


def _patch_tkinter(module: Any) -> None:
    """Patch `mainloop` to run all scheduled callbacks immediately and then return."""
    callbacks: list[Callable[[], object]] = []

    def after(_: Any, ms: int, function: Any = None, *args: Any) -> str:
        callbacks.extend([functools.partial(function, *args)] if function else [])
        return "after"

    def mainloop(*_: Any) -> None:
        while callbacks:
            call_for_program(callbacks.pop(0))

    module.Misc.after, module.Misc.mainloop, module.mainloop = after, mainloop, mainloop


def install_notebook_builtins() -> None:
    vars(builtins).update(display=_Stub(), get_ipython=_Stub())
