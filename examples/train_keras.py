"""A small network in Keras: KERAS_BACKEND=jax python examples/train_keras.py cifar10"""

import argparse

import keras

import cifarkit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["cifar10", "cifar100", "synthetic"])
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()

    train, test = cifarkit.load(args.name)
    options = {"batch_size": 128, "normalize": "standard"}
    augment = cifarkit.Augment(shift=4, flip=True)
    training = cifarkit.Loader(train, shuffle=True, seed=0, augment=augment, **options)
    testing = cifarkit.Loader(test, **options)

    keras.utils.set_random_seed(0)
    convolutions = [keras.layers.Conv2D(n, 3, 2, "same", activation="relu") for n in (16, 32, 64)]
    head = [keras.layers.Flatten(), keras.layers.Dense(len(train.classes))]
    model = keras.Sequential([keras.Input((32, 32, 3)), *convolutions, *head])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(3e-3), loss, metrics=["accuracy"])

    model.fit(cifarkit.keras.dataset(training), epochs=args.epochs, shuffle=False, verbose=2)
    _, accuracy = model.evaluate(cifarkit.keras.dataset(testing), verbose=0)
    print(f"test accuracy {accuracy:.4f}")


if __name__ == "__main__":
    main()
