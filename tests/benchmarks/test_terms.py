"""Each loss against a value worked out by hand, on a network simple enough to do that."""

import math

import numpy as np
import pytest
import torch
from benchmarks.terms import augment, cycada, deepcluster, edge_match, supervised, vada
from benchmarks.training.step import Setup, Step
from torch import nn

from benchmarks.data.basic import Arrays
from benchmarks.suite import Stage
from benchmarks.training.models import Network, Output
from tests.benchmarks.conftest import CPU

LOG3 = math.log(3)


class Brightness(nn.Module):
    """Two classes, with the logits (log 3 x mean pixel, 0): a white image gets (3/4, 1/4), a black one (1/2, 1/2)."""

    def __init__(self, gain=LOG3):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(gain))

    def forward(self, images, pooled=False):
        mean = images.mean((1, 2, 3))
        return Output(torch.stack([self.gain * mean, 0 * mean], 1), mean[:, None])

    def track_statistics(self, track):
        pass


def flat(*greys):
    return torch.tensor(greys, dtype=torch.float32).view(-1, 1, 1, 1).expand(-1, 3, 8, 8).clone()


def kl(p, q):
    """Between two coins."""
    return sum(a * math.log(a / b) for a, b in ((p, q), (1 - p, 1 - q)) if a)


def first_class(grey):
    return 1 / (1 + 3**-grey)


@pytest.fixture
def setup():
    data = Arrays("", np.zeros((4, 8, 8, 1), np.uint8), [0, 1, 0, 1], ["a", "b"])
    return Setup(Brightness(), Stage(size=8, crop=8), CPU, data, data)


@pytest.fixture
def step(setup):
    return Step(
        setup.network,
        setup.network,
        CPU.generator,
        0,
        1.0,
        flat(1, 1),
        torch.tensor([0, 1]),
        flat(1, 0),
        torch.arange(2),
    )


@pytest.fixture
def quarters(monkeypatch):
    monkeypatch.setattr(vada, "between", lambda low, high, like: torch.full((len(like), 1, 1, 1), 0.25))


def test_labels(setup, step):
    assert supervised.Labels(setup).loss(step).item() == pytest.approx(-(math.log(3 / 4) + math.log(1 / 4)) / 2)


def test_entropy(setup, step):
    assert vada.Entropy(setup).loss(step).item() == pytest.approx((math.log(4) - 0.75 * LOG3 + math.log(2)) / 2)


def test_source_mixup(setup, step, quarters):
    step.photos = flat(1, 0)
    expected = (kl(0.25, first_class(0.25)) + kl(0.75, first_class(0.75))) / 2
    assert vada.SourceMixup(setup).loss(step).item() == pytest.approx(expected, rel=1e-5)


def test_virtual_mixup(setup, step, quarters):
    assert vada.VirtualMixup(setup).loss(step).item() == pytest.approx(0, abs=1e-7)  # this network's logits are linear
    expected = (kl(9 / 16, first_class(0.25)) + kl(11 / 16, first_class(0.75))) / 2
    assert vada.VirtualMixup(setup, "probabilities").loss(step).item() == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("method", ["power", "fgsm"])
@pytest.mark.parametrize("term", [vada.SourceVAT, vada.TargetVAT])
def test_vat_finds_the_worst_direction_at_its_radius(setup, step, term, method):
    step.photos = step.sketches = flat(0, 0)
    shift = 3.5 / 2 / math.sqrt(192)  # all 192 values move together, and images here span 1, not 2
    assert term(setup, method=method).loss(step).item() == pytest.approx(kl(0.5, first_class(shift)), rel=1e-3)


def test_the_domain_adversary_and_its_critic_want_opposite_things(setup, step):
    term = vada.DomainAdversary(setup)
    term.critic, step.sketches = nn.Identity(), flat(0, 0)
    assert term.critic_loss(step).item() == pytest.approx((math.log(1 + 1 / math.e) + math.log(2)) / 2)
    assert term.loss(step).item() == pytest.approx((math.log(1 + math.e) + math.log(2)) / 2)


def test_the_teacher_is_the_average_as_last_copied(setup, step):
    term = vada.Teacher(setup, every=5)
    for step.number, step.average in ((5, Brightness(0.0)), (6, Brightness(9.0))):
        term.prepare(step)
    assert term.loss(step).item() == pytest.approx(kl(0.5, 0.75) / 2)


def test_rotation_labels_match_the_turns(setup, step):
    term, marked = supervised.Rotation(setup), flat(0, 0, 0, 0)
    marked[:, :, 0, 0] = LOG3  # a quarter turn anticlockwise takes the top left corner to the bottom left
    step.photos = step.sketches = marked
    step.run = lambda images, **options: Output(images[:, 0, [0, -1, -1, 0], [0, 0, -1, -1]], images)
    term.head = nn.Identity()
    assert term.loss(step).item() == pytest.approx(math.log(2))


