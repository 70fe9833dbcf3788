"""Who may write into a folder. Builds agree on this with no lock, since locks fail on cluster file systems."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from fdsl_gen.dataset import CODE
from fdsl_gen.errors import Error
from fdsl_gen.store import manifest as manifests
from fdsl_gen.store import shard
from fdsl_gen.store.files import TEMPORARY, remove_temporaries, staged, sync
from fdsl_gen.store.manifest import BadManifest, Manifest, fingerprint

PREVIEW = "preview.png"
_CLAIM = re.compile(r"claim-[0-9a-f]{16}")
_HARMLESS = re.compile(r"lost\+found|\.DS_Store|Thumbs\.db|\.nfs[0-9a-f]+")
_NO_OBSTACLE = (TEMPORARY, _CLAIM, _HARMLESS)


def current(folder: Path) -> Manifest | None:
    """The folder's manifest, if it has a sound one."""
    with suppress(BadManifest):
        return manifests.read(folder)
    return None


def survey(folder: Path, overwrite: bool) -> tuple[list[dict[str, Any]], list[str], list[str]]:
    """The recipes found in a folder, its shards, and its other files. Refuses a folder that no build may write in."""
    if not folder.exists():
        return [], [], []
    if not folder.is_dir():
        raise Error(f"{folder} is a file, not a folder: choose another --out")
    names = sorted(path.name for path in folder.iterdir())
    manifest = current(folder)
    recipes = [manifest.recipe] if manifest else []
    shards = {entry.file for entry in manifest.shards} if manifest else set()
    for name in names:
        if name not in shards and re.match(manifests.SHARD_NAME, name) and (recipe := shard.recipe_of(folder / name)):
            shards.add(name)
            recipes.append(recipe)
    ours = shards | ({manifests.NAME, PREVIEW} if recipes else set())
    others = [name for name in names if name not in ours and not any(p.fullmatch(name) for p in _NO_OBSTACLE)]
    if others and not recipes and not overwrite:
        raise Error(f"{folder} holds other files, such as {others[0]}: choose an empty or new folder with --out")
    return recipes, [name for name in names if name in shards], others


def admit(folder: Path, plan: Manifest, overwrite: bool) -> list[Path]:
    """Refuse a folder that isn't this build's to write in. Returns the shards that this tool wrote there."""
    recipes, shards, others = survey(folder, overwrite)
    needed = {manifests.NAME, PREVIEW, *(entry.file for entry in plan.shards)}
    if recipes[:1] == [plan.recipe] and not current(folder):
        others = [name for name in others if name not in needed]  # damaged, like the manifest that listed them
    if clash := next((name for name in others if name in needed), None):
        raise Error(f"{folder} holds a {clash} that this tool didn't write, or can't read: choose another --out")
    if not overwrite and recipes and recipes[0] != plan.recipe:
        difference = _difference(recipes[0], plan.recipe)
        raise Error(f"{folder} holds another dataset ({difference}): choose another --out, or add --overwrite")
    return [folder / name for name in shards]


def claim(folder: Path, plan: Manifest, overwrite: bool) -> None:
    """Make the folder this recipe's.

    A build first leaves a mark, then looks for others. Of two rivals at least one sees the other and gives way.
    """
    folder.mkdir(parents=True, exist_ok=True)
    mark = folder / f"claim-{fingerprint(plan.recipe)}"
    mark.touch()
    try:
        rivals = [path for path in folder.iterdir() if _CLAIM.fullmatch(path.name) and path != mark]
        if rivals and not overwrite:
            raise Error(f"another build is starting in {folder}: choose another --out, or add --overwrite if it died")
        old_shards = admit(folder, plan, overwrite)
        if overwrite:
            _clear(folder, rivals + old_shards)
        if overwrite or current(folder) is None:
            with suppress(FileNotFoundError), staged(folder / manifests.NAME) as path:  # a twin build may tidy up
                path.write_bytes(plan.encode())
    finally:
        mark.unlink(missing_ok=True)


def _clear(folder: Path, paths: list[Path]) -> None:
    """The old manifest stays, marked incomplete, so that a clearing cut short still knows its files."""
    if old := current(folder):
        publish(folder, manifests.unfinished(old))
    remove_temporaries(folder)
    for path in paths:
        path.unlink(missing_ok=True)


def check_owner(folder: Path, recipe: dict[str, Any]) -> None:
    """Called just before each rename, so that a build whose folder was overwritten adds nothing to it."""
    if manifests.read_recipe(folder) != recipe:
        raise Error(f"another build has taken over {folder}: this one stopped")


def publish(folder: Path, manifest: Manifest) -> None:
    """Replace the manifest by another of the same recipe."""
    sync(folder)
    with staged(folder / manifests.NAME, lambda: check_owner(folder, manifest.recipe)) as path:
        path.write_bytes(manifest.encode())
    sync(folder)


def _difference(old: dict[str, Any], new: dict[str, Any]) -> str:
    name, *others = (name for name in new | old if old.get(name, ...) != new.get(name, ...))
    if name == CODE:
        return "the formula's code has changed" if name in old and name in new else "only one came from a named file"
    if (name, new.get("family")) == ("parts", "mix") and len(old[name]) == len(new[name]):
        return next(_difference(*pair) for pair in zip(old[name], new[name], strict=True) if pair[0] != pair[1])
    first = f"{name} is {str(old.get(name))[:40]} there and {str(new.get(name))[:40]} here"
    return first + f"; also changed: {', '.join(others)}" * (bool(others) and name != "family")
