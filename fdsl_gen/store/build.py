"""Builds, resumes or repairs a dataset. Threads, job arrays and Dask all follow this one protocol."""

import functools
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import numpy as np

from fdsl_gen.cores import worker_count
from fdsl_gen.dataset import CODE, Dataset
from fdsl_gen.errors import UsageError
from fdsl_gen.progress import progress_bar, say
from fdsl_gen.store import chunks, cluster, tasks
from fdsl_gen.store import folder as folders
from fdsl_gen.store import manifest as manifests
from fdsl_gen.store.files import remove_temporaries, staged
from fdsl_gen.store.manifest import Manifest, Shard
from fdsl_gen.store.reader import Stored
from fdsl_gen.store.room import require_room, sample
from fdsl_gen.store.workers import run_locally

_SHARD_OVERHEAD, _CHUNK_OVERHEAD = 8192, 24  # bytes that HDF5 adds
_SPOT_CHECKS = 32
_MOST_WITHIN = 64  # more shards than half of this hold too much for one core to compress


def write(
    data: Dataset,
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    overwrite: bool = False,
    part: tuple[int, int] | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Manifest:
    """Write every split of `data` into the folder `out`, keeping the sound shards that are already there.

    `part=(i, n)` writes only share i of n, counted from 0; the manifest returned says whether the dataset is now
    complete. `scheduler` is the address of a Dask scheduler to do the work.
    """
    folder, workers, asked = Path(out).expanduser(), worker_count(workers), data.recipe
    if not overwrite and (recipes := folders.survey(folder, overwrite)[0]):
        data = data.as_recorded(recipes[0])
    plan = manifests.plan(data)
    if progress and plan.recipe != asked:
        say(f"{folder} keeps the recipe that it was started with; --overwrite gives today's")
    index, parts = part or (0, 1)
    if not 0 <= index < parts:
        raise UsageError(f"part {index}/{parts} doesn't exist: parts count from 0, so I must be below N")
    if overwrite and parts > 1:
        raise UsageError("parts that overwrite would delete each other's shards: empty the folder first instead")
    if overwrite and folder.exists() and any(map(folder.samefile, data.folders)):
        raise UsageError(f"{folder} can't be overwritten with its own contents: choose another folder")
    _check_disk(data, folder, plan, folders.admit(folder, plan, overwrite), overwrite, progress)
    # Where only the pixels can tell which code drew a shard, all of them are compared.
    unknown_code = CODE in asked and CODE not in plan.recipe
    samples = manifests.MOST_SHARD_IMAGES if unknown_code else max(_SPOT_CHECKS // len(plan.shards), 2)
    # A user's `draw` can be slow even for a dataset of a few shards. Then the cores share each shard in turn.
    most_shards = max(map(len, plan.splits.values()))
    within_shards = not data.threadsafe and not scheduler and 2 * most_shards <= min(workers, _MOST_WITHIN)
    job = tasks.Job(folder.absolute(), data.splits(), plan.recipe, samples, workers if within_shards else 1)

    with ExitStack() as stack:
        runner: Callable[..., list[Shard | None]]
        if scheduler:
            runner = functools.partial(cluster.run_on_cluster, stack.enter_context(cluster.connect(scheduler)))
        else:
            runner = functools.partial(run_locally, workers=1 if within_shards else workers, threads=data.threadsafe)

        def run(task: tasks.Task, entries: list[Shard], title: str) -> dict[str, Shard]:
            with progress_bar(sum(entry.count for entry in entries), "image", progress, desc=title) as bar:
                return {found.file: found for found in runner(task, job, entries, bar.update) if found}

        folders.claim(folder, plan, overwrite)
        mine = plan.shards[index::parts]
        done = run(tasks.reuse, [entry for entry in mine if (folder / entry.file).exists()], "checking")
        if todo := [entry for entry in mine if entry.file not in done]:
            if done and progress:
                say(f"keeping {len(done):,} sound shards, writing {len(todo):,}")
            _reopen(folder)
            done |= run(tasks.make, todo, "writing")
        manifest = folders.current(folder) or plan
        if manifest.complete and set(done.values()) <= set(manifest.shards) and (folder / folders.PREVIEW).exists():
            return manifest
        if not all((folder / entry.file).exists() for entry in plan.shards):
            return plan
        done |= run(tasks.reuse, [entry for entry in plan.shards if entry.file not in done], "checking other parts")
    return _finish(folder, plan, done) if len(done) == len(plan.shards) else plan


def _reopen(folder: Path) -> None:
    """A dataset under repair must not open as if it were whole."""
    if (manifest := folders.current(folder)) and manifest.complete:
        with suppress(FileNotFoundError):  # a twin build finished, and tidied up
            folders.publish(folder, manifests.unfinished(manifest))


def _finish(folder: Path, plan: Manifest, done: dict[str, Shard]) -> Manifest:
    from fdsl_gen.preview import contact_sheet

    splits = {name: [done[entry.file] for entry in entries] for name, entries in plan.splits.items()}
    manifest = msgspec.structs.replace(plan, complete=True, splits=splits)
    sheet = contact_sheet(Stored(folder, manifest, manifest.shards[0].split))
    with suppress(FileNotFoundError):  # a twin build finished first, and tidied up
        with staged(folder / folders.PREVIEW, lambda: folders.check_owner(folder, plan.recipe)) as path:
            path.write_bytes(sheet)
        folders.publish(folder, manifest)
        remove_temporaries(folder)
    folders.check_owner(folder, plan.recipe)
    return manifests.read_complete(folder)


def _check_disk(data: Dataset, folder: Path, plan: Manifest, old: list[Path], overwrite: bool, tell: bool) -> None:
    """Say how much room the missing shards need, judging by a sample, and refuse if it isn't there."""
    kept = set() if overwrite else {path.name for path in old}
    if missing := [entry for entry in plan.shards if entry.file not in kept]:
        images = sum(entry.count for entry in missing)
        each = sum(np.mean([*map(chunks.likely_size, layer)]) + _CHUNK_OVERHEAD for layer in sample(data))
        needed = images * each + len(missing) * _SHARD_OVERHEAD
        freed = sum(path.stat().st_size for path in old) if overwrite else 0
        require_room(folder, f"{images:,} images", needed, "choose another --out, or fewer images", tell, freed)
