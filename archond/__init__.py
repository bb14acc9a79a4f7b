"""The library: rules, storage and use cases, with no long-lived task."""

__version__ = "0.2.0"
