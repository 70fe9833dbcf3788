"""Seeded mutations of good files. Run with NUMBA_BOUNDSCHECK=1; prints how many of each kind were read and refused."""

import json
import random
import warnings
import zipfile
from pathlib import Path

import numpy as np

from benchmarks.speed.scripts import struct_loop
from fdsl_gen import Error
from sketch_builder import read, render
from tests.sketch_builder.test_formats import BINARY, DRAWINGS, NDJSON, archive, lists, offsets, saved, table

RAW = '{"drawing":[[[-1.5e2,3.25,7,7],[0.125,1E+1,9,9],[0,1,2,3]],[[4],[5],[6]]]}\n'


def mutate(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at = chance.randrange(len(content) + 1)
        new = chance.choice(
            [b"", bytes([chance.randrange(256)]), bytes([chance.choice(b"[],.-e0159 ")]) * chance.choice([1, 1, 30])]
        )
        content[at : at + chance.choice([0, 1, 1, 1, 7, 10**6])] = new
    return bytes(content)


def agree(name, found):
    if name == "a.bin":
        assert found == [[list(map(list, stroke)) for stroke in drawing] for *_, drawing in struct_loop(Path(name))]
    if name == "a.ndjson":
        lines = [line for line in Path(name).read_text().split("\n") if line.strip()]
        for ours, theirs in zip(found, (json.loads(line)["drawing"] for line in lines), strict=True):
            if all(len(s) == 2 and all(v in range(256) for v in s[0] + s[1]) for s in theirs):
                assert ours == [stroke for stroke in theirs if stroke[0]]


def main():
    warnings.simplefilter("ignore")
    chance, counts = random.Random(0), {}
    with zipfile.ZipFile(saved("a.npz", archive(train=offsets(DRAWINGS)))) as file:
        pickled = file.read("train.npy")
    for name, good in {
        "a.bin": BINARY,
        "a.ndjson": NDJSON.encode(),
        "raw.ndjson": RAW.encode(),
        "a.csv": table().encode(),
        "a.npz": pickled,
    }.items():
        counts[name] = [0, 0]
        for _ in range(1200):
            saved(name, content := mutate(good, chance))
            if name == "a.npz":  # inside the archive, where its checksum doesn't stop the damage
                with zipfile.ZipFile(name, "w") as file:
                    file.writestr("train.npy", content)
            try:
                drawings = read(name)
            except Error as error:
                assert str(error).startswith(name)
                counts[name][1] += 1
                continue
            agree(name, lists(drawings))
            assert (
                render(drawings, chance.choice([16, 17, 33, 70]), line_width=chance.choice([1, 16, 48])).dtype
                == np.uint8
            )
            counts[name][0] += 1
    print(json.dumps(counts))


if __name__ == "__main__":
    main()
