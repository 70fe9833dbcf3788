"""Chooses which drawings go into which split.

Drawings are ranked by a hash of the seed and their strokes, so neither a file's order nor its format matters. A class's
first drawings are its test share and the next its training share, which makes the splits nest.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from fdsl_gen import Error
from fdsl_gen.cores import thread_map, worker_count
from fdsl_gen.progress import progress_bar, say
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import subkey
from fdsl_gen.raster.simd import load_word
from sketch_builder.drawings import STROKES, Drawings
from sketch_builder.spool import ROW, Spool, Table

_SPARE = 64  # drawings kept beyond a share, to replace those that another class has in its test share
_MOST_READERS = 4  # each holds one file
_MERGED_ROWS = 1 << 17  # about how many rows are in memory while a split is shuffled


@dataclass(frozen=True)
class Share:
    """What one class of the source contributes."""

    name: str
    load: Callable[[], Drawings]
    train: int
    test: int
    exact: bool = True  # or else `train` is only the most that it gives


def equal_shares(total: int, count: int) -> list[int]:
    """The first ones take the remainder."""
    return [len(range(i, total, count)) for i in range(count)]


def distinct(drawings: Drawings, unrecognized: bool) -> int:
    """How many drawings `choose` could take from these."""
    return len(_first_ranked("", drawings, 0, unrecognized, None, False)[0])


def choose(wanted: list[Share], seed: int, unrecognized: bool, workers: int | None, progress: bool) -> dict[str, Table]:
    """The rows of each split. They and their records go to a spool, so memory holds only the files being read."""
    spool = Spool()

    def candidates(source: int, spare: int | None = _SPARE) -> tuple[np.ndarray, np.ndarray]:
        share = wanted[source]
        count = None if spare is None else share.train + share.test + spare
        return _first_ranked(share.name, share.load(), seed, unrecognized, count, progress)

    def spooled(source: int, rows: np.ndarray, records: np.ndarray) -> np.ndarray:
        rows["source"] = source
        rows["start"] += spool.append(records)
        return rows

    ranked = []
    with progress_bar(len(wanted), "file", progress, desc="reading") as bar:
        readers = min(worker_count(workers), _MOST_READERS)
        for source, found in enumerate(thread_map(candidates, range(len(wanted)), readers)):
            ranked.append(spool.table(spooled(source, *found)))
            bar.update()
    tests = [replace(table, count=min(table.count, share.test)) for share, table in zip(wanted, ranked, strict=True)]
    hashes, keys = (_sorted_column(tests, column) for column in ("hash", "key"))

    def untaken(rows: np.ndarray) -> np.ndarray:
        return rows[~(_among(rows["hash"], hashes) | (_among(rows["key"], keys) & (rows["key"] != 0)))]

    trains, short = [], []
    for source, share in enumerate(wanted):
        tested, rest = tests[source].count, untaken(ranked[source].whole())
        if len(rest) < share.train and ranked[source].count == share.train + share.test + _SPARE:
            rest = untaken(spooled(source, *candidates(source, None)))
        if tested < share.test or (share.exact and len(rest) < share.train):
            short.append(f"{share.name} has {tested + len(rest):,} of {share.train + share.test:,}")
        trains.append(spool.table(rest[: share.train]))
    if short:
        kind = "distinct" if unrecognized else "distinct, recognised"
        listed = "; ".join(short[:21]) + (f"; and {len(short) - 21} more classes" if len(short) > 21 else "")
        raise Error(f"too few {kind} drawings ({listed}): lower --train-per-class or --test-per-class")
    splits = {"train": trains, "test": tests}
    return {name: _shuffled(tables, seed) for name, tables in splits.items() if any(t.count for t in tables)}


def fingerprint(splits: dict[str, Table]) -> str:
    """A hash of which drawings were chosen, and of their order."""
    hashed = xxhash.xxh3_128()
    for table in splits.values():
        for start in range(0, table.count, _MERGED_ROWS):
            rows = table.take(np.arange(start, min(start + _MERGED_ROWS, table.count)))
            rows["start"] = 0
            hashed.update(rows.view(np.uint8).data)
    return hashed.hexdigest()


def _sorted_column(tables: list[Table], column: str) -> np.ndarray:
    values = np.concatenate([table.whole()[column].copy() for table in tables])
    values.sort()
    return values


def _shuffled(tables: list[Table], seed: int) -> Table:
    """All the rows, ordered by a hash of their own: ranks would tell how large a class's file is.

    Each table is sorted alone, and then they are merged, one range of that hash at a time.
    """

    def ordered(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = _rehash(rows["hash"].copy(), ~seed)
        order = np.argsort(places, kind="stable")
        return rows.take(order), places[order]

    spool, total = tables[0].spool, sum(table.count for table in tables)
    ranges = -(-total // _MERGED_ROWS)
    limits = np.array([2**64 * i // ranges - 2**63 for i in range(1, ranges)], np.int64)
    runs = [
        (spool.table(rows), [0, *places.searchsorted(limits), len(rows)])
        for rows, places in (ordered(table.whole()) for table in tables)
    ]
    pieces = ([run.take(np.arange(cuts[i], cuts[i + 1])) for run, cuts in runs] for i in range(ranges))
    starts = [spool.append(ordered(np.concatenate(piece))[0]) for piece in pieces]
    return Table(spool, starts[0], total)


def _among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered.searchsorted(values, "right") > ordered.searchsorted(values)


def _first_ranked(
    name: str, drawings: Drawings, seed: int, unrecognized: bool, count: int | None, tell: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` usable, distinct drawings in order of rank: their rows, and their packed records."""
    hashes, inked = _stroke_hashes(drawings.data, drawings.starts, drawings.ends)
    if tell and not inked.all():
        say(f"{name}: left out {len(inked) - inked.sum():,} drawings with no points")
    usable = np.flatnonzero(inked if unrecognized else inked & drawings.recognized)
    ranks = _rehash(hashes[usable], seed)
    for most in (
        len(usable) if count is None else count + count // 16 + _SPARE,
        len(usable),
    ):  # mostly the first will do
        near = np.flatnonzero(ranks <= np.partition(ranks, most)[most]) if most < len(usable) else slice(None)
        keys = drawings[usable[near]].key_ids
        order = np.lexsort((keys, ranks[near]))
        picks, keys = usable[near][order], keys[order]
        fresh = _first_of_each(hashes[picks]) & (_first_of_each(keys) | (keys == 0))
        picks, keys = picks[fresh][:count], keys[fresh][:count]
        if len(picks) == count or most >= len(usable):
            break
    chosen: Drawings = drawings[picks]
    rows = np.zeros(len(picks), ROW)
    rows["hash"], rows["key"], rows["size"] = hashes[picks], keys, chosen.ends - chosen.starts
    rows["start"] = np.cumsum(rows["size"]) - rows["size"]
    return rows, _gather(chosen.data, chosen.starts, chosen.ends)


