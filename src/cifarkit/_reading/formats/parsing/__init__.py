"""Parses the parts that file types and layouts share: archives, images, text and labels."""
