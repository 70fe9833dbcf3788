"""Weights: others' load here, ours load elsewhere, and both can be used."""

import argparse
import csv
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image

import fdsl_gen
import sketch_builder
from benchmarks.stage import Stage
from benchmarks.training.network import Network
from benchmarks.weights import files
from benchmarks.weights.transplant import rescale
from fdsl_gen import Error
from tests.benchmarks.conftest import SMALL, rows_of, write_images
from tests.support import ROOT, scribbles

pytestmark = pytest.mark.usefixtures("no_report")
RELEASED = ROOT / "tests/data/version-1-run"


def predicted(bench, *arguments):
    status, out, err = bench("predict", "--weights", *arguments)
    assert status == 0 and out.startswith("path,class,probability\n"), err
    return list(csv.DictReader(io.StringIO(out)))


@pytest.mark.parametrize(
    ("model", "source"), [("resnet18", "tiledb"), ("test_vit", "./shards"), ("resnet18", "target")]
)
def test_weights_load_into_plain_timm_and_torchvision_then_fine_tune(bench, target, model, source):
    fdsl_gen.write(fdsl_gen.PerlinNoiseDB(categories=3, instances=4, size=40), "shards")
    formula = ("--categories", 3, "--instances", 4) if source == "tiledb" else ()
    small = ("--steps", 1, "--batch", 4, "--lr", 1e-4)
    out = bench("pretrain", source, "--model", model, "--size", 40, "--crop", 32, *formula, *small, "--out", "pre")[1]
    state = safetensors.torch.load_file("pre/weights.safetensors")
    timm.create_model(model, num_classes=3, **({"img_size": 32} if "vit" in model else {})).load_state_dict(state)
    if "resnet" in model:
        torchvision.models.get_model(model, num_classes=3).load_state_dict(state)
    bench("finetune", "--weights", "pre/weights.safetensors", "--target", target, *small, "--out", "out")
    tuned = safetensors.torch.load_file("out/weights.safetensors")
    first = next(name for name in state if state[name].dim() == 4)
    assert torch.allclose(tuned[first], state[first], atol=0.01) and not torch.equal(tuned[first], state[first])
    assert "weights: pre" in out and [rows_of()[0]["runs"][0][0][side] for side in ("size", "crop")] == [40, 32]


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_published_checkpoints_load_and_others_are_errors(bench, target):
    model = timm.create_model("test_resnet")
    state = {f"module.{name}": value for name, value in model.state_dict().items()}
    timm.models.save_for_hf(model, "hub", safe_serialization=True)
    torch.save(state, "bare.pth", _use_new_zipfile_serialization=False)
    torch.save(
        {"epoch": 3, "arch": "test_resnet", "state_dict": state, "args": argparse.Namespace(lr=1)}, "last.pth.tar"
    )
    torch.save({"model": state, "args": argparse.Namespace(inside=Trap())}, "trap.pth")

    def finetune(*arguments):
        return bench("finetune", "--weights", *arguments, "--target", target, "--size", 40, "--steps", 1, "--lr", 1e-9)

    for arguments in (["bare.pth", "--model", "test_resnet"], ["last.pth.tar"], ["hub"]):
        assert "weights: runs" in finetune(*arguments)[1]
        tuned = safetensors.torch.load_file("runs/finetune/weights.safetensors")
        assert torch.allclose(tuned["conv1.0.weight"], state["module.conv1.0.weight"])
    for arguments, cause in (
        (["bare.pth", "--model", "tiny"], "keys differ"),
        (["none.pth"], "doesn't exist"),
        (["trap.pth"], "mkdir"),
    ):
        assert cause in finetune(*arguments)[2]
    assert not Path("sprung").exists()


