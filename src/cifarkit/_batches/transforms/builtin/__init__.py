"""The classes that `cifarkit.transforms` exports, by kind."""
