"""Confining a program to what its run needs."""
