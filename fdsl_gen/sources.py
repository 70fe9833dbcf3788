"""Finds the family that a command names. This is the only place where a user's code is imported."""

import dataclasses
import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from fdsl_gen.errors import Error, UsageError
from fdsl_gen.families import FAMILIES
from fdsl_gen.formula import Formula
from fdsl_gen.local_code import File, is_installed, local_files, located
from fdsl_gen.options import options_of
from fdsl_gen.store.manifest import fingerprint

ENTRY_POINTS = "fdsl_gen.families"

_loaded: dict[Path, tuple[str, ModuleType]] = {}  # each file's code as it was when last run, and its module
_imported: set[str] = set()  # the user's modules that those runs brought in


def find_family(name: str) -> type[Formula] | None:
    """The family behind a built-in or installed name, `FILE.py:Class` or `module:Class`. None for anything else."""
    if name in FAMILIES:
        return FAMILIES[name]
    if name.isidentifier() or re.fullmatch(r"[\w-]+", name):
        point = installed_families().get(name)
        return _from_module(point.module, point.attr) if point else None
    if os.path.isdir(os.path.expanduser(name)):  # noqa: PTH111, PTH112
        return None
    if match := re.fullmatch(r"(.+\.py)(?::([^/]*))?", name):
        return _from_file(Path(match[1]).expanduser(), match[2] or "")
    if match := re.fullmatch(r"(\w+(?:\.\w+)*):(\w+)", name):
        return _from_module(match[1], match[2])
    return None


def split_source(text: str) -> list[str]:
    """The parts of `a+b`. A path that exists stays whole, whatever plus signs it has."""
    pieces, parts = text.split("+"), []
    while pieces:
        count = next((count for count in range(len(pieces), 1, -1) if _exists("+".join(pieces[:count]))), 1)
        parts.append("+".join(pieces[:count]))
        del pieces[:count]
    if "" in parts:
        raise UsageError(f"{text!r} is no path, and as a mixture it has an empty part: write one like tiledb+perlin")
    return parts


def installed_families() -> dict[str, Any]:
    """The entry points by which other packages add families. None of them is imported."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINTS)}


def _exists(source: str) -> bool:
    return os.path.exists(os.path.expanduser(re.sub(r"(?<=\.py):\w+$", "", source)))  # noqa: PTH110, PTH111


def _from_file(given: Path, name: str) -> type[Formula]:
    if not given.is_file():
        raise UsageError(f"there is no file {given}: name a formula as FILE.py:Class")
    path = given.resolve()
    root = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
    parts = path.relative_to(root).with_suffix("").parts
    module = ".".join(parts).removesuffix(".__init__") if len(parts) > 1 else _lone_name(path)
    return _family(f"{path}:{name}", str(given), name, module, path, [path.parent, root])


def _lone_name(path: Path) -> str:
    """The name that `import` gives a file, which Numba's cache records, unless that would hide another module."""
    if path.stem.isidentifier() and not path.stem.startswith("__"):
        spec = importlib.util.find_spec(path.stem)
        if spec is None or (spec.origin and Path(spec.origin).resolve() == path):
            return path.stem
    return f"formula_{fingerprint(str(path))}"


def _from_module(module: str, name: str) -> type[Formula]:
    if module.partition(".")[0] == "fdsl_gen" and (built_in := {f.__name__: f for f in FAMILIES.values()}.get(name)):
        return built_in
    top, near = module.partition(".")[0], [Path.cwd()]
    folders = near + _search_path()
    if (
        not any(located(top, folders)) and (spec := importlib.util.find_spec(top)) and spec.origin
    ):  # an editable install
        folders += (near := [Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]])
    if not (path := dict(located(module, folders)).get(module)):
        raise UsageError(f"there is no module {module} with a formula: install it, or name its file as FILE.py:{name}")
    return _family(f"{module}:{name}", module, name, module, path, near)


def _search_path() -> list[Path]:
    return [Path(folder).absolute() for folder in sys.path]


