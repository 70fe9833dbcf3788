"""Exports to the layouts that other training code reads: an image folder, or WebDataset's tar shards."""

import functools
import io
import json
import os
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fdsl_gen.batches import shuffled
from fdsl_gen.cores import worker_count
from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import Error, UsageError
from fdsl_gen.options import Option
from fdsl_gen.progress import progress_bar, say
from fdsl_gen.store import labelling, png
from fdsl_gen.store.files import remove_temporaries, staged
from fdsl_gen.store.manifest import MOST_SHARDS, digest, fingerprint, read
from fdsl_gen.store.reader import load
from fdsl_gen.store.room import require_room, sample
from fdsl_gen.store.workers import Work, run_locally

FORMATS = ("imagefolder", "webdataset")
ENCODINGS = ("png", "jpeg")
INDEX = "export.json"
_PIECE_BYTES, _PIECE_IMAGES = 256 << 20, 10_000  # limits of one task, and so of one tar file
_TAR_BLOCK, _DISK_BLOCK = 512, 4096


@dataclass(frozen=True)
class _Job(Work):
    folder: Path
    splits: dict[str, Dataset]
    class_folders: list[str]
    encode: Callable[[np.ndarray], bytes]
    suffix: str

    def name(self, split: str, row: int, label: int) -> str:
        """An image's path in an image folder, without its ending."""
        return f"{split}/{self.class_folders[label]}/{row:09}"


@dataclass(frozen=True, eq=False)
class _Piece:
    split: str
    number: int
    rows: np.ndarray

    @property
    def count(self) -> int:
        return len(self.rows)


