import copy
import json
import pickle
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest

import processes
from batches import DATASET, EVERYTHING, LARGER, NEW_IN_FORMAT_2, bits, digest, training
from cifarkit import Augment, Dataset, Loader


def resumed(state, *args, **options):
    loader = training(*args, **options)
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


@pytest.mark.parametrize("taken", range(8))
def test_the_next_pass_continues_where_the_state_was_taken(taken):
    loader = training()
    loader.set_epoch(5)
    batches = iter(loader)
    list(islice(batches, taken))
    state = loader.state_dict()
    assert (state["epoch"], state["step"]) == (5, taken)
    again = resumed(state)
    assert again.state_dict() == state
    assert bits(again) == bits(batches)
    assert again.state_dict() == loader.state_dict() == state | {"epoch": 6, "step": 0}
    assert bits(again) == bits(loader)


def test_batches_built_ahead_do_not_count_and_a_break_keeps_the_place():
    loader = training(LARGER, threads=4)
    for step, _ in enumerate(loader):
        if step == 2:
            break
    loader.batch(9, 0)
    assert bits(resumed(loader.state_dict(), LARGER)) == bits(list(training(LARGER))[3:])


def test_set_epoch_keeps_a_loaded_step_only_in_its_own_epoch():
    state = training().state_dict() | {"epoch": 2, "step": 5}
    for epoch, steps in [(2, 2), (3, 7), (1, 7)]:
        loader = resumed(state)
        loader.set_epoch(epoch)
        assert bits(loader) == bits(loader.batch(epoch, step) for step in range(7 - steps, 7))


def test_it_resumes_in_a_new_process_on_another_world_size():
    def elsewhere(state):
        from batches import EVERYTHING, LARGER, digest, training

        options = {"augment": EVERYTHING, "world_size": 3, "threads": 1, "drop_last": True}
        loaders = [training(LARGER, 4, rank=rank, **options) for rank in range(3)]
        for loader in loaders:
            loader.load_state_dict(state)
        return [digest(loader) for loader in loaders]

    options = {"augment": EVERYTHING, "drop_last": True}
    loader = training(LARGER, 6, rank=1, world_size=2, **options)
    list(islice(loader, 100))
    rest = list(training(LARGER, 12, **options))[100:]
    expected = [
        digest([column[rank::3] for column in batch] for batch in rest) for rank in range(3)
    ]
    assert processes.apart(elsewhere, loader.state_dict()) == expected


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ("rows", {"dataset": DATASET.select(np.s_[1:])}),
        ("images", {"dataset": Dataset(255 - DATASET.images, DATASET.labels, DATASET.classes)}),
        ("labels", {"dataset": DATASET.with_labels(0 * DATASET.labels)}),
        ("global_batch_size", {"batch_size": 9}),
        ("global_batch_size", {"world_size": 2}),
        ("shuffle", {"shuffle": False}),
        ("seed", {"seed": 1}),
        ("shift", {"augment": Augment(shift=2, flip=True)}),
        ("pad", {"augment": Augment(shift=4, flip=True, pad="reflect")}),
        ("flip", {"augment": Augment(shift=4, flip="alternate")}),
        ("cutout", {"augment": Augment(shift=4, flip=True, cutout=1)}),
        ("drop_last", {"drop_last": True}),
        ("pad_last", {"pad_last": True}),
        ("layout", {"layout": "NHWC"}),
        ("dtype", {"dtype": "float16"}),
        ("normalize", {"normalize": "symmetric"}),
    ],
)
def test_other_data_or_settings_are_refused_by_name(field, options):
    with pytest.raises(ValueError, match=f"settings: {field} is .* in the state and .* here"):
        resumed(training().state_dict(), **options)


def test_other_images_of_an_official_split_are_refused(synthetic):
    first, second = np.flatnonzero(synthetic.test.labels == 3)[:2]
    state = training(synthetic.test.select([first])).state_dict()
    with pytest.raises(ValueError, match="settings: images is"):
        resumed(state, synthetic.test.select([second]))
    with pytest.raises(ValueError, match="settings: origin is 'synthetic/test'"):
        resumed(state, synthetic.train.select([first]))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (json.dumps, "must be a dict"),
        (lambda state: {"loader": state}, "must be a dict"),
        (lambda state: state | {"format": 3}, "upgrade cifarkit"),
        (lambda state: state | {"scheme": 2}, "scheme is 2"),
        (lambda state: {k: v for k, v in state.items() if k != "step"}, "lacks step"),
        (lambda state: state | {"step": 8}, "step must be"),
        (lambda state: state | {"epoch": -1}, "epoch must be"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(damage, words):
    loader = training()
    with pytest.raises(ValueError, match=words):
        loader.load_state_dict(damage(loader.state_dict()))
    assert bits(loader) == bits(training())


def test_a_field_that_augment_gains_does_not_spoil_a_saved_state():
    @dataclass(frozen=True, kw_only=True)
    class Later(Augment):
        rotate: int = 0

    state = training().state_dict()
    assert resumed(state, augment=Later(shift=4, flip=True)).state_dict() == state


def test_a_key_that_a_program_added_is_left_out_of_format_1_and_refused_in_format_2():
    state = training().state_dict() | {"step": 2, "rotate": 30}
    with pytest.raises(ValueError, match="the state has rotate, which this loader does not know"):
        resumed(state)
    older = {key: value for key, value in state.items() if key not in NEW_IN_FORMAT_2}
    assert bits(resumed(older | {"format": 1})) == bits(list(training())[2:])


class Named(Loader):
    def __init__(self, name):
        self.name = name
        super().__init__(DATASET, 8, shuffle=True, augment=EVERYTHING)


def test_a_pickle_holds_the_arguments_the_position_and_a_subclasss_own_attributes():
    loader = Named("mine")
    list(islice(loader, 3))
    content = pickle.dumps(loader)
    assert [name for name in (b"Schedule", b"Builder", b"Conversion") if name in content] == []
    again = pickle.loads(content)
    assert (again.name, again.state_dict()) == ("mine", loader.state_dict())
    assert bits(again) == bits(loader)


def test_a_state_from_an_epochs_last_batch_leaves_one_empty_pass():
    loader = training()
    *_, state = (loader.state_dict() for _ in loader)
    again, lengths = resumed(state), []
    for _ in range(3):
        again.set_epoch(0)
        lengths.append(len(list(again)))
    assert lengths == [0, 7, 7]


@pytest.mark.parametrize("restored", [resumed, None], ids=["from a state", "from a pickle"])
def test_a_pass_that_was_dropped_after_its_last_batch_has_ended(restored):
    first, second = training(), training()
    assert len(list(zip(first, second, strict=False))) == 7
    assert second.state_dict() == first.state_dict()
    again = restored(second.state_dict()) if restored else pickle.loads(pickle.dumps(second))
    assert bits(again) == bits(second)


def test_a_copy_has_a_position_of_its_own():
    loader = training()
    list(copy.copy(loader))
    assert loader.state_dict()["epoch"] == 0