def _family(source: str, shown: str, name: str, module: str, path: Path, near: list[Path]) -> type[Formula]:
    """The class `name` in a module, which is run again if its code has changed. It imports from `near` first."""
    files = local_files(module, path, near + _search_path())
    if _loaded.get(path, ("",))[0] != _code(module, files):
        with _blaming(files):
            namespace = _run(module, files, near)
        files = local_files(module, path, near + _search_path())  # it may have added to the search path
        _loaded[path] = _code(module, files), namespace
        _imported.update(files)
    code, namespace = _loaded[path]
    family: Any = getattr(namespace, name, None)
    if not _is_formula(family):
        others = [f"{shown}:{key}" for key, value in vars(namespace).items() if _is_formula(value)]
        way_out = f"name one of {', '.join(others)}" if others else "define a subclass of fdsl_gen.Formula there"
        raise UsageError(f"{shown} has no formula {name}: {way_out}" if name else f"{shown} needs a class: {way_out}")
    if family in FAMILIES.values():
        return family
    _check_declarations(family)
    return _stamped(family, source, fingerprint([code, family.__name__]), files)


def _is_formula(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Formula) and value is not Formula


def _code(module: str, files: dict[str, File]) -> str:
    """A hash of the files' contents, wherever they lie and whatever the first is called."""
    return fingerprint({"" if name == module else name: file.text for name, file in files.items()})


def _run(module: str, files: dict[str, File], near: list[Path]) -> ModuleType:
    """Run a module from the files as they are now."""
    for name, (path, _) in files.items():
        if not is_installed(path) and (name in _imported or any(map(path.is_relative_to, near))):
            if name not in sys.stdlib_module_names:  # a namesake of the user's mustn't replace one in use
                sys.modules.pop(name, None)
            with suppress(OSError):  # cached bytecode misses an edit that keeps the length, within the same second
                Path(importlib.util.cache_from_source(str(path))).unlink()
    importlib.invalidate_caches()
    folders = list(dict.fromkeys(map(str, near)))
    sys.path[:0] = folders
    try:
        if "." in module or module in sys.modules:
            return importlib.import_module(module)
        spec: Any = importlib.util.spec_from_file_location(module, files[module].path)
        sys.modules[module] = namespace = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(namespace)
        return namespace
    except BaseException:
        sys.modules.pop(module, None)
        raise
    finally:
        for folder in folders:  # later imports still find the user's modules, which no longer hide any library
            sys.path.remove(folder)
            if folder not in sys.path:
                sys.path.append(folder)


def _check_declarations(family: Any) -> None:
    options_of(family)
    for field in dataclasses.fields(family):
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise UsageError(f"{family.__name__}.{field.name} needs a default: declare it with fdsl_gen.option")
        if field.default is not dataclasses.MISSING and (value := getattr(family, field.name)) is not field.default:
            raise UsageError(
                f"{family.__name__}.{field.name} has no effect without its type: "
                f"write {field.name}: {type(value).__name__} = {value!r}"
            )


def _stamped(family: Any, source: str, code: str, files: dict[str, File]) -> type[Formula]:
    """The family with its code in its recipe, one-line errors, and a way for other processes to find it."""

    def blamed(method: Callable[..., Any]) -> Callable[..., Any]:
        return _blaming(files)(method)

    def reduce(self: Formula) -> tuple[Any, ...]:
        return _empty_formula, (source, code), self.__getstate__()

    members = {name: blamed(getattr(family, name)) for name in ("__init__", "_render_until_visible", "_define")}
    members |= {name: getattr(family, name) for name in ("__module__", "__doc__")}
    return type(family.__name__, (family,), members | {"_code": code, "__reduce__": reduce})


def _empty_formula(source: str, code: str) -> Formula:
    family = find_family(source)
    if family is None or family._code != code:
        raise Error(f"{source} has been edited since this job started, or differs here: run the command again")
    return object.__new__(family)


@contextmanager
def _blaming(files: dict[str, File]) -> Iterator[None]:
    """Turn a failure in the user's code into one line that says where it is."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except SyntaxError as error:
        raise Error(f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        paths = [str(file.path) for file in files.values()]
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else paths[0]
        raise Error(f"{place}: {type(error).__name__}: {' '.join(str(error).split()):.300}") from error
