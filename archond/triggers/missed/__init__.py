"""Fetching the deliveries that GitHub could not make, for a webhook trigger or a source.

GitHub tries each delivery once, and lists its attempts for three days. A *look* reads that list
back to where the last one ended (`history.py`), and takes in what has no receipt, oldest first
(`loop.py`). A delivery has the same id however it comes, so it starts once.

Order is kept in two ways:

- While a source is *behind*, its live deliveries are *deferred*: they are durable and answered, but
  get their receipts only in their turn. It is behind from a start or a waking until the next look
  ends, and while a look takes in what it found. A look that fails lets them through.
- A delivery can also be found after a newer one has been taken in. If that one outdates it, it is
  superseded, and does not run (`overtaking.py`).

None of this is imported unless something has the key `missed`.
"""