def _first_of_each(values: np.ndarray) -> np.ndarray:
    first = np.zeros(len(values), bool)
    first[np.unique(values, return_index=True)[1]] = True
    return first


@kernel
def _stroke_hashes(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each drawing's strokes, and whether it has any point."""
    hashes, inked = np.empty(len(starts), np.int64), np.empty(len(starts), np.bool_)
    for i in range(len(starts)):
        at = starts[i] + STROKES
        hashes[i] = _hash(data, at, ends[i])
        inked[i] = ends[i] - at > 2 + 2 * (data[at] + 256 * data[at + 1])
    return hashes, inked


@inner
def _hash(data: np.ndarray, start: int, end: int) -> int:
    """Words are hashed apart, each keyed by its place, so that they needn't wait for each other."""
    whole = end - (end - start) % 8
    total = subkey(load_word(data, end - 8) >> 1 >> 63 - 8 * (end - whole) if end > whole else 0, start - end)
    for at in range(start, whole, 8):
        total ^= subkey(load_word(data, at), at - start)
    return total


@kernel
def _rehash(hashes: np.ndarray, seed: int) -> np.ndarray:
    """Replaces the hashes."""
    for i in range(len(hashes)):
        hashes[i] = subkey(subkey(seed, 0), hashes[i])
    return hashes


@kernel
def _gather(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    records, at = np.empty((ends - starts).sum(), np.uint8), 0
    for i in range(len(starts)):
        source, target = data[starts[i] : ends[i]], records[at:]
        for k in range(len(source)):
            target[k] = source[k]
        at += len(source)
    return records
