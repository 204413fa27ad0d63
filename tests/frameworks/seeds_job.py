"""Uses loaders on two ranks under torchrun, and saves each case's result or error on this rank."""

import json
import os
from itertools import islice
from pathlib import Path

import accelerate
import numpy as np
import torch
from torch import distributed

import cifarkit
from batches import DATASET
from cifarkit._batches.loader import peers

rank, found = int(os.environ["RANK"]), {}


def loader(kind=cifarkit.torch.Loader, **options):
    """Each case has a dataset of its own, so that its loaders are matched with no other's."""
    labelled = DATASET.with_labels(np.full(50, len(found)), map(str, range(99)))
    return kind(labelled, 5, **{"shuffle": True, "with_ids": True} | options)


def epoch(batches):
    return [k for *_, ids in batches for k in ids.tolist()]


def case(function):
    torch.manual_seed(12 + rank), np.random.seed(12 + rank)
    try:
        result = function()
    except ValueError as error:
        result = f"refused: {error}"
    found[function.__name__] = result
    distributed.barrier()


torch.manual_seed(12 + rank)
early = loader()
distributed.init_process_group("gloo")


@case
def older_than_the_group():
    return [epoch(early), early.seed]


@case
def drawn():
    return [epoch(batches := loader()), batches.seed]


@case
def drawn_from_numpy():
    return [epoch(batches := loader(cifarkit.Loader, rank=rank, world_size=2)), batches.seed]


@case
def two_alike_used_in_another_order():
    both = loader(), loader()
    both[rank].state_dict()
    return [each.seed for each in both]


@case
def replaced():
    return epoch(loader().replace(augment=cifarkit.Augment(flip=True)))


@case
def all_peek():
    next(iter(batches := loader()))
    return epoch(batches)


@case
def one_peeks_and_all_set_the_epoch():
    list(islice(batches := loader(), 4 * rank))
    for number in range(2):
        batches.set_epoch(number)
        ids = epoch(batches)
    return ids


@case
def padded():
    return epoch(loader(shuffle=False, pad_last=True))


@case
def unshuffled_with_other_seeds():
    return epoch(loader(seed=rank, shuffle=False, augment=cifarkit.Augment(shift=1), world_size=2))


@case
def each_alone():
    return [epoch(batches := loader(world_size=1)), batches.seed]


@case
def seed_plus_rank():
    return epoch(loader(seed=12 + rank))


@case
def seed_plus_rank_in_numpy_with_a_sampler():
    options = {"shuffle": False, "sampler": cifarkit.samplers.Repeated(), "world_size": 2}
    return epoch(loader(cifarkit.Loader, seed=rank, rank=rank, **options))


@case
def one_peeks():
    list(islice(batches := loader(), 1 - rank))
    return epoch(batches)


@case
def one_peeks_at_several():
    list(islice(batches := loader(), 3 * rank))
    return epoch(batches)


@case
def numpy_without_ranks():
    return epoch(loader(cifarkit.Loader))


@case
def plain_test_loader():
    return epoch(loader(shuffle=False))


@case
def part_of_a_larger_job():
    return epoch(loader(rank=0, world_size=3))


peers.MAX_WAIT = 0.2


@case
def only_rank_0_runs():
    batches = loader(shuffle=False, pad_last=True)
    return epoch(batches) if rank == 0 else None


@case
def only_rank_1_builds():
    return loader().seed if rank == 1 else None


@case
def rank_0_is_late():
    seed = loader().seed if rank == 1 else None
    distributed.barrier()
    return seed or loader().seed


@case
def forked():
    store = distributed.distributed_c10d._get_default_store()
    keys = store.num_keys()
    distributed.barrier()
    if hasattr(os, "fork") and not (child := os.fork()):
        os._exit(len(epoch(loader(seed=rank, threads=1))) != 25)
    status = os.waitpid(child, 0)[1] if hasattr(os, "fork") else 0
    distributed.barrier()
    return [status, store.num_keys() - keys]


@case
def under_accelerate():
    accelerate.Accelerator(cpu=True)
    return epoch(loader())


@case
def under_accelerate_with_a_world_size():
    return epoch(loader(seed=0, world_size=2))


distributed.destroy_process_group()
Path(f"found-{rank}.json").write_text(json.dumps(found))
