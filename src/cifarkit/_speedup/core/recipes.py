"""Keeps what worker processes have prepared, so that the workers of later epochs need not.

A worker sends its new recipes along with a batch. The script's process only stores them, and gives
them to each worker that it starts. `pipelines/reuse.py` writes and reads them.
"""

from collections import defaultdict

# A recipe is a pickle. Its key says what it is for, and tells apart recipes with one purpose.
Recipes = dict[tuple[str, str], bytes]

_MAX_RECIPES = 64

# In the script's process, by start method: a spawned worker lacks patches that a forked one has.
of_workers: defaultdict[str, Recipes] = defaultdict(dict)

is_worker = False
known: Recipes = {}  # In a worker, those of earlier workers.
new: Recipes = {}  # In a worker, those that have not been sent yet.


def start_worker(recipes: Recipes) -> None:
    global is_worker
    is_worker = True
    known.update(recipes)


def take_new() -> Recipes:
    return {key: new.pop(key) for key in list(new)}


def receive(batch: object, start_method: str, arrived: Recipes) -> object:
    """Stores the recipes that have come with a batch, and returns that batch."""
    recipes = of_workers[start_method]
    recipes.update(arrived)
    for oldest in list(recipes)[:-_MAX_RECIPES]:
        recipes.pop(oldest, None)
    return batch
