"""Each loss against a value worked out by hand, on a network simple enough to do that."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.data.basic import Arrays
from benchmarks.data.splits import Unlabelled
from benchmarks.losses import (
    clusters,
    contrastive,
    cycada,
    domain,
    labels,
    look_alikes,
    masks,
    mixup,
    rotation,
    self_training,
    vat,
)
from benchmarks.parts import Outputs, Setup
from benchmarks.stage import Stage
from benchmarks.training.geometry import whitener
from benchmarks.training.network import Network, Output
from benchmarks.training.trainer import Trainer
from benchmarks.transforms import edges
from tests.benchmarks.conftest import CPU

LOG3 = math.log(3)


class Brightness(nn.Module):
    """Two classes, with the logits (log 3 x mean pixel, 0): a white image gets (3/4, 1/4), a black one (1/2, 1/2)."""

    def __init__(self, gain=LOG3):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(gain))

    def forward(self, images):
        mean = images.mean((1, 2, 3))
        logits = torch.stack([self.gain * mean, 0 * mean], 1)
        return Output(logits, logits, mean.view(-1, 1, 1, 1))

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
    data, network = Arrays("", np.zeros((4, 8, 8, 1), np.uint8), [0, 1, 0, 1], ["a", "b"]), Brightness()
    return Setup(network, network, Stage(size=8, crop=8), CPU, data, data)


@pytest.fixture
def built(setup):
    def build(kind, **settings):
        (term := kind(**settings)).build(setup)
        return term

    return build


@pytest.fixture
def outputs(setup):
    def of(**fields):
        batch = {"image": flat(1, 1), "label": torch.tensor([0, 1]), "unlabelled": flat(1, 0), "row": torch.arange(2)}
        return Outputs(setup.network, batch | fields, CPU.generator)

    return of


def loss(term, outputs):
    return term.loss(outputs, outputs.batch, 1.0).item()


@pytest.fixture
def quarters(monkeypatch):
    monkeypatch.setattr(mixup, "between", lambda low, high, like: torch.full((len(like), 1, 1, 1), 0.25))


def test_labels(built, outputs):
    assert loss(built(labels.Labels), outputs()) == pytest.approx(-(math.log(3 / 4) + math.log(1 / 4)) / 2)


def test_examples(built, outputs, setup, monkeypatch):
    monkeypatch.setattr(labels, "distort", lambda images, strength: images)
    setup.examples = Arrays("", np.full((3, 8, 8, 1), 255, np.uint8), [1, 1, 1], ["a", "b"])
    assert loss(built(labels.Examples), outputs()) == pytest.approx(math.log(4))


def test_entropy(built, outputs):
    assert loss(built(vat.Entropy), outputs()) == pytest.approx((math.log(4) - 0.75 * LOG3 + math.log(2)) / 2)


def test_source_mixup(built, outputs, quarters):
    expected = (kl(0.25, first_class(0.25)) + kl(0.75, first_class(0.75))) / 2
    assert loss(built(mixup.SourceMixup), outputs(image=flat(1, 0))) == pytest.approx(expected, rel=1e-5)


def test_virtual_mixup(built, outputs, quarters):
    assert loss(built(mixup.VirtualMixup), outputs()) == pytest.approx(0, abs=1e-7)  # this network's logits are linear
    expected = (kl(9 / 16, first_class(0.25)) + kl(11 / 16, first_class(0.75))) / 2
    assert loss(built(mixup.VirtualMixup, mix="probabilities"), outputs()) == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("method", ["power", "fgsm"])
@pytest.mark.parametrize("term", [vat.SourceVAT, vat.TargetVAT])
def test_vat_finds_the_worst_direction_at_its_radius(built, outputs, term, method):
    shift = 3.5 / 2 / math.sqrt(192)  # all 192 values move together, and images here span 1, not 2
    found = loss(built(term, method=method), outputs(image=flat(0, 0), unlabelled=flat(0, 0)))
    assert found == pytest.approx(kl(0.5, first_class(shift)), rel=1e-3)


def test_the_domain_adversary_and_its_critic_want_opposite_things(built, outputs):
    term, passes = built(domain.DomainAdversary), outputs(unlabelled=flat(0, 0))
    term.critic = nn.Identity()
    assert term.critic_loss(passes, passes.batch).item() == pytest.approx((math.log(1 + 1 / math.e) + math.log(2)) / 2)
    assert loss(term, passes) == pytest.approx((math.log(1 + math.e) + math.log(2)) / 2)


def test_the_teacher_is_the_average_as_last_copied(built, outputs, setup):
    term = built(vat.Teacher, every=5)
    for number, setup.average in ((5, Brightness(0.0)), (6, Brightness(9.0))):
        term.begin_step(number)
    assert loss(term, outputs()) == pytest.approx(kl(0.5, 0.75) / 2)


def test_rotation_labels_match_the_turns(built, outputs):
    term, marked = built(rotation.Rotation), flat(0, 0, 0, 0)
    marked[:, :, 0, 0] = LOG3  # a quarter turn anticlockwise takes the top left corner to the bottom left
    passes, term.head = outputs(image=marked, unlabelled=marked), nn.Identity()
    passes.run = lambda images: Output(images, images[:, 0, [0, -1, -1, 0], [0, 0, -1, -1]], images)
    assert loss(term, passes) == pytest.approx(math.log(2))


def test_cycada(built, outputs):
    class Halve(nn.Module):
        def forward(self, images):
            return images / 2

    term = built(cycada.Translate, width=2, blocks=1)
    term.generators, term.critic = nn.ModuleList([Halve(), Halve()]), nn.ModuleList([nn.Identity(), nn.Identity()])
    passes = outputs(**term.transform(outputs(unlabelled=flat(1, 1)).batch, 1.0))
    assert term.critic_loss(passes, passes.batch).item() == 0  # white scores 1, and mid-grey 0
    assert loss(term, passes) == pytest.approx(2 * (1 + 1.5 - math.log(first_class(0.5))))
    term.learn = False
    assert torch.equal(term.transform(passes.batch, 1.0)["image"], flat(0.5, 0.5)) and not term.is_loss


def test_deepcluster_finds_blobs_and_samples_them_evenly(built, outputs):
    torch.manual_seed(0)
    truth = (torch.arange(1000) < 200).long()
    blobs = torch.randn(1000, 2) * torch.tensor([0.02, 0.001]) + truth[:, None]
    found = clusters.k_means(whitener(blobs, 1)(blobs) + 0.01 * torch.randn(1000, 1), 2)
    assert len(set(zip(found.tolist(), truth.tolist(), strict=True))) == 2 == len(found.unique())
    assert truth[clusters.even_sample(found)].float().mean().item() == pytest.approx(0.5, abs=0.05)
    term = built(clusters.Clusters, k=2)
    term.head, batch = nn.Identity(), term.transform(outputs(label=torch.tensor([2, 1])).batch, 1.0)
    assert batch["label"].tolist() == [1, 0]
    assert loss(term, outputs(**batch)) == pytest.approx(-(math.log(3 / 4) + math.log(1 / 4)) / 2)


def test_deepcluster_holds_the_full_features_of_a_sample_only(built, setup, monkeypatch):
    greys = np.repeat(np.uint8([10, 240]), 20) + np.arange(40, dtype=np.uint8) % 3
    setup.train = Arrays("", np.broadcast_to(greys[:, None, None, None], (40, 8, 8, 1)), [0] * 40, ["a"])
    seen = []
    monkeypatch.setattr(clusters, "WHITENING_SAMPLE", 12)
    monkeypatch.setattr(clusters, "whitener", lambda sample, size: seen.append(len(sample)) or whitener(sample, size))
    white = built(clusters.Clusters, k=2, dimensions=1)._whitened()
    assert seen == [12] and white.shape == (40, 1) and (white[:20] == -white[20:]).all()


def test_contrastive_views_find_each_other(built, outputs):
    term = built(contrastive.Contrastive, temperature=0.5)
    passes, term.head = outputs(**term.transform(outputs(image=flat(1, -1)).batch, 1.0)), nn.Identity()
    # Each view has its twin at cosine 1, and two others at -1.
    assert len(passes.batch["image"]) == 4 and loss(term, passes) == pytest.approx(
        math.log(1 + 2 * math.exp(-4)), rel=1e-5
    )


def test_the_dense_loss_counts_known_pixels_alone(built, outputs):
    term, mask = built(masks.Masks), torch.full((2, 8, 8), 255, dtype=torch.uint8)
    term.head.weight.data, term.head.bias.data = torch.tensor([LOG3, 0]).view(2, 1, 1, 1), torch.zeros(2)
    mask[0, :2], mask[1, :1] = 0, 7  # sixteen pixels of ground, and eight of an object
    assert loss(term, outputs(mask=mask)) == pytest.approx(-(2 * math.log(3 / 4) + math.log(1 / 4)) / 3)


def test_edge_maps_trace_a_squares_border():
    photos = torch.zeros(20, 3, 32, 32)
    photos[:, 0, 8:24, 8:24] = 1
    lines = edges.edge_maps(photos).mean(0)[0]
    assert lines[16, 7:9].sum() > 1 and lines[23:25, 16].sum() > 1 and lines[13:19, 13:19].max() == lines[:3].max() == 0


def test_neighbours_are_sketches_that_look_alike():
    bars = torch.zeros(12, 1, 32, 32)
    for i in range(6):
        bars[i, 0, 13 + i // 2, 4 + i : 28] = bars[6 + i, 0, 4 + i : 28, 13 + i // 2] = 1
    found = look_alikes.neighbours(look_alikes.descriptors(bars, mirrored=False), 1)
    assert (found[:, 0] // 6).tolist() == [0] * 6 + [1] * 6 and (found[:, 0] != torch.arange(12)).all()


def test_a_mirror_image_is_the_nearest_neighbour_only_where_mirrors_count():
    sketches = (torch.rand(20, 1, 8, 8, generator=torch.Generator().manual_seed(0)) > 0.7).float()
    sketches = torch.nn.functional.interpolate(sketches, scale_factor=4)
    mirrors = sketches.flip(3)
    mirrors[:, :, 0, :3] = 0.5
    twins = torch.arange(40).roll(20)
    with_mirrors, without = (
        look_alikes.neighbours(look_alikes.descriptors(torch.cat([sketches, mirrors]), mirrored), 1)[:, 0]
        for mirrored in (True, False)
    )
    assert torch.equal(with_mirrors, twins) and (without == twins).sum() < 20


def test_self_training_never_guesses_a_class_that_the_sketches_lack(setup, built, outputs):
    setup.unlabelled = Unlabelled(setup.train, empty_classes=("a",))
    term = built(self_training.SelfTraining)
    white = outputs(light=flat(1, 1), beside=flat(1, 1))  # which the network takes for class a
    assert loss(term, white) == pytest.approx(-math.log(1 / 4))


def test_nearly_even_shares_are_evened_out_and_plainly_uneven_ones_get_leeway():
    assert self_training.excess(torch.tensor([0.3, 0.25, 0.25, 0.2])).tolist() == pytest.approx([1.2, 1, 1, 0.8])
    assert self_training.excess(torch.tensor([0.65, 0.15, 0.15, 0.05])).tolist() == pytest.approx([2, 1, 1, 0.5])


def test_self_training_blends_each_guess_with_its_neighbours(built, outputs, monkeypatch):
    monkeypatch.setattr(self_training, "distort", lambda images, strength: images)
    term = built(self_training.SelfTraining, cut=0.0, evenness=0.0, trust=0.5)
    term.graph = torch.tensor([[2], [3], [0], [0]])
    term.memory = torch.tensor([[0.5, 0.5], [0.5, 0.5], [0.2, 0.8], [0.6, 0.4]])
    # White: (3/4 + 0.2) / 2 is under a half, so class 1. Black: (1/2 + 0.6) / 2 is over, so class 0.
    found = loss(term, outputs(**term.transform(outputs().batch, 1.0)))
    assert found == pytest.approx(-(math.log(1 / 4) + math.log(1 / 2)) / 2)
    assert term.memory[0].tolist() == pytest.approx([0.75, 0.25])


def test_passes_share_their_noise_and_only_the_clean_unlabelled_pass_moves_batch_norm():
    network = Network(Stage(model="dirt-t-small", size=32, crop=32), 2)
    photos, sketches = torch.rand(2, 4, 3, 32, 32)
    passes = Outputs(network, {"image": photos, "unlabelled": sketches}, CPU.generator)
    assert torch.equal(passes.image.logits, passes.run(photos).logits) and not network.norms[0].running_mean.any()
    assert passes.unlabelled.map.shape[2:] == (8, 8) and network.norms[0].running_mean.any()


@pytest.mark.parametrize(("terms", "grey"), [({}, 0.2), ({"entropy": {}}, 0.6)], ids=["examples", "unlabelled"])
def test_batch_norm_follows_the_tested_domain_and_never_the_photos(monkeypatch, terms, grey):
    monkeypatch.setattr(labels, "distort", lambda images, strength: images)
    photos, examples, sketches = (
        Arrays("", np.full((4, 32, 32, 3), value, np.uint8), [0, 1, 0, 1], ["a", "b"]) for value in (255, 51, 153)
    )
    terms = {"labels": {}, "examples": {}} | terms
    stage = Stage(model="tiny", size=32, crop=32, steps=1, norm_momentum=0.5, terms=terms)
    network = Network(stage, 2)
    expected = network.body.lower[0]((torch.full((1, 3, 32, 32), grey) - network.mean) / network.std).mean((0, 2, 3))
    read = {"image": torch.tensor(photos.images), "label": torch.tensor(photos.targets)}
    if "entropy" in terms:
        read |= {"unlabelled": torch.tensor(sketches.images), "row": torch.arange(4)}
    Trainer(network, stage, CPU, 0, photos, sketches, examples).step(0, 1, read)
    assert torch.allclose(network.norms[0].running_mean, expected / 2, atol=0.01)
