"""Implements `Loader`, which decides which samples go into which batch and has a kernel make them.

`order` lists the samples, `plan` cuts that list into this rank's batches, and `chunks` looks up
their labels. `host` then builds the batches on the CPU, or `gpu` on a GPU. `cursor`, `state` and
`seed` keep what is needed to resume, and `peers` keeps the ranks of a distributed job together.
"""