def test_cycada(setup, step):
    class Halve(nn.Module):
        def forward(self, images):
            return images / 2

    term = cycada.Translate(setup, width=2, blocks=1)
    term.generators, term.critic = nn.ModuleList([Halve(), Halve()]), nn.ModuleList([nn.Identity(), nn.Identity()])
    step.sketches = flat(1, 1)
    term.prepare(step)
    assert term.critic_loss(step).item() == 0  # white scores 1, and mid-grey 0
    assert term.loss(step).item() == pytest.approx(2 * (1 + 1.5 - math.log(first_class(0.5))))
    term.learn = False
    term.prepare(step)
    assert torch.equal(step.photos, flat(0.5, 0.5)) and term.loss(step) is None


def test_deepcluster_finds_blobs_and_samples_them_evenly(setup, step):
    torch.manual_seed(0)
    truth = (torch.arange(1000) < 200).long()
    white = deepcluster.whiten(torch.randn(1000, 2) * torch.tensor([0.02, 0.001]) + truth[:, None], 1)
    found = deepcluster.k_means(white + 0.01 * torch.randn(1000, 1), 2)
    assert len(set(zip(found.tolist(), truth.tolist(), strict=True))) == 2 == len(found.unique())
    assert truth[deepcluster.even_sample(found)].float().mean().item() == pytest.approx(0.5, abs=0.05)
    term = deepcluster.Clusters(setup, k=2)
    term.head = nn.Identity()
    assert term.loss(step).item() == pytest.approx(-(math.log(3 / 4) + math.log(1 / 4)) / 2)


def test_edge_maps_trace_a_squares_border():
    photos = torch.zeros(20, 3, 32, 32)
    photos[:, 0, 8:24, 8:24] = 1
    lines = edge_match.edge_maps(photos).mean(0)[0]
    assert lines[16, 7:9].sum() > 1 and lines[23:25, 16].sum() > 1 and lines[13:19, 13:19].max() == lines[:3].max() == 0


def test_neighbours_are_sketches_that_look_alike():
    bars = torch.zeros(12, 1, 32, 32)
    for i in range(6):
        bars[i, 0, 13 + i // 2, 4 + i : 28] = bars[6 + i, 0, 4 + i : 28, 13 + i // 2] = 1
    found = edge_match.neighbours(edge_match.orientations(bars), 1)
    assert (found[:, 0] // 6).tolist() == [0] * 6 + [1] * 6 and (found[:, 0] != torch.arange(12)).all()


def test_self_training_blends_each_guess_with_its_neighbours(setup, step, monkeypatch):
    monkeypatch.setattr(edge_match, "distort", lambda images, strength: images)
    term = edge_match.SelfTraining(setup, cut=0.0, evenness=0.0, trust=0.5)
    term.graph, term.memory = (
        torch.tensor([[2], [3], [0], [0]]),
        torch.tensor([[0.5, 0.5], [0.5, 0.5], [0.2, 0.8], [0.6, 0.4]]),
    )
    # White: (3/4 + 0.2) / 2 is under a half, so class 1. Black: (1/2 + 0.6) / 2 is over, so class 0.
    term.prepare(step)
    assert term.loss(step).item() == pytest.approx(-(math.log(1 / 4) + math.log(1 / 2)) / 2)
    assert term.memory[0].tolist() == pytest.approx([0.75, 0.25])


def test_passes_share_their_noise_and_only_the_clean_target_pass_moves_batch_norm():
    network = Network(Stage(model="dirt-t-small", size=32, crop=32), 2)
    photos, sketches = torch.rand(2, 4, 3, 32, 32)
    step = Step(network, network, CPU.generator, 0, 0, photos, None, sketches, None)
    assert torch.equal(step.source.result, step.run(photos).result) and not network.norms[0].running_mean.any()
    assert step.target.map.shape[2:] == (8, 8) and network.norms[0].running_mean.any()


def test_augmenting_starts_from_nothing_and_each_part_stays_within_its_amount(setup, step):
    def augmented(images, progress=1.0, **amounts):
        step.photos, step.progress = images, progress
        augment.Augment(setup, **amounts).prepare(step)
        return step.photos

    torch.manual_seed(0)
    noise, off = torch.rand(4, 3, 8, 8), {"degrees": 0, "zoom": 1, "overlay": 0, "soften": 0, "fade": 0}
    assert torch.allclose(augmented(noise, 0.0), noise, atol=1e-5)
    assert 0.35 < augmented(flat(*[0, 1] * 100), **off | {"overlay": 0.4})[::2].max() <= 0.4
    assert 0.25 < augmented(flat(*[0] * 200), 0.15, **off | {"fade": 0.6}).max() <= 0.3

    slope = (torch.arange(8) / 8).expand(500, 3, 8, 8)  # its gradient shows the angle and the zoom
    centre = augmented(slope, **off | {"degrees": 30})[:, 0, 3:5, 3:5]
    angles = torch.atan2(centre[:, 1, 0] - centre[:, 0, 0], centre[:, 0, 1] - centre[:, 0, 0]).rad2deg()
    assert (angles.min(), angles.max()) == pytest.approx((-30, 30), abs=1)
    zooms = 1 / 8 / augmented(slope, **off | {"zoom": 2})[:, 0, 3, 3:5].diff()
    assert (zooms.min(), zooms.max()) == pytest.approx((1, 2), abs=0.05)
