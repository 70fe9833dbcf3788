"""Transforms against timm's, torchvision's and Pillow's: the same pictures, and the same distributions."""

import random

import numpy as np
import pytest
import timm.data
import torch
import torchvision.transforms.v2.functional as TF
from PIL import Image
from scipy.stats import ks_2samp
from timm.data import auto_augment

from benchmarks.data.basic import Arrays
from benchmarks.parts import Setup, Transform, registry
from benchmarks.stage import Stage
from benchmarks.training.network import Network
from benchmarks.transforms import colour_jitter, rand_augment
from benchmarks.transforms.crops import central_view, training_view
from tests.benchmarks.conftest import CPU

DRAWS = 3000
PLAIN = [name for name, kind in registry(Transform).items() if "unlabelled" not in kind.needs]


@pytest.fixture(autouse=True)
def seeded():
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)


def built(name, side=32, flip=False, **settings):
    stage = Stage(model="tiny", size=side, crop=side, flip=flip)
    network, data = Network(stage, 4), Arrays("", np.zeros((4, side, side, 3), np.uint8), range(4), list("abcd"))
    (term := registry(Transform)[name](**settings)).build(
        Setup(network, network, stage, CPU, data, host=np.random.default_rng(0))
    )
    return term


def changed(term, images, progress=1.0, **fields):
    return term.transform({"image": images, "label": torch.arange(len(images)) % 4} | fields, progress)


