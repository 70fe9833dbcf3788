"""Datasets in PyTorch, and the batch iterator."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import transforms

from fdsl_gen import Batches, Error, PerlinNoiseDB, TileDB, UsageError, load
from tests.support import everything, flip_byte


@pytest.mark.parametrize("built", [80], indirect=True)
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_dataloader_gives_the_same_rows_after_the_parent_has_read(built, method):
    formula, folder = built
    both = torch.utils.data.ConcatDataset([formula, load(folder)])
    expected = np.stack([both[i][0] for i in range(80)])
    sampler = DistributedSampler(both, 2, 1)
    loader = DataLoader(
        both, 7, sampler=sampler, num_workers=2, persistent_workers=True, multiprocessing_context=method
    )
    for epoch in range(2):
        sampler.set_epoch(epoch)
        images, labels = map(torch.cat, zip(*loader, strict=True))
        assert np.array_equal(images, expected[list(sampler)]) and labels.tolist() == [i % 40 // 10 for i in sampler]


def test_a_dataloader_reads_a_batch_in_one_call(monkeypatch):
    data, sizes, read = TileDB(categories=2, instances=5, size=32), [], TileDB._read
    monkeypatch.setattr(TileDB, "_read", lambda self, rows, out: (sizes.append(len(rows)), read(self, rows, out)))
    assert [len(images) for images, _ in DataLoader(data, 4)] == sizes == [4, 4, 2]


def test_a_transform_gets_rgb_pillow_images_and_timm_may_set_it():
    import timm.data

    data = PerlinNoiseDB(categories=2, instances=4, size=40, transform=transforms.PILToTensor())
    assert np.array_equal(data[-1][0], data.read([7])[0].transpose(2, 0, 1).repeat(3, 0))
    loader = timm.data.create_loader(
        data, 32, 4, is_training=True, use_prefetcher=False, num_workers=0, persistent_workers=False
    )
    assert next(iter(loader))[0].shape == (4, 3, 32, 32)
    with pytest.raises(AttributeError):
        data.size = 50


def test_wrong_indices_and_buffers_are_refused(built):
    for data in (built[0], load(built[1])):
        for rows in ([40], [-41], np.array([2**63], np.uint64)):
            with pytest.raises(IndexError):
                data.read(rows)
        for arguments in (([0.5],), ([True],), ([[0]],), ([0], np.empty((1, 8, 8, 3), np.uint8))):
            with pytest.raises(UsageError):
                data.read(*arguments)
        assert data.read([]).shape == (0, *data.shape) and len(list(data)) == 40


DATA = PerlinNoiseDB(categories=23, instances=1, size=32)


@given(st.integers(1, 9), st.integers(1, 4), st.booleans(), st.integers(1, 3))
def test_ranks_share_an_epoch_without_repeats(batch, world, even, workers):
    shares = []
    for rank in range(world):
        shares.append([])
        for images, labels in Batches(DATA, batch, rank=rank, world_size=world, even=even, workers=workers):
            assert np.array_equal(images, DATA.read(labels))
            shares[-1] += labels.tolist()
    seen = [label for share in shares for label in share]
    assert len(set(seen)) == len(seen) == (23 // world * world if even else 23)
    assert np.ptp([len(share) for share in shares]) <= (not even)


def test_order_follows_seed_and_epoch_and_resumes_mid_epoch():
    def labels(batches):
        return [found.tolist() for _, found in batches]

    whole, stopped, resumed = (Batches(DATA, 4, seed=3) for _ in range(3))
    first, second = labels(whole), labels(whole)
    assert first != second and first != labels(Batches(DATA, 4, seed=4))
    assert [labels.tolist() for _, (_, labels) in zip(range(2), stopped, strict=False)] == first[:2]
    resumed.load_state_dict(stopped.state_dict())
    assert labels(resumed) == first[2:] and labels(resumed) == second


@pytest.mark.parametrize("taken", [1, 3, 6])
def test_each_pass_is_one_whole_epoch_however_the_last_ended(taken):
    batches = Batches(DATA, 4)
    for epoch in range(3):
        seen = [labels for _, (_, labels) in zip(range(taken), batches, strict=False)]
        assert np.array_equal(np.concatenate(seen), batches.rows(epoch)[: 4 * taken])
    batches.set_epoch(2)
    assert np.array_equal(np.concatenate([labels for _, labels in batches]), batches.rows(2))


def test_a_restored_place_is_used_once():
    batches = Batches(DATA, 4)
    batches.load_state_dict({"epoch": 5, "position": 4})
    batches.set_epoch(5)
    assert np.array_equal(next(iter(batches))[1], batches.rows(5)[16:20]) and len(list(batches)) == 6
    assert batches.state_dict() == {"epoch": 7, "position": 0}
    with pytest.raises(UsageError, match="no place"):
        batches.load_state_dict({"epoch": 0, "position": 7})


def test_shards_close_with_their_dataset(built):
    before = len(list(Path("/dev/fd").iterdir()))
    everything(data := load(built[1]))
    assert len(list(Path("/dev/fd").iterdir())) == before + 4
    del data
    assert len(list(Path("/dev/fd").iterdir())) == before


def test_a_batch_stays_valid_as_long_as_promised(built):
    formula, folder = built
    batches, last = Batches(load(folder), 6, keep=2), None
    for epoch in range(3):
        for (images, _), rows in zip(batches, np.split(batches.rows(epoch), range(6, 40, 6)), strict=True):
            assert last is None or np.array_equal(last[0], everything(formula)[last[1]])
            last = images, rows


def test_a_failure_in_a_thread_reaches_the_caller(built):
    flip_byte(built[1] / "train-00002.h5", 6000)
    with pytest.raises(Error, match=r"train-00002\.h5"):
        list(Batches(load(built[1]), 8))


def test_another_thread_may_define_a_category_just_after_it_was_found_missing():
    data = TileDB(categories=3, size=32)
    other = data.splits()["train"]  # shares the table

    class Overtaken(np.ndarray):
        def take(self, wanted):
            known = super().take(wanted)
            other.parameters(wanted)
            return known

    data._known = data._known.view(Overtaken)
    assert np.array_equal(data.parameters([2]), TileDB(categories=3, size=32).parameters([2]))
