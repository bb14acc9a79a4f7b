"""The branch `notices`: routes, their plugins, and the watchers that raise alerts."""
