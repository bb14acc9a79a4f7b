"""Locks, services, native schedules, and what differs between systems."""
