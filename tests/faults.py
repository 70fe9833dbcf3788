"""The fault campaign: `python -m tests.faults`. It is seeded, and prints its counts as a table.

A fault passes when nothing wrong is ever returned, no traceback is shown, and the same command then gives what an
undisturbed run gives. Each job runs in a fork of this process, so a kill falls in the work and not in Python's start.
"""

import argparse
import collections
import contextlib
import io
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fdsl_gen
from benchmarks import cli as bench
from fdsl_gen import cli as fdsl
from sketch_builder import cli as sketch
from sketch_builder import download
from sketch_builder.catalogue import catalogue
from tests.fdsl_gen import formulas
from tests.support import binary, everything, flip_byte, quickdraw_folder, registered, scribbles, serving

SUITE = """
[[rows]]
name = "two stages"
stages = [{ use = "small", data = "perlin", formula = { categories = 4, instances = 64 } }, "small"]
[stages.small]
data = "digits"
model = "tiny"
size = 32
crop = 28
batch = 16
steps = 80
lr = 0.05
evaluations = 1
"""


def predict_into_a_file():
    """As `bench predict ... > out/classes.csv && touch out/done` would."""
    OUT.mkdir(exist_ok=True)
    sys.stdout = (OUT / "classes.csv").open("w")
    try:
        bench.main()
    except SystemExit as end:
        if not end.code:
            (OUT / "done").touch()
        raise


JOBS = {
    "build": (fdsl.main, "tiledb --categories 6 --instances 100 --val-instances 9 --out out"),
    "build with masks": (
        fdsl.main,
        "tiledb+perlin --masks --categories 6 --instances 100 --size 128 --out out",
    ),
    "build of a user's formula": (fdsl.main, "mine.py:Speckles --val-instances 9 --out out"),
    "sketch build": (
        sketch.main,
        "--classes cat,dog --source source --size 160 --train-per-class 900 --test-per-class 50 --out out",
    ),
    "image folder export": (fdsl.main, "export data --format imagefolder --out out"),
    "WebDataset export": (fdsl.main, "export data --format webdataset --out out"),
    "training": (bench.main, "run suite.toml --scale cpu --out out"),
    "compare": (
        bench.main,
        "compare perlin --target digits --probe-only --seeds 1 --scale cpu --out out --set-finetune per_class=9 "
        "--set model=tiny --set formula.categories=4 --set steps=80 --set batch=16 --set terms.augment.weight=0",
    ),
    "predict": (predict_into_a_file, "predict --weights model data"),
}
OUT = Path("out")