def export(
    data: Dataset | str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: str = "imagefolder",
    *,
    encoding: str = "png",
    quality: int = 95,
    seed: int = 0,
    tars: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> int:
    """Write every split of a dataset, or of its folder, into the new or empty `out`. Returns the number of images.

    The work is done in a sibling folder ending in `.partial`, which is renamed at the end. The same call resumes it.
    `tars` is the number of WebDataset files for each split.
    """
    if format not in FORMATS or encoding not in ENCODINGS or not 1 <= quality <= 100 or seed < 0:
        raise UsageError(f"format is one of {FORMATS}, encoding one of {ENCODINGS}, quality 1 to 100, and seed from 0")
    if not isinstance(data, Dataset):
        data = load(data, next(iter(read(Path(data).expanduser()).splits)))
    target, splits, (images, *masks) = Path(out).expanduser().resolve(), data.splits(), sample(data)
    counts = {name: len(split) for name, split in splits.items()}
    if tars is not None and format != "webdataset":
        raise UsageError("tars applies only to the format webdataset")
    Option("tars", int, None, "", 1, min(max(counts.values()), MOST_SHARDS)).checked(tars)
    index = {"format": format, "encoding": encoding, "quality": quality, "seed": seed, "counts": counts}
    index |= {"recipe": data.recipe, "credit": data.credit, "classes": data.classes} | ({"tars": tars} if tars else {})
    index["sample"] = digest(images, *masks)  # tells an edited formula from the one exported before
    total, text = sum(counts.values()), json.dumps(index, indent=1)
    if (target / INDEX).is_file() and (target / INDEX).read_bytes() == text.encode():
        return total
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise Error(f"{out} already holds something else: choose an empty or new folder with --out")
    if os.path.ismount(target) or target == Path.cwd():
        raise Error(f"{out} can't be replaced by the finished export: choose a new folder inside it with --out")

    if encoding == "png":
        encode = functools.partial(png.encode, row_filter=png.best_filter(images[::4]))
    else:
        encode = functools.partial(_jpeg, quality=quality)
    file_bytes = sum(len(encode(image)) for image in images) / len(images)
    file_bytes += sum(len(_mask_file(mask)) for layer in masks for mask in layer) / len(images)
    names = labelling.class_folders(data.classes)
    work = target.with_name(f"{target.name}.{fingerprint([text, file_bytes, names])[:8]}.partial")
    job = _Job(work, splits, names, encode, "png" if encoding == "png" else "jpg")
    step = int(min(_PIECE_BYTES // file_bytes, _PIECE_IMAGES, max(total / 16, 256)))
    all_pieces = _pieces(counts, step, tars, seed if format == "webdataset" else None)
    pieces = [piece for piece in all_pieces if not _receipt(job, piece, format).exists()]

    remaining = sum(piece.count for piece in pieces)
    needed = remaining * (file_bytes + _DISK_BLOCK / 2)
    require_room(target, f"{remaining:,} images", needed, "choose another --out", progress)
    work.mkdir(parents=True, exist_ok=True)
    if format == "imagefolder":
        for name in splits:
            for class_folder in job.class_folders:
                (work / name / class_folder).mkdir(parents=True, exist_ok=True)
                if data.has_masks:
                    (work / labelling.MASKS / name / class_folder).mkdir(parents=True, exist_ok=True)
    with progress_bar(remaining, "image", progress) as bar:
        task = _write_files if format == "imagefolder" else _write_tar
        run_locally(task, job, pieces, bar.update, worker_count(workers), data.threadsafe)
    remove_temporaries(work)
    _describe(job, all_pieces, format, data.credit)
    (work / INDEX).write_bytes(text.encode())
    for receipt in work.glob("*.done"):
        receipt.unlink()
    work.replace(target)
    if format == "imagefolder":
        _tell_of_empty_classes(job, target)
    return total


def _pieces(counts: dict[str, int], step: int, tars: int | None, seed: int | None) -> list[_Piece]:
    """Each split's rows, shuffled if there is a seed, in pieces of `step` rows or in `tars` even ones."""
    pieces = []
    for name, count in counts.items():
        rows = np.arange(count) if seed is None else shuffled(count, seed)
        if tars and count:
            shares = np.array_split(rows, min(tars, count))
        else:
            shares = [rows[start : start + step] for start in range(0, count, step)]
        pieces += [_Piece(name, number, share) for number, share in enumerate(shares)]
    return pieces


def _describe(job: _Job, pieces: list[_Piece], format: str, credit: str) -> None:
    if format == "imagefolder":
        labelling.describe_folders(job.folder, list(job.splits), job.class_folders, credit)
        labelling.write_provenance(job.folder, job.splits, lambda *image: f"{job.name(*image)}.{job.suffix}")
        return
    tars: dict[str, dict[str, int]] = {}
    holders = {name: np.empty(len(data), object) for name, data in job.splits.items()}
    for piece in pieces:
        holders[piece.split][piece.rows] = name = _receipt(job, piece, format).name
        tars.setdefault(piece.split, {})[name] = piece.count
    labelling.describe_tars(job.folder, tars, credit)
    labelling.write_provenance(job.folder, job.splits, lambda split, row, _: holders[split][row])


def _tell_of_empty_classes(job: _Job, target: Path) -> None:
    folders = (target / split / name for split in job.splits for name in job.class_folders)
    if empty := next((folder for folder in folders if not any(folder.iterdir())), None):
        say(f"{empty} has no images, so loaders would number the classes after it wrongly unless you use:")
        say(labelling.advice(str(target)))


def _receipt(job: _Job, piece: _Piece, format: str) -> Path:
    """The file whose presence shows that a piece is finished."""
    return job.folder / f"{piece.split}-{piece.number:05}.{'tar' if format == 'webdataset' else 'done'}"


def _mask_file(mask: np.ndarray) -> bytes:
    return png.encode(mask[..., None])


def _each_file(job: _Job, piece: _Piece, put: Callable[..., object]) -> None:
    data = job.splits[piece.split]
    for rows, images, *masks in data.blocks(piece.rows, masks=data.has_masks):
        for row, label, image, *mask in zip(rows.tolist(), data.labels(rows).tolist(), images, *masks, strict=True):
            put(row, label, job.encode(image), *map(_mask_file, mask))
        job.advance(len(rows))


def _write_files(job: _Job, piece: _Piece) -> None:
    def put(row: int, label: int, content: bytes, mask: bytes = b"") -> None:
        name = job.name(piece.split, row, label)
        with open(f"{job.folder}/{name}.{job.suffix}", "wb") as file:  # noqa: PTH123
            file.write(content)
        if mask:
            (job.folder / labelling.MASKS / f"{name}.png").write_bytes(mask)

    with job.core:
        _each_file(job, piece, put)
    _receipt(job, piece, "imagefolder").touch()


def _write_tar(job: _Job, piece: _Piece) -> None:
    def put(row: int, label: int, content: bytes, mask: bytes = b"") -> None:
        members = {job.suffix: content, "cls": b"%d" % label} | ({"mask.png": mask} if mask else {})
        for suffix, body in members.items():
            member = tarfile.TarInfo(f"{row:09}.{suffix}")
            member.size = len(body)
            file.writelines([member.tobuf(tarfile.USTAR_FORMAT), body, bytes(-len(body) % _TAR_BLOCK)])

    with staged(_receipt(job, piece, "webdataset")) as path, job.core, path.open("wb", buffering=1 << 20) as file:
        _each_file(job, piece, put)
        file.write(bytes(2 * _TAR_BLOCK))


def _jpeg(image: np.ndarray, quality: int) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(image.squeeze()).save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()
