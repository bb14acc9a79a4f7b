"""Defining and firing triggers, and seeing what became of each signal."""
