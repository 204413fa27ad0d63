"""Supplies the data to unchanged scripts that load CIFAR with torchvision or Keras."""
