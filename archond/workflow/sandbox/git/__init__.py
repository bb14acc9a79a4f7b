"""Git for a confined agent: it works on a private view of git's folder.

That folder mixes data with things that git runs: hooks, many settings, a rebase's list of commands.
Git also writes nearly every file there by renaming another over it. So no mounts of the real folder
both let git work and keep the agent from planting a program.

The view is a small folder of its own, mounted in the real one's place. It has copies of the refs,
the index and the settings, and borrows the objects. Everything works in it. After the turn we read
it as untrusted data, without ever running git on it, and tell the real repository what changed.
"""
