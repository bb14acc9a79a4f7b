"""Reading other schedulers' files as triggers. Nothing here writes."""
