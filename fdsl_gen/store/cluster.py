"""Runs shard tasks on a Dask cluster."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fdsl_gen.errors import Error
from fdsl_gen.store import manifest as manifests
from fdsl_gen.store.manifest import Shard, fingerprint
from fdsl_gen.store.tasks import Job, Task

CONNECT_SECONDS = 10
WAIT_FOR_WORKERS_SECONDS = 600


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise Error('--scheduler needs Dask: run pip install ".[cluster]" in the project\'s folder') from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # failures are raised here, in one line
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"no Dask scheduler answers at {address} ({error}): check the address") from None
    with client:
        yield client


def run_on_cluster(
    client: Any, task: Task, job: Job, entries: list[Shard], advance: Callable[[int], None]
) -> list[Shard | None]:
    """`task(job, entry)` for each entry, in order. Dask gives a dead worker's shards to the others."""
    import cloudpickle
    from distributed import KilledWorker, as_completed

    if not entries:
        return []
    # The job travels as bytes in one task of its own: each worker fetches it once, and it outlives any worker.
    token = job.folder / f"shared.{os.urandom(8).hex()}.tmp"
    token.touch()
    futures = {}
    try:
        client.wait_for_workers(1, WAIT_FOR_WORKERS_SECONDS)
        parcel = client.submit(bytes, cloudpickle.dumps(job), pure=False)
        futures = {client.submit(_on_worker, task, parcel, token, entry, pure=False): entry for entry in entries}
        for future in as_completed(futures, loop=client.loop):
            future.result()
            advance(futures[future].count)
        return [future.result() for future in futures]
    except (Error, PermissionError):
        raise
    except KilledWorker:
        raise Error("one shard killed several Dask workers, perhaps for lack of memory: see their logs") from None
    except Exception as error:
        raise Error(f"the Dask cluster failed ({error!r:.200}): do its workers have this release installed?") from error
    finally:
        client.cancel(list(futures))
        token.unlink(missing_ok=True)


def _on_worker(task: Task, parcel: bytes, token: Path, entry: Shard) -> Shard | None:
    import cloudpickle
    from distributed import get_worker

    worker, folder = get_worker().address, token.parent
    if not token.exists() and not (manifests.read_recipe(folder) and manifests.read(folder).complete):
        raise Error(f"worker {worker} doesn't share {folder}: choose an --out that all machines see at the same path")
    job: Job = cloudpickle.loads(parcel)  # from this build's own client
    recipe = job.splits[entry.split].recipe
    if fingerprint(recipe) != fingerprint(job.recipe):
        raise Error(
            f"worker {worker} has revision {recipe['revision']} of {recipe['family']}, and this machine has revision "
            f"{job.recipe['revision']}: install the same release everywhere"
        )
    return task(job, entry)
