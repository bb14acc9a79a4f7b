"""The branch `hosts`: preparing requests, waking runs, recovery and retention."""
