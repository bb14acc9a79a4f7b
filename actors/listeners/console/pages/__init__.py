"""The console's pages. Each shows what operations give, and fetches itself again when told to."""
