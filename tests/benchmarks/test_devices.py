"""Every term and recipe on each kind of device. `make gpu` runs the tests marked `gpu`, which need a real one."""

import contextlib
import dataclasses
import functools
import os
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import fdsl_gen
from benchmarks.commands.shared import suite_of
from benchmarks.data.splits import Unlabelled
from benchmarks.parts import Term, registry
from benchmarks.stage import Stage
from benchmarks.suite import BUILT_IN
from benchmarks.training import fitting, optimizers
from benchmarks.training.machine import Machine
from benchmarks.training.muon import Muon
from benchmarks.training.network import Network
from benchmarks.training.trainer import Trainer
from benchmarks.weights import files
from sketch_builder import select
from tests.benchmarks.conftest import CPU, SMALL, SUITE, ran, rows_of, shrunk, suite_file, trained
from tests.support import quickdraw_folder, run, start, wait_for

pytestmark = pytest.mark.usefixtures("no_report")
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
RECIPES = ["deit-pretrain", "deit-finetune", "contrastive-pretrain"]
EVERYTHING = [*registry(Term), *RECIPES, "muon"]
SIZES = {"size": 32, "crop": 32, "batch": 8, "unlabelled_batch": 8, "steps": 3, "average": 0.9}


def stage_with(name):
    if name == "muon":
        return Stage(model="tiny", **SIZES, optimizer="muon")
    if name in RECIPES:
        stage = suite_of("", {"row": [{"use": ["base", name]}]}, "cpu", 1).rows[0].stages[0]
        return dataclasses.replace(stage, **SIZES)
    small = {"clusters": {"k": 2}, "translate": {"width": 4, "blocks": 1}}.get(name, {})
    unlabelled = "x" if "unlabelled" in registry(Term)[name].needs else ""
    return Stage(model="tiny", **SIZES, terms={"labels": {}, name: small}, unlabelled=unlabelled)


@functools.cache
def objects():
    return fdsl_gen.ObjectDB(categories=4, instances=8, size=32, masks=True)


def batch_on(device, stage):
    images, numbers = (
        torch.zeros(8, 32, 32, 3, dtype=torch.uint8, device=device),
        torch.zeros(8, dtype=torch.int64, device=device),
    )
    batch = {"image": images, "label": numbers, "mask": images[..., 0]}
    return batch | {"unlabelled": images, "row": numbers} if stage.unlabelled else batch


class Pretend(Machine):
    """A machine whose device isn't there."""

    generator = torch.Generator()

    def autocast(self):
        return torch.autocast("cpu", enabled=False)


@pytest.mark.parametrize("device", ["cuda", "meta"])
@pytest.mark.parametrize("name", EVERYTHING)
def test_a_step_keeps_to_its_device_and_never_waits_for_it(name, device, monkeypatch):
    """Neither device holds values, so reading one fails, as does a tensor left on the CPU. Without a driver torch can't
    go backwards on a fake CUDA device, so only `meta` does that.
    """
    stage, place = stage_with(name), torch.device(device, 0 if device == "cuda" else None)
    trainer = Trainer(Network(stage, 4), stage, CPU, 0, objects(), objects(), objects())
    mode = FakeTensorMode(allow_non_fake_inputs=True)

    def moved(tensor):
        with mode if device == "cuda" else torch.device("meta"):
            return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=place)

    for module in trainer.modules.modules():
        module._parameters.update(
            {k: p if p is None else moved(p).requires_grad_(p.requires_grad) for k, p in module._parameters.items()}
        )
        module._buffers.update({k: b if b is None else moved(b) for k, b in module._buffers.items()})
        vars(module).update({k: moved(value) for k, value in vars(module).items() if isinstance(value, torch.Tensor)})
        vars(module).update({k: Pretend(place) for k, value in vars(module).items() if isinstance(value, Machine)})
    trainer.machine = trainer.setup.machine = Pretend(place)
    trainer.make_optimizers()
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **options: contextlib.nullcontext())
    if device == "cuda":
        monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
        monkeypatch.setattr(torch.Tensor, "backward", lambda *arguments, **options: None)
        monkeypatch.setattr(torch.autograd, "grad", lambda loss, wanted: (torch.ones_like(wanted),))
    with mode if device == "cuda" else torch.enable_grad():
        losses = trainer.step(0, 3, batch_on(place, stage))
    assert losses and all(loss.device.type == device for loss in losses.values())