def picture(side=32):
    coarse = np.random.default_rng(1).integers(30, 220, (4, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def tensor(image):
    return TF.pil_to_tensor(image)[None] / 255


def alike(ours, theirs):
    """Whether two samples could come from one distribution."""
    return ks_2samp(np.asarray(ours, float).round(4), np.asarray(theirs, float).round(4)).statistic < 0.06


@pytest.mark.parametrize(("epochs", "share"), [(0, 1), (45, 1), (180, 1 / 4), (900, 1 / 100)])
def test_a_stage_of_few_epochs_mixes_few_images(epochs, share):
    torch.manual_seed(0)
    labels = changed(built("mixup", side=8, cut_chance=0, epochs=epochs), torch.rand(4000, 3, 8, 8))["label"]
    assert (labels.amax(1) < 1).float().mean().item() == pytest.approx(share, rel=0.1, abs=0.005)  # the stage has 90


def test_random_crops_are_windows_of_the_image_and_the_test_crop_is_central():
    images = torch.arange(144, dtype=torch.uint8).view(1, 12, 12, 1).expand(400, -1, -1, -1)
    stage, windows = (
        Stage(size=12, crop=8, flip=True),
        [images[0, y : y + 8, x : x + 8, 0] for y in range(5) for x in range(5)],
    )
    batch = training_view({"image": images, "mask": images[..., 0]}, stage)
    seen = {tuple(crop.flatten().tolist()) for crop in (batch["image"][:, 2] * 255).round()}
    assert len(seen) > 45 and seen <= {tuple(w.flatten().tolist()) for one in windows for w in (one, one.flip(1))}
    assert torch.equal((batch["image"][:, 0] * 255).round().byte(), batch["mask"])
    assert torch.equal((central_view(images, stage)[0, 0] * 255).round().byte(), windows[12])


@pytest.mark.parametrize("name", PLAIN)
def test_a_mask_moves_with_its_image_or_becomes_unknown(name, monkeypatch):
    monkeypatch.setattr(rand_augment, "COLOURS", dict.fromkeys(rand_augment.COLOURS, lambda x, level: x))
    masks = torch.nn.functional.interpolate(torch.rand(64, 1, 2, 2).round(), size=32)[:, 0].byte()
    given = masks.clone(), masks[:, None].float().repeat(1, 3, 1, 1)
    batch = changed(built(name, **({"fade": 0.0} if name == "augment" else {})), given[1], mask=given[0])
    known, grey = batch["mask"] != 255, batch["image"].mean(1)
    middle = (grey.amax((1, 2), keepdim=True) + grey.amin((1, 2), keepdim=True)) / 2 if name == "colour_jitter" else 0.5
    varied = (batch["mask"] == 0).any((1, 2)) & (batch["mask"] == 1).any((1, 2))
    assert ((grey > middle) != batch["mask"].bool())[varied][known[varied]].float().sum() <= 0.02 * known.sum()
    assert torch.equal(given[0], masks) and torch.equal(given[1][:, 0], masks.float())  # the input is left as it was


def test_resized_crops_are_distributed_as_timms():
    centres, halves = built("resized_crop").draw(torch.zeros(DRAWS))
    peer, image = timm.data.RandomResizedCropAndInterpolation(224), Image.new("L", (1000, 1000))
    top, _, height, width = np.array([peer.get_params(image, peer.scale, peer.ratio) for _ in range(DRAWS)]).T / 1000
    assert alike(halves.prod(1), height * width) and alike(halves[:, 0] / halves[:, 1], width / height)
    assert alike((centres[:, 1] - halves[:, 1] + 1) / 2, top)


def test_a_resized_crop_shows_its_box(monkeypatch):
    term = built("resized_crop")
    monkeypatch.setattr(term, "draw", lambda like: (torch.tensor([[0.25, -0.5]]), torch.tensor([[0.5, 0.25]])))
    expected = picture().resize((32, 32), Image.Resampling.BILINEAR, box=(12, 4, 28, 12))
    assert (changed(term, tensor(picture()))["image"] - tensor(expected)).abs().max() < 0.01


TIMM_NAMES = dict(
    zip(
        [*rand_augment.COLOURS, *rand_augment.MOVES],
        [
            "AutoContrast",
            "Equalize",
            "Invert",
            "PosterizeIncreasing",
            "SolarizeIncreasing",
            "SolarizeAdd",
            "ColorIncreasing",
            "ContrastIncreasing",
            "BrightnessIncreasing",
            "SharpnessIncreasing",
            "Rotate",
            "ShearX",
            "ShearY",
            "TranslateXRel",
            "TranslateYRel",
        ],
        strict=True,
    )
)


@pytest.mark.parametrize("level", [3, 9])
@pytest.mark.parametrize("name", TIMM_NAMES)
def test_each_operation_of_randaugment_gives_timms_picture(name, level):
    hparams = {"img_mean": (124, 116, 104), "interpolation": Image.Resampling.BILINEAR}
    peer = auto_augment.AugmentOp(TIMM_NAMES[name], 1, level, hparams)
    theirs = torch.cat([tensor(peer(picture(64))) for _ in range(8)])  # both signs are among these
    batch, levels = {"image": tensor(picture(64)).repeat(4, 1, 1, 1)}, torch.full((4, 1, 1, 1), level / 10)
    if name in rand_augment.COLOURS:
        batch["image"] = rand_augment.COLOURS[name](batch["image"], levels)
    else:
        built("rand_augment").move(batch, torch.arange(4), rand_augment.MOVES[name](levels))
    assert (batch["image"][:, None] - theirs).abs().mean((2, 3, 4)).amin(1).max() < 0.004


def test_randaugments_images_are_distributed_as_timms():
    hparams = {"img_mean": (124, 116, 104), "interpolation": Image.Resampling.BILINEAR}
    peer, image = auto_augment.rand_augment_transform("rand-m9-mstd0.5-inc1", hparams), picture()
    theirs = torch.cat([tensor(peer(image)) for _ in range(DRAWS)])
    ours = changed(built("rand_augment"), tensor(image).repeat(DRAWS, 1, 1, 1))["image"]
    for statistic in (
        lambda x: x.mean((1, 2, 3)),
        lambda x: x.std((1, 2, 3)),
        lambda x: (x - tensor(image)).abs().mean((1, 2, 3)),
    ):
        assert alike(statistic(ours).round(decimals=2), statistic(theirs).round(decimals=2))


def test_erased_boxes_are_distributed_as_timms():
    theirs = (
        timm.data.random_erasing.RandomErasing(0.25, mode="pixel", device="cpu")(torch.zeros(DRAWS, 3, 32, 32)) != 0
    )
    term = built("erase")
    ours = (
        changed(term, term._setup.network.mean.repeat(DRAWS, 1, 32, 32))["image"] - term._setup.network.mean
    ) / term._setup.network.std
    assert ours[ours != 0].std().item() == pytest.approx(1, abs=0.02)
    assert (ours != 0).any((1, 2, 3)).float().mean().item() == pytest.approx(0.25, abs=0.03)
    boxes, theirs = term.draw(ours), theirs[theirs.any((1, 2, 3)), 0]
    assert alike(boxes.sum((1, 2)), theirs.sum((1, 2))) and alike(boxes.any(1).sum(1), theirs.any(1).sum(1))


def test_mixed_labels_are_distributed_as_timms_and_match_the_pixels():
    labels = torch.arange(DRAWS) % 2
    images = labels.float().view(-1, 1, 1, 1).repeat(1, 3, 32, 32)
    peer = timm.data.Mixup(0.8, 1.0, mode="elem", label_smoothing=0, num_classes=4)
    theirs, ours = peer(images.clone(), labels)[1], changed(built("mixup"), images, label=labels)
    assert alike(ours["label"].gather(1, labels[:, None])[:, 0], theirs.gather(1, labels[:, None])[:, 0])
    assert torch.allclose(ours["image"].mean((1, 2, 3)), ours["label"][:, 1], atol=1e-4)


def test_a_blend_has_six_images_with_dirichlet_weights():
    images = torch.eye(64).view(64, 1, 8, 8).expand(-1, 3, -1, -1)  # each image lights its own pixel
    batches = [changed(built("blend"), images) for _ in range(40)]
    weights = torch.cat([batch["image"][:, 0].flatten(1) for batch in batches])
    assert ((weights > 0).sum(1) == 6).all() and alike(weights.amax(1), np.random.dirichlet([1] * 6, DRAWS).max(1))
    assert torch.allclose(batches[0]["label"], weights[:64].view(64, 16, 4).sum(1), atol=1e-6)


@pytest.mark.parametrize("amount", ["brightness", "contrast", "saturation"])
def test_colour_jitter_is_distributed_as_torchvisions(amount):
    image, off = (
        tensor(picture(8)) * 0.5 + 0.15,
        dict.fromkeys(("brightness", "contrast", "saturation", "hue", "grey"), 0.0),
    )
    ours = changed(built("colour_jitter", **off | {amount: 0.4, "chance": 1.0}), image.repeat(DRAWS, 1, 1, 1))["image"]
    theirs = torch.cat([getattr(TF, f"adjust_{amount}")(image, factor) for factor in np.linspace(0.6, 1.4, 500)])
    assert alike(ours[:, 0, 0, 0], theirs[:, 0, 0, 0]) and alike(ours.std((1, 2, 3)), theirs.std((1, 2, 3)))


def test_hue_turns_by_a_tenth_and_a_fifth_of_the_images_go_grey():
    red = torch.tensor([0.6, 0.3, 0.3]).view(1, 3, 1, 1).repeat(DRAWS, 1, 1, 1)
    r, g, b = changed(built("colour_jitter"), red)["image"].flatten(1).T
    grey = (r - g).abs() + (r - b).abs() < 1e-5
    turns = torch.atan2(3**0.5 * (g - b), 2 * r - g - b)[~grey] / (2 * np.pi)
    assert grey.float().mean().item() == pytest.approx(0.2, abs=0.03) and (turns.min(), turns.max()) == pytest.approx(
        (-0.1, 0.1), abs=0.003
    )


def test_blur_is_torchvisions_at_each_images_own_deviation():
    images = torch.rand(2, 3, 32, 32)
    theirs = torch.stack([TF.gaussian_blur(image, 11, sigma) for image, sigma in zip(images, (0.3, 1.5), strict=True)])
    assert torch.allclose(colour_jitter.blurred(images, torch.tensor([[0.3], [1.5]]), 5), theirs, atol=1e-5)


def test_augmenting_starts_from_nothing_and_each_part_stays_within_its_amount():
    def augmented(images, progress=1.0, **amounts):
        return changed(built("augment", **amounts), images, progress)["image"]

    def flat(*greys):
        return torch.tensor(greys, dtype=torch.float32).view(-1, 1, 1, 1).repeat(1, 3, 8, 8)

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
