"""Checks decoded images and labels against the official data, and explains how they differ."""