def test_accumulated_gradients_give_the_whole_batchs_update(tmp_path, capsys):
    stage = Stage(model="test_vit", size=32, crop=32, batch=10, steps=3, lr=0.1, clip=1.0)
    whole, cut = (
        trained(dataclasses.replace(stage, micro_batch=most), objects(), None, None, tmp_path) for most in (0, 4)
    )
    a, b = (files.read(tmp_path / outcome.weights)[0] for outcome in (whole, cut))
    assert all(torch.allclose(a[name], b[name], atol=1e-5) for name in a) and whole.weights != cut.weights
    assert "in 3 passes" in (err := capsys.readouterr().err) and "batch norm" in err


def test_the_papers_batch_is_cut_to_fit_16_gb():
    with torch.device("meta"):
        network = Network(Stage(), 1000)
    each = fitting.activation_bytes(network, 224, Pretend(torch.device("meta")))
    assert 256 * each / 2**30 == pytest.approx(20.6, abs=0.3)  # in fp32
    assert [
        fitting.pieces_needed(network, Stage(), Machine(CPU.device, memory=gb * 2**30), 256, each) for gb in (15, 80)
    ] == [3, 1]


def test_fp16_trains_with_a_scaler(tmp_path):
    half = Machine(torch.device("cpu"), torch.float16)
    stage = dataclasses.replace(stage_with("domain"), steps=12, clip=1.0)
    trainer = Trainer(Network(stage, 4), stage, half, 0, objects(), objects())
    before = trainer.network.body.fc.weight.clone()
    for number in range(12):
        trainer.step(number, 12, batch_on("cpu", stage) | {"image": torch.from_numpy(objects().read(range(8)))})
    after = trainer.network.body.fc.weight
    assert trainer.scaler.get_scale() > 1 and after.isfinite().all() and not torch.equal(before, after)


