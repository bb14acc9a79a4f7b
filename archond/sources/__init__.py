"""Verifying, reading and matching deliveries, for webhook sources and triggers alike."""