def execute(main, arguments, stop=None, after=0.0, room=None):
    """Run a command in a fork; perhaps send it a signal, or limit the size of its files. Returns its status."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    reader, writer = os.pipe()
    if not (child := os.fork()):
        status = 70
        try:
            sys.stdout = sys.stderr = io.TextIOWrapper(os.fdopen(writer, "wb"), line_buffering=True)
            os.dup2(writer, 2)
            if room:
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
            sys.argv = ["command", *arguments.split()]
            main()
        except SystemExit as end:
            status = end.code
        except KeyboardInterrupt:  # before or after the command itself
            status = 1
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(status)
    os.close(writer)
    if stop:
        time.sleep(after)
        os.kill(child, stop)
    with os.fdopen(reader) as pipe:
        printed = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert "Traceback" not in printed and status in (0, 1, -(stop or 0)), f"{arguments}: status {status}\n{printed}"
    return status


def content(job):
    """What a user gets from the job's output, or None if it doesn't claim to be whole."""
    if "export" in job:
        return (
            {str(path): hash(path.read_bytes()) for path in OUT.rglob("*") if path.is_file()} if OUT.exists() else None
        )
    if job == "predict":
        return (OUT / "classes.csv").read_text() if (OUT / "done").exists() else None
    if job == "compare":
        rows = json.loads((OUT / "results.json").read_text())["rows"] if (OUT / "results.json").exists() else []
        return [(row["probe"], row["knn"], row["runs"][0][0]["losses"]) for row in rows] if len(rows) == 2 else None
    if job == "training":
        if not (OUT / "results.json").exists():
            return None
        (run,) = json.loads((OUT / "results.json").read_text())["rows"][0]["runs"]
        tensors = [(OUT / stage["weights"]).read_bytes()[-20_000:] for stage in run]
        return [(stage["losses"], stage["accuracy"]) for stage in run], tensors
    try:
        splits = fdsl_gen.load(OUT).splits().values()
        return [(_pixels(data), data.targets.tolist(), data.classes) for data in splits]
    except fdsl_gen.Error:
        return None


def _pixels(data):
    layers = data.read_masked(np.arange(len(data))) if data.has_masks else [everything(data)]
    return [hash(layer.tobytes()) for layer in layers]


def clear():
    for path in Path().glob("out*"):
        shutil.rmtree(path)
    shutil.rmtree(download.cache_folder() / "pretrained", ignore_errors=True)


def prepare():
    """Make the inputs, and load all code before forking. Training itself only ever runs in a fork."""
    os.environ["XDG_CACHE_HOME"], os.environ["BENCH_CHECKPOINT_SECONDS"] = str(Path("cache").absolute()), "0.03"
    import sklearn.datasets  # noqa: F401
    import torch._dynamo
    import torch.utils.tensorboard  # noqa: F401

    import benchmarks.report.neighbours
    import benchmarks.study.run  # noqa: F401

    Path("suite.toml").write_text(SUITE)
    shutil.copy(formulas.__file__, "mine.py")
    fdsl_gen.Mix([fdsl_gen.TileDB(size=32, masks=True), formulas.Speckles(size=32)]).read_masked([0, -1])
    fdsl_gen.write(fdsl_gen.TileDB(categories=6, instances=100, size=128), "data")
    fdsl_gen.PerlinNoiseDB(size=32).read([0])
    sketch.select(
        "cat,dog", quickdraw_folder(Path("source"), ["cat", "dog"], 1000), train_per_class=1, test_per_class=1
    )[0]
    execute(bench.main, "finetune --target digits --model tiny --size 32 --steps 20 --batch 16 --out model")


def campaign(kills, others, seed):
    chance, counts, expected, seconds = random.Random(seed), collections.Counter(), {}, {}
    prepare()
    for job in JOBS:
        started = time.monotonic()
        assert execute(*JOBS[job]) == 0
        seconds[job], expected[job] = time.monotonic() - started, content(job)
        clear()

    def recover(job, fault, noticed):
        assert execute(*JOBS[job]) == 0, f"{job} failed again after {fault}"
        assert content(job) == expected[job], f"{job} gave something else after {fault}"
        assert "build" not in job or fdsl_gen.verify(OUT) == []
        counts[fault, job, "faults"] += 1
        counts[fault, job, "noticed"] += noticed
        clear()

    def disturb(job, fault, **how):
        status = execute(*JOBS[job], **how)
        assert content(job) in (None, expected[job]), f"{job} looks whole after {fault}, and is wrong"
        recover(job, fault, status != 0)

    for i in range(kills):
        job, stop = list(JOBS)[i % len(JOBS)], signal.SIGINT if i // len(JOBS) % 4 == 1 else signal.SIGKILL
        disturb(
            job,
            "Ctrl-C" if stop == signal.SIGINT else "SIGKILL",
            stop=stop,
            after=chance.uniform(0.005, 0.8 * seconds[job]),
        )
    for _ in range(others):
        for job in JOBS:
            disturb(
                job,
                "no room to write",
                room=int(2 ** chance.uniform(8, 14 if "folder" in job or job == "predict" else 17)),
            )
        for job in (job for job in JOBS if "build" in job):
            for fault, pattern in (("a byte of a shard", "*.h5"), ("a byte of the manifest", "manifest.json")):
                execute(*JOBS[job])
                path = chance.choice(sorted(OUT.glob(pattern)))
                version = path.read_bytes().find(b'"format_version": ') + 18 if "manifest" in fault else -1
                place = chance.choice([at for at in chance.sample(range(path.stat().st_size), 2) if at != version])
                flip_byte(path, place, 1 << chance.randrange(8))
                assert content(job) in (None, expected[job])
                recover(job, fault, execute(fdsl.main, "verify out") == 1)
        for fault, pattern in (
            ("a byte of a checkpoint", "*.checkpoint"),
            ("a byte of stored weights", "*.safetensors"),
        ):
            while not (paths := sorted(OUT.glob(f"stages/{pattern}"))):
                clear()
                execute(*JOBS["training"], stop=signal.SIGKILL, after=chance.uniform(0, seconds["training"]))
            flip_byte(paths[0], chance.randrange(paths[0].stat().st_size), 1 << chance.randrange(8))
            recover("training", fault, not _sound(paths[0]))
        _downloads(chance, counts)
    return counts


def _sound(path):
    from benchmarks.weights import files

    with contextlib.suppress(fdsl_gen.Error), contextlib.redirect_stderr(io.StringIO()):
        return (files.read_checkpoint if path.suffix == ".checkpoint" else files.read)(path) is not None
    return False


def _downloads(chance, counts):
    good = binary(scribbles(chance.randrange(20, 900)))
    catalogue()["owl"], cached = registered("owl", good), download.cache_folder() / "quickdraw/owl.bin"
    for fault, answers in (("a download cut short", ["cut", "silent cut"]), ("an error page", ["page", 503])):
        with serving({"owl.bin": good}, chance.choices(answers, k=download.ATTEMPTS)) as (address, _):
            arguments = f"--classes owl --train-per-class 9 --test-per-class 1 --out out --base-url {address}"
            assert execute(sketch.main, arguments) == 1 and not cached.exists() and not OUT.exists()
            assert execute(sketch.main, arguments) == 0 and cached.read_bytes() == good
        assert np.bincount(fdsl_gen.load(OUT).targets).tolist() == [9]
        counts.update({(fault, "sketch build", "faults"): 1, (fault, "sketch build", "noticed"): 1})
        cached.unlink()
        clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--others", type=int, default=10, help="rounds of every other fault")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        counts = campaign(**vars(parser.parse_args()))
    print("| fault | jobs | times | stopped the job or were detected | recovered |\n|---|---|---|---|---|")
    for fault in dict.fromkeys(key[0] for key in counts):
        jobs = [job for job in JOBS if counts[fault, job, "faults"]]
        times, noticed = (sum(counts[fault, job, kind] for job in jobs) for kind in ("faults", "noticed"))
        print(f"| {fault} | {'all' if len(jobs) == len(JOBS) else ', '.join(jobs)} | {times} | {noticed} | {times} |")


if __name__ == "__main__":
    main()
