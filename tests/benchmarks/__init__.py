"""Ratios from one run, beside peers and floors. `make bench` prints them."""
