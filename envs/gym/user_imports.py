"""Import isolation for user packages named `agent` or `envs`, which shadow qscope's.

`sys.modules` holds one module per name. The user's modules are therefore swapped in while the
user's file loads, and again for each `import` statement that its functions execute later.
"""

import builtins
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

_QSCOPE_PACKAGES = ("agent", "envs")
_QSCOPE_ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def prefer_user_imports(*directories: Path) -> Iterator[None]:
    """Resolve imports from `directories` and the working directory first."""
    with _get_shadowing_packages((*directories, Path.cwd())).activate():
        yield


class _ShadowingPackages:
    """The user packages whose names collide with qscope's, and the modules loaded from them."""

    def __init__(self, directories: tuple[Path, ...]) -> None:
        self._directories = directories
        self._package_paths = {
            package: directory / package
            for directory in reversed(directories)
            for package in _QSCOPE_PACKAGES
            if directory != _QSCOPE_ROOT
            and ((directory / package).is_dir() or (directory / f"{package}.py").exists())
        }
        self._modules: dict[str, ModuleType] = {}
        for package, directory in self._package_paths.items():
            # A namespace package would rank below qscope's regular package at any `sys.path`
            # position.
            if directory.is_dir() and not (directory / "__init__.py").exists():
                self._modules[package] = ModuleType(package)
                self._modules[package].__path__ = [str(directory)]
        self._is_active = False
        if self._package_paths:
            self._original_import, builtins.__import__ = builtins.__import__, self._import

    @contextmanager
    def activate(self) -> Iterator[None]:
        qscope_modules, search_path = self._swap_modules(self._modules), sys.path[:]
        sys.path[:0] = map(str, self._directories)
        self._is_active = True
        try:
            yield
        finally:
            self._is_active = False
            self._modules = self._swap_modules(qscope_modules)
            # Keep the user's directories at the end of the path, for later imports of other
            # modules.
            sys.path[:] = dict.fromkeys([*search_path, *map(str, self._directories)])

    def _swap_modules(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        names = [
            name for name in list(sys.modules) if name.partition(".")[0] in self._package_paths
        ]
        removed = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return removed

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        importer = globals or {}
        package = ((importer.get("__package__") or "") if level else name).partition(".")[0]
        if (
            self._is_active
            or package not in self._package_paths
            or not self._is_user_module(importer)
        ):
            return self._original_import(name, globals, locals, fromlist, level)
        module = None if level else self._modules.get(name)
        if module and all(hasattr(module, part) for part in fromlist or ()):
            # Fast path: this may run on every step.
            return module if fromlist else self._modules[package]
        with self.activate():
            return self._original_import(name, globals, locals, fromlist, level)

    def _is_user_module(self, importer: dict[str, Any]) -> bool:
        return _is_user_file(importer.get("__file__") or "", self._directories)


_get_shadowing_packages = cache(_ShadowingPackages)


@cache
def _is_user_file(file: str, directories: tuple[Path, ...]) -> bool:
    """Return whether `file` is under `directories` and is not part of qscope.

    qscope may be installed in a virtual environment inside the user's directory.
    """
    path = Path(file).resolve()
    is_qscope_file = any(
        path.is_relative_to(_QSCOPE_ROOT / name) for name in (*_QSCOPE_PACKAGES, "tui")
    )
    return bool(file) and not is_qscope_file and any(map(path.is_relative_to, directories))
