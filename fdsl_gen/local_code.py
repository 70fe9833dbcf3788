"""The files that a user's formula is made of: its own, and those of the user's modules that it imports."""

import ast
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_NEVER_LOCAL = {"fdsl_gen", "sketch_builder", "__main__"}
_STANDARD_LIBRARY = Path(ast.__file__).parent


class File(NamedTuple):
    path: Path
    text: str


def is_installed(path: Path) -> bool:
    return path.is_relative_to(_STANDARD_LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def local_files(module: str, path: Path, folders: list[Path]) -> dict[str, File]:
    """A module and all that it imports, at once or later, by name. Nothing is run.

    Modules are looked for in `folders`. Installed libraries are left out, except for the module's own package.
    """
    found: dict[str, File] = {}
    todo = [(module, path)]
    while todo:
        name, path = todo.pop()
        if name in found:
            continue
        content = path.read_bytes()
        found[name] = File(path, content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n"))
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        for imported in (package, *_imports(content, package)):
            own = imported.partition(".")[0] == module.partition(".")[0]
            todo += [(name, path) for name, path in located(imported, folders) if own or not is_installed(path)]
    return found


def located(module: str, folders: list[Path]) -> Iterator[tuple[str, Path]]:
    """The Python files that importing a module would run, by name: its packages', and then its own."""
    parts = module.split(".")
    if not module or parts[0] in _NEVER_LOCAL:
        return
    for depth, part in enumerate(parts, 1):
        files = (path for folder in folders for path in (folder / part / "__init__.py", folder / f"{part}.py"))
        if path := next(filter(Path.is_file, files), None):
            yield ".".join(parts[:depth]), path
            folders = [path.parent] if path.name == "__init__.py" else []
        else:  # perhaps a package with no __init__.py
            folders = [folder / part for folder in folders]


def _imports(content: bytes, package: str) -> Iterator[str]:
    """Every name that some line may import as a module."""
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except (SyntaxError, ValueError):  # reported when the file is run
        return
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level) if level <= package.count(".") + bool(package):
                base = importlib.util.resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in names)
            case ast.Call(ast.Attribute(attr="import_module") | ast.Name("import_module"), [ast.Constant(str(name))]):
                yield name
