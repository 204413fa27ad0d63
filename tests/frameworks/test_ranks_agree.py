"""The ranks of a group cover each epoch exactly once, or one of them raises an error."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import cifarkit
from batches import digest, training
from processes import apart, needs, torchrun

pytestmark = needs("torch", "accelerate")
EVERY_ID = list(range(50))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """Each case of seeds_job.py, with the results of both ranks."""
    with chdir(tmp_path_factory.mktemp("ranks")):
        torchrun(Path(__file__).with_name("seeds_job.py"), 2)
        first, second = (json.loads(Path(f"found-{rank}.json").read_text()) for rank in (0, 1))
    return {name: (first[name], second[name]) for name in first}


def test_all_ranks_take_the_seed_that_rank_0_drew(found):
    import torch

    torch.manual_seed(12), np.random.seed(12)
    seeds = [training(kind=cifarkit.torch.Loader, seed=None).seed for _ in range(2)]
    for name, expected in [
        ("older_than_the_group", seeds[0]),
        ("drawn", seeds[0]),
        ("drawn_from_numpy", training(seed=None).seed),
    ]:
        (ids, seed), (other_ids, other_seed) = found[name]
        assert (sorted(ids + other_ids), seed, other_seed) == (EVERY_ID, expected, expected)
    assert found["two_alike_used_in_another_order"] == (seeds, seeds)
    (ids, seed), (other_ids, other_seed) = found["each_alone"]
    assert (sorted(ids), sorted(other_ids), seed == other_seed) == (EVERY_ID, EVERY_ID, False)


def test_these_uses_cover_every_image(found):
    for name in [
        *("replaced", "all_peek", "one_peeks_and_all_set_the_epoch", "padded"),
        *("unshuffled_with_other_seeds", "under_accelerate_with_a_world_size"),
    ]:
        assert sorted(found[name][0] + found[name][1]) == EVERY_ID, name


def test_these_uses_are_refused_with_advice(found):
    for name, words, ranks in [
        ("seed_plus_rank", "same seed= on all ranks", 1),
        ("seed_plus_rank_in_numpy_with_a_sampler", "same seed= on all ranks", 1),
        ("one_peeks", "loader.batch(0, 0)", 1),
        ("one_peeks_at_several", "loader.set_epoch(epoch)", 1),
        ("numpy_without_ranks", "Pass rank= and world_size=", 2),
        ("plain_test_loader", "pass pad_last=True", 2),
        ("part_of_a_larger_job", "same seed= on every rank", 2),
        ("only_rank_0_runs", "pass world_size=1", 1),
        ("under_accelerate", "AugmentedDataset", 2),
    ]:
        assert sum(words in str(each) for each in found[name]) >= ranks, name


def test_nothing_hangs_when_a_rank_is_absent_or_late(found):
    assert found["only_rank_1_builds"][1] > 0
    assert found["rank_0_is_late"] == (found["only_rank_1_builds"][1],) * 2
    assert found["forked"] == ([0, 0], [0, 0])


def test_a_store_that_fails_costs_no_batch():
    def job():
        import torch.distributed as dist

        import cifarkit
        from batches import digest, training

        class Gone:
            def __getattr__(self, name):
                raise RuntimeError("Broken pipe")

        dist.is_initialized, dist.get_world_size = lambda: True, lambda: 2
        dist.distributed_c10d._get_default_store = Gone
        digests = []
        for rank in range(2):
            dist.get_rank = lambda rank=rank: rank
            digests.append(digest(training(kind=cifarkit.torch.Loader)))
        return digests

    assert apart(job) == [digest(training(rank=rank, world_size=2)) for rank in range(2)]
