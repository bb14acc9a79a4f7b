"""The console in a browser. It is a package so that its files can share one Chromium."""
