"""Each adaptation method on a toy shift."""

import numpy as np
import pytest

from benchmarks.data.basic import Arrays
from benchmarks.data.splits import Unlabelled
from benchmarks.parts import Term, registry
from benchmarks.stage import Stage
from tests.benchmarks.conftest import trained


def bars(seed, low, high, noise):
    """Level or upright bars."""
    random = np.random.default_rng(seed)
    labels, images = np.arange(256) % 2, np.full((256, 16, 16, 3), float(low))
    for image, label in zip(images, labels, strict=True):
        image[random.integers(3, 12) :][:2, random.integers(1, 4) : -2] = high
        image[:] = image.transpose(1, 0, 2) if label else image
    images += random.normal(0, noise, images.shape)
    return Arrays("bars", images.clip(0, 255).astype(np.uint8), labels, ["level", "upright"])


def toy(terms, **settings):
    unlabelled = "x" if any("unlabelled" in registry(Term)[name].needs for name in terms) else ""
    base = {
        "model": "tiny",
        "size": 16,
        "crop": 16,
        "batch": 32,
        "unlabelled_batch": 32,
        "steps": 120,
        "optimizer": "adamw",
        "lr": 3e-3,
        "schedule": "cosine",
        "evaluations": 1,
        "test": "x",
    }
    return Stage(**base | settings, terms={"labels": {}} | terms, unlabelled=unlabelled)


TARGET_VAT = {"target_vat": {"weight": 0.1, "radius": 0.05, "probe": 0.01}, "entropy": {"weight": 0.1}}
METHODS = {
    "instance norm": [toy({}, instance_norm=True)],
    "domain": [toy({"domain": {"weight": 0.1}})],
    "rotation": [toy({"rotation": {"weight": 0.1}})],
    "virtual mixup": [toy({"virtual_mixup": {}})],
    "target VAT": [toy(TARGET_VAT)],
    "source mixup": [toy({"source_mixup": {}}, instance_norm=True)],
    "source VAT": [toy({"source_vat": {"radius": 1.0}}, instance_norm=True)],
    "DIRT-T": [
        toy({}),
        toy(TARGET_VAT | {"labels": {"weight": 0}, "teacher": {"weight": 0.0001, "every": 20}}, lr=1e-4),
    ],
    "self-training": [toy({"self_training": {"cut": 0.0, "strength": 0.3}})],
}


@pytest.mark.parametrize("method", METHODS)
def test_each_method_solves_a_shift_of_contrast_that_defeats_plain_training(tmp_path, method):
    source, unlabelled, test = bars(0, 0, 255, 10), Unlabelled(bars(1, 100, 106, 0.5)), bars(2, 100, 106, 0.5)
    assert trained(toy({}), source, unlabelled, test, tmp_path).figures["accuracy"] < 65
    assert trained(METHODS[method], source, unlabelled, test, tmp_path).figures["accuracy"] > 90


OWN_LOSSES = {
    "entropy": {},
    "virtual_mixup": {},
    "source_mixup": {},
    "source_vat": {},
    "target_vat": {},
    "rotation": {},
    "domain": {},
    "teacher": {"every": 1000},
    "self_training": {"ramp": 0.0, "cut": 0.0, "strength": 0.3},
    "contrastive": {},
    "clusters": {"k": 8},
}


@pytest.mark.parametrize("term", OWN_LOSSES)
def test_a_method_lowers_its_own_loss_and_does_not_when_that_is_all_but_switched_off(tmp_path, term):
    """Batch norm on the sketches is enough for the shift above, so this shows that each term's gradient counts too."""
    source, unlabelled = bars(0, 100, 140, 30), Unlabelled(bars(1, 100, 120, 30))

    def last_loss(weight):
        terms = {term: OWN_LOSSES[term] | {"weight": weight}}
        stage = toy(terms, steps=200 if term == "source_mixup" else 50, optimizer="sgd", lr=0.03)
        return sum(means[term] for _, means in trained(stage, source, unlabelled, None, tmp_path).losses[-20:])

    assert last_loss(3.0) < 0.98 * last_loss(1e-9)


@pytest.mark.parametrize("method", ["edges", "cycada"])
def test_image_translation_solves_a_shift_of_polarity(tmp_path, method):
    source, unlabelled, test = bars(0, 230, 170, 3), Unlabelled(bars(1, 0, 255, 0)), bars(2, 0, 255, 0)
    small = {"width": 8, "blocks": 1}
    stages = {
        "edges": [toy({"edges": {"share": 1.0}})],
        "cycada": [
            toy({}),
            toy({"labels": {"weight": 0}, "translate": small}, steps=200, momentum=0.5),
            toy({"translate": small | {"learn": False}}),
        ],
    }
    plain = trained(toy({}), source, unlabelled, test, tmp_path).figures["accuracy"]
    assert trained(stages[method], source, unlabelled, test, tmp_path).figures["accuracy"] > max(90, plain)
