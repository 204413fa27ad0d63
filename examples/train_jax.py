"""A small convolutional network in JAX and Optax: python examples/train_jax.py cifar10"""

import argparse

import jax
import optax

import cifarkit


def initial_weights(classes: int) -> list[jax.Array]:
    shapes = [(3, 3, 3, 16), (3, 3, 16, 32), (3, 3, 32, 64), (4 * 4 * 64, classes)]
    keys = jax.random.split(jax.random.key(0), len(shapes))
    return list(map(jax.nn.initializers.he_normal(), keys, shapes))


def logits(weights: list[jax.Array], x: jax.Array) -> jax.Array:
    axes = ("NHWC", "HWIO", "NHWC")
    for kernel in weights[:-1]:
        x = jax.lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=axes)
        x = jax.nn.relu(x)
    return x.reshape(len(x), -1) @ weights[-1]


def loss(weights: list[jax.Array], images: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits(weights, images), labels).mean()


@jax.jit
def right_answers(weights: list[jax.Array], images: jax.Array, labels: jax.Array) -> jax.Array:
    return (logits(weights, images).argmax(1) == labels).sum()  # Never the padding's -100.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["cifar10", "cifar100", "synthetic"])
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()

    # With drop_last and pad_last every batch has one shape, so each function compiles once.
    train, test = cifarkit.load(args.name)
    options = {"batch_size": 128, "layout": "NHWC", "normalize": "standard"}
    augment = cifarkit.Augment(shift=4, flip=True)
    training = cifarkit.Loader(
        train, shuffle=True, seed=0, augment=augment, drop_last=True, **options
    )
    testing = cifarkit.Loader(test, pad_last=True, **options)

    optimizer = optax.adam(optax.cosine_onecycle_schedule(args.epochs * len(training), 5e-3))

    @jax.jit
    def step(weights: list[jax.Array], state: optax.OptState, *batch: jax.Array) -> tuple:
        updates, state = optimizer.update(jax.grad(loss)(weights, *batch), state)
        return optax.apply_updates(weights, updates), state

    weights = initial_weights(len(train.classes))
    state = optimizer.init(weights)
    for _ in range(args.epochs):
        for images, labels in training:
            weights, state = step(weights, state, images, labels)
    right = sum(right_answers(weights, images, labels) for images, labels in testing)
    print(f"test accuracy {int(right) / len(test):.4f}")


if __name__ == "__main__":
    main()
