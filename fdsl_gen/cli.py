"""The `fdsl-gen` command."""

import json
from pathlib import Path
from typing import Any

import click
import msgspec

import fdsl_gen
from fdsl_gen import console
from fdsl_gen.builders import Commands, family_command
from fdsl_gen.console import PATH
from fdsl_gen.cores import WORKERS
from fdsl_gen.families import FAMILIES
from fdsl_gen.progress import size_text
from fdsl_gen.store import manifest as manifests
from fdsl_gen.store.export import ENCODINGS, FORMATS
from fdsl_gen.store.files import staged
from fdsl_gen.store.folder import PREVIEW


@click.group(cls=Commands, context_settings=console.SETTINGS)
def commands() -> None:
    """Render image datasets from formulas into sharded HDF5, and inspect or export them."""


for _family in FAMILIES.values():
    commands.add_command(family_command(_family))


@commands.command()
@click.argument("folder", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print the whole manifest as JSON.")
def info(folder: Path, as_json: bool) -> None:
    """Describe a dataset."""
    manifest = manifests.read_complete(folder)
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins(manifest), indent=1))
        return
    names = ", ".join(manifest.classes[:10]) + (", ..." if len(manifest.classes) > 10 else "")
    lines = {"images": " x ".join(map(str, manifest.shape)), "classes": f"{len(manifest.classes):,}: {names}"}
    if manifest.masks:
        lines["masks"] = "each pixel's owner; 0 is the ground"
    for split, shards in manifest.splits.items():
        count, size = sum(entry.count for entry in shards), size_text(sum(entry.bytes for entry in shards))
        lines[split] = f"{count:,} images, {size} in {len(shards):,} shard{'s' * (len(shards) != 1)}"
    lines["recipe"] = _settings(manifest.recipe)
    for number, part in enumerate(manifest.recipe["parts"] if manifest.recipe.get("family") == "mix" else [], 1):
        shares = manifest.recipe["shares"]
        lines[f"part {number}"] = _settings(({"share": f"{shares[number - 1]:.3g}"} if shares else {}) | part)
    for name, text in (lines | ({"credit": manifest.credit} if manifest.credit else {})).items():
        click.echo(f"{name:9}{text}")


def _settings(recipe: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in recipe.items() if not isinstance(value, list | dict))


@commands.command(params=console.click_options([WORKERS]))
@click.argument("folder", type=PATH)
@click.option("--pixels", is_flag=True, help="Also inflate every image and mask, and check the digests.")
def verify(folder: Path, pixels: bool, workers: int | None) -> None:
    """Name each missing or damaged shard."""
    if problems := fdsl_gen.verify(folder, pixels=pixels, workers=workers, progress=True):
        click.echo("\n".join(problems))
        raise fdsl_gen.Error(f"{folder} is not whole: run its build command again to repair it")
    click.echo(f"{folder} is whole")


@commands.command()
@click.argument("folder", type=PATH)
@click.option("--split", default="train", show_default=True, help="Split to show.")
@click.option("--rows", type=click.IntRange(1, 64), help="Classes to show.")
@click.option("--columns", type=click.IntRange(1, 64), help="Images of each class.")
@click.option("--out", type=PATH, help=f"PNG file to write.  [default: FOLDER/{PREVIEW}]")
def preview(folder: Path, split: str, rows: int | None, columns: int | None, out: Path | None) -> None:
    """Write a contact sheet."""
    from fdsl_gen.preview import contact_sheet

    out = out or folder / PREVIEW
    if out.suffix.lower() != ".png":
        raise fdsl_gen.UsageError(f"--out must name a .png file, not {out}")
    sheet = contact_sheet(fdsl_gen.load(folder, split), rows, columns)
    with staged(out) as path:
        path.write_bytes(sheet)
    click.echo(out)


@commands.command(params=console.click_options([WORKERS]))
@click.argument("folder", type=PATH)
@click.option("--format", type=click.Choice(FORMATS), required=True, help="Layout to write.")
@click.option("--out", type=PATH, required=True, help="Folder to write; it must be new or empty.")
@click.option("--encoding", type=click.Choice(ENCODINGS), default="png", show_default=True, help="Image files' type.")
@click.option("--quality", default=95, show_default=True, help="JPEG quality.")
@click.option("--seed", default=0, show_default=True, help="Seed of the order in WebDataset shards.")
@click.option("--tars", "--shards", type=int, help="WebDataset files for each split: a multiple of ranks x workers.")
def export(folder: Path, out: Path, **settings: Any) -> None:
    """Copy a dataset into an image folder or WebDataset shards."""
    click.echo(f"{out}: {fdsl_gen.export(folder, out, progress=True, **settings):,} images")


@commands.command()
@click.option("--out", type=PATH, default="gallery", show_default=True, help="Folder for formulas.md and its images.")
def gallery(out: Path) -> None:
    """Write a page with each family's formula, parameters and picture."""
    from fdsl_gen.gallery import write_gallery

    click.echo(write_gallery(out))


def main() -> None:
    console.run(commands)