def test_muon_steps_as_torchs_own_does_on_a_dense_layer_and_resumes():
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.zeros(24, 16)) for _ in range(2))
    mine = Muon([{"params": [ours], "orthogonal": True}], 0.1, weight_decay=0.5)
    peer = torch.optim.Muon([theirs], 0.1, 0.5, 0.9, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(4, 24, 16):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        mine.step(), peer.step(), mine.load_state_dict(mine.state_dict())
    assert (ours - theirs).norm() < 0.03 * theirs.norm()  # torch's iterates in bf16


def test_norms_biases_and_position_embeddings_do_not_decay_under_deit():
    body, stage = Network(Stage(model="test_vit", size=32, crop=32), 2).body, stage_with("deit-pretrain")
    decay = {p: group["weight_decay"] for group in optimizers.groups_of(body, [], stage) for p in group["params"]}
    exempt = {name for name, p in body.named_parameters() if not decay[p]}
    assert exempt == {name for name, p in body.named_parameters() if p.dim() == 1} | {"pos_embed", "cls_token"}


@pytest.mark.parametrize(("work", "compiles", "tries"), [(1e15, True, 1), (1e9, True, 0), (1e15, False, 0)])
def test_only_long_stages_compile_and_a_failure_is_one_line(monkeypatch, capsys, work, compiles, tries):
    def broken(*arguments):
        raise RuntimeError("no C compiler\nand a page more")

    monkeypatch.setattr(torch, "compile", lambda *arguments, **options: broken)
    network = Network(Stage(model="tiny", size=32, crop=32), 2)
    fitting.compile_if_worthwhile(network, (2, 3, 32, 32), work, Machine(CPU.device, compiles=compiles))
    assert capsys.readouterr().err.count("doesn't work here: no C compiler\n") == tries
    assert network(torch.rand(2, 3, 32, 32)).logits.shape == (2, 2)


def test_running_out_of_memory_is_one_line_with_the_way_out(bench, target, monkeypatch):
    def full(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr(Trainer, "step", full)
    status, _, err = bench("finetune", "--target", target, *SMALL)
    assert status == 1 and "--set micro_batch" in err.splitlines()[-1]


def test_a_device_that_torch_cannot_drive_is_a_clear_error(bench, monkeypatch):
    def no_kernel(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    assert "no Apple GPU" in bench("run", "--device", "mps")[2] or torch.backends.mps.is_available()
    card = SimpleNamespace(name="Tesla V100", major=7, minor=0)
    for name, value in {
        "is_available": True,
        "device_count": 1,
        "set_device": None,
        "get_device_properties": card,
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *arguments, value=value: value)
    monkeypatch.setattr(torch, "ones", no_kernel)
    status, _, err = bench("run")
    assert status == 1 and "can't drive the Tesla V100" in err and "--device cpu" in err and err.count("\n") == 1


@gpu
@pytest.mark.gpu
@pytest.mark.parametrize("precision", [None, torch.float16], ids=["its own precision", "fp16"])
@pytest.mark.parametrize("name", [name for name in EVERYTHING if name != "examples"])
def test_every_term_and_recipe_trains_on_a_real_gpu(name, precision, tmp_path):
    machine = Machine.start("cuda")
    machine = dataclasses.replace(machine, precision=precision or machine.precision)
    stage = dataclasses.replace(stage_with(name), micro_batch=4 if precision else 0)
    outcome = trained(stage, objects(), Unlabelled(objects()), objects(), tmp_path, machine)
    assert outcome.steps == 3 and not outcome.diverged and outcome.tested == 32


@gpu
@pytest.mark.gpu
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_suite_runs_on_a_real_gpu(name, tmp_path, target):
    suite = shrunk(name, "gpu", formula={"categories": 3, "instances": 8})
    suite = suite.only(
        [row.name for row in suite.rows if row.stages[0].weights != "timm"][: 3 if name == "sweep" else None]
    )
    if any(row.stages[-1].test for row in suite.rows):
        suite = dataclasses.replace(suite, rows=[*suite.rows, *map(with_examples, suite.rows[-1:])])
        conditions = {"folders": {"photos": target, "sketches": write_sketches(tmp_path)}}
    else:
        conditions = {"targets": [str(target)]}
    rows = ran(suite, machine=Machine.start("cuda"), **conditions)
    assert all(row.accuracy for row in rows if row.status != "missing")


def with_examples(row):
    return dataclasses.replace(
        row, name="examples", stages=[*row.stages[:-1], row.stages[-1].stating({"labelled_per_class": 1})]
    )


def write_sketches(folder):
    source = quickdraw_folder(folder / "source", ["cat", "dog"], 20)
    fdsl_gen.write(select({"a": "cat", "b": "dog"}, source, train_per_class=9, test_per_class=3), folder / "drawn")
    return folder / "drawn"


@gpu
@pytest.mark.gpu
def test_a_killed_run_resumes_on_a_real_gpu(tmp_path, target):
    arguments = ("run", suite_file(SUITE.replace("steps = 40", "steps = 600")), "--target", target, "--out", "out")
    training = start("benchmarks", *arguments, env=os.environ | {"BENCH_CHECKPOINT_SECONDS": "0.2"})
    wait_for(lambda: list(tmp_path.glob("out/stages/*.checkpoint")))
    training.kill()
    training.communicate()
    earlier = files.read_checkpoint(next(tmp_path.glob("out/stages/*.checkpoint")))["log"]
    assert 0 < earlier["steps"] < 600 and run("benchmarks", *arguments).returncode == 0
    outcome = rows_of()[0]["runs"][0][0]
    assert outcome["accuracy"] == 100 and outcome["losses"][: len(earlier["losses"])] == list(
        map(list, earlier["losses"])
    )