def test_a_checkpoint_from_before_torch_zipped_them_gives_its_tensors_and_runs_no_code():
    shared = torch.arange(24.0).view(4, 6)
    state = {"turned": shared.T, "part": shared[1:, 2:5], "count": torch.tensor(7), "none": torch.ones(0)}
    state |= {"half": torch.nn.Parameter(shared.half()), "brain": shared.bfloat16(), "flags": shared > 9}
    torch.save({"model": state, "args": argparse.Namespace(model="m")}, "a.pth", _use_new_zipfile_serialization=False)
    found, description = files.read(Path("a.pth"))
    assert description.model == "m"
    torch.testing.assert_close(found, state, rtol=0, atol=0)
    whole = Path("a.pth").read_bytes()
    for length in range(0, len(whole), 7):
        Path("cut.pth").write_bytes(whole[:length])
        with pytest.raises(Error, match=r"cut\.pth"):
            files.read(Path("cut.pth"))
    torch.save({"model": state, "args": Trap()}, "trap.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(Error, match="mkdir"):
        files.read(Path("trap.pth"))
    assert not Path("sprung").exists()


def test_a_vits_position_embedding_is_resampled_for_another_crop(bench, target):
    model = timm.create_model("test_vit", img_size=64)
    torch.save(model.state_dict(), "vit.pth")
    bench(
        "finetune",
        "--weights",
        "vit.pth",
        "--model",
        "test_vit",
        "--target",
        target,
        "--size",
        32,
        "--crop",
        32,
        "--steps",
        1,
        "--lr",
        1e-9,
    )
    expected = timm.layers.resample_abs_pos_embed(model.pos_embed, [2, 2])
    assert torch.allclose(
        safetensors.torch.load_file("runs/finetune/weights.safetensors")["pos_embed"], expected, atol=1e-6
    )


@pytest.mark.parametrize(
    ("model", "options"),
    [("test_resnet", ("--size", 40, "--crop", 32)), ("tiny-vit", ("--scale", "cpu", "--size", 16, "--crop", 16))],
    ids=["central square", "squashed"],
)
def test_timm_with_its_own_transform_gives_our_predictions(bench, tmp_path, monkeypatch, model, options):
    monkeypatch.setattr("benchmarks.training.machine._cpu_fact", lambda name: "")  # fp32, as timm's side is
    for name, seed in (("pear", 0), ("plum", 1)):
        (tmp_path / "fruit" / name).mkdir(parents=True)
        for i, coarse in enumerate(np.random.default_rng(seed).integers(0, 150, (8, 4, 6, 3), np.uint8)):
            Image.fromarray(coarse + 100 * seed).resize((90, 60), Image.Resampling.BICUBIC).save(
                f"fruit/{name}/{i}.png"
            )
    for lr in (2e-3, 1e-3):  # the first run's weights are set aside, and timm must not take them
        bench(
            "finetune",
            "--target",
            "fruit",
            "--model",
            model,
            *options,
            "--steps",
            6,
            "--lr",
            lr,
            "--set",
            "weight_decay=0",
            "--out",
            "out",
        )
    loaded = timm.create_model("local-dir:out", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(loaded))
    for line in predicted(bench, "out", "fruit"):
        probability, label = loaded(transform(Image.open(line["path"]))[None]).softmax(1)[0].max(0)
        assert loaded.pretrained_cfg["label_names"][label] == line["class"]
        assert probability.item() == pytest.approx(float(line["probability"]), abs=0.005)


def test_other_files_in_the_folder_are_set_aside_once(bench, target):
    Path("out").mkdir()
    for name in ("weights.safetensors", "README.md"):
        Path("out", name).write_text("mine")
    for _ in range(2):
        bench("pretrain", target, "--model", "tiny", "--size", 32, "--steps", 2, "--batch", 4, "--out", "out")
    assert [path.read_text() for path in Path("out").glob("*-[0-9].*")] == ["mine"] * 2
    assert "would replace" in bench("finetune", "--weights", "out", "--target", target, "--out", "out")[2]


def test_evaluate_and_predict_see_images_as_testing_did(bench, tmp_path):
    random = np.random.default_rng(0)
    for name in ("=cmd()", "b;=1", "c"):
        (tmp_path / "flat" / name).mkdir(parents=True)
        for i in range(15):  # too noisy to be learnt well, so a change of view would show
            Image.fromarray(random.integers(0, 200, (50, 40, 3), np.uint8) + len(name)).save(f"flat/{name}/{i}.png")
    bench("finetune", "--target", "flat", *SMALL, "--steps", 20, "--test-share", 0.4, "--out", "out")
    status, out, _ = bench("evaluate", "--weights", "out", "--target", "flat", "--probe", "--out", "tested")
    trained, (row,) = rows_of()[0], rows_of("tested")
    assert (
        status == 0 and (row["accuracy"], row["tested"]) == (trained["accuracy"], 18) and "probe, random weights" in out
    )
    assert all(len(row[name]) == 1 for name in ("probe", "knn", "random_probe", "random_knn"))
    matrix = list(csv.reader(Path("tested/confusion.csv").read_text().splitlines()))
    assert [list(map(int, line[1:])) for line in matrix[1:]] == trained["runs"][0][0]["confusion"]
    assert matrix[0][1:] == ["'=cmd()", "b;=1", "c"] and '"b;=1"' in Path("tested/classes.csv").read_text()

    shutil.copytree("flat/c", "new/c")
    bench("evaluate", "--weights", "out", "--target", "new", "--out", "new-out")
    lines = predicted(bench, "out", "new")
    assert rows_of("new-out")[0]["accuracy"] == [pytest.approx(100 * np.mean([line["class"] == "c" for line in lines]))]
    shutil.copy("new/c/0.png", "=0.png")
    (alone,) = predicted(bench, "out", "=0.png")
    assert (alone["path"], alone["class"], lines[0]["path"]) == ("./=0.png", lines[0]["class"], "new/c/0.png")


def test_predict_takes_datasets_and_names_each_bad_file(bench, target):
    fdsl_gen.write(fdsl_gen.PerlinNoiseDB(categories=2, instances=2, val_instances=1, size=40), "shards")
    bench("finetune", "--target", target, *SMALL, "--steps", 2, "--out", "out")
    assert [line["path"] for line in predicted(bench, "out", "shards")][3:] == [
        "shards#train/3",
        "shards#val/0",
        "shards#val/1",
    ]
    for name in ("0", "3"):
        (target / f"val/a/{name}.png").write_text("broken")
    status, out, err = bench("predict", "--weights", "out", target / "val/a")
    assert status == 1 and len(out.splitlines()) == 6 and "a/0.png" in err and "a/3.png" in err


@pytest.mark.parametrize("gathered", [2, 4096])
def test_drawings_get_the_guesses_of_their_pictures_however_they_are_gathered(bench, target, monkeypatch, gathered):
    monkeypatch.setattr("benchmarks.training.machine._cpu_fact", lambda name: "")  # fp32, which batches don't change
    monkeypatch.setattr("benchmarks.use.prediction._DRAWINGS", gathered)
    bench("finetune", "--target", target, *SMALL, "--steps", 5, "--out", "out")
    drawings, names = scribbles(5, 0), [f"{i}.svg" for i in range(5)]
    for name, drawing in zip(names, drawings, strict=True):
        Path(name).write_text(sketch_builder.to_svg(drawing))
        Image.fromarray(sketch_builder.render(sketch_builder.read(name), 32)[0, ..., 0]).save(f"{name}.png")
    Path("two.ndjson").write_text("\n".join(json.dumps({"drawing": drawing}) for drawing in ([], drawings[0])))
    Path("bad.svg").write_text("<svg")
    status, out, err = bench("predict", "--weights", "out", *names[:3], "two.ndjson", *names[3:], "bad.svg")
    lines = {line["path"]: line for line in csv.DictReader(io.StringIO(out))}
    assert list(lines) == [*names[:3], "two.ndjson#1", *names[3:]]
    assert status == 1 and "two.ndjson#0 is a blank drawing" in err and "bad.svg" in err
    pictures = predicted(bench, "out", *(f"{name}.png" for name in names))
    assert [list(lines[name].values())[1:] for name in names] == [list(line.values())[1:] for line in pictures]
    assert len({line["probability"] for line in pictures}) > 2


def test_weights_with_other_classes_or_none_are_probed_and_not_guessed(bench, target, tmp_path):
    bench("pretrain", "tiledb", "--categories", 2, "--recipe", "contrastive", *SMALL, "--steps", 2, "--out", "pre")
    assert "no trained classifier" in bench("predict", "--weights", "pre", target)[2]
    bench("finetune", "--target", write_images(tmp_path / "other", "xy", 8), *SMALL, "--steps", 2, "--out", "out")
    assert "--probe" in bench("evaluate", "--weights", "out", "--target", target)[2]
    assert bench("evaluate", "--weights", "pre", "--target", target, "--probe")[0] == 0
    assert rows_of("runs/evaluate")[0]["accuracy"] == [] and rows_of("runs/evaluate")[0]["probe"] == [100]


def test_weights_of_version_1_give_their_recorded_accuracy_and_fine_tune(bench, monkeypatch):
    monkeypatch.setattr("benchmarks.training.machine._cpu_fact", lambda name: "")  # they were tested in fp32
    released = rows_of(RELEASED)[0]
    bench("evaluate", "--weights", RELEASED / released["runs"][0][-1]["weights"], "--target", "digits", "--out", "a")
    assert rows_of("a")[0]["accuracy"] == pytest.approx(released["accuracy"], abs=0.2)
    status, _, err = bench("evaluate", "--weights", RELEASED, "--target", "digits", "--out", "b")
    assert status == 0 and "doesn't say how it was trained" in err and rows_of("b")[0]["accuracy"][0] > 80
    assert "weights: c" in bench("finetune", "--weights", RELEASED, "--target", "digits", "--steps", 2, "--out", "c")[1]


@pytest.mark.parametrize("model", ["tiny", "test_resnet"])
def test_rescaling_sets_the_lengths_and_keeps_the_outputs(model):
    network, images = Network(Stage(model=model, size=32, crop=32, zero_init=False), 3), torch.rand(4, 3, 32, 32)
    network(images)
    before = network.eval()(images).logits
    lengths = {name: 3 * float(parameter.detach().norm()) for name, parameter in network.named_parameters()}
    rescale(network, lengths, 32)
    scaled = [float(p.detach().norm()) / lengths[name] for name, p in network.named_parameters() if p.dim() == 4]
    assert scaled == pytest.approx([1] * len(scaled)) and torch.allclose(network(images).logits, before, atol=1e-3)
