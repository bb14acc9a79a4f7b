"""Work that may block, kept off the daemon's event loop.

Any file can hang: its mount's server is gone, or it is a FIFO. A thread that waits for such a file
can't be interrupted. So we leave the thread there, tell whoever asked which file it was, and see
to it that asking again costs no further thread.

    at_hand    the few files that the loop may read itself
    waiting    `look_at` and `in_thread`, which give all else to a thread
    jobs       those threads, and how one that hangs is told from one that is busy
"""
