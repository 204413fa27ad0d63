"""The front end for torchvision's pipelines. It runs as much of a `Compose` natively as it can."""
