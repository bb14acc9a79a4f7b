"""Putting values into bash so that they stay data.

A reference becomes a variable (`template`), so bash never parses a value as part of the script.
But bash evaluates what a variable holds in many places, and a script can hand it to `eval` or
`ssh`. So each script with values is checked once, before any value is known:

1. `commands` and `words` read it into the tree of `syntax`.
2. `following` walks the tree, and notes in a `flow` where text can go: into variables, parameters,
   pipes and files. The order of commands plays no part, so no branch or loop can hide a path.
3. Text may be anything only in the places that are known to leave it alone. `builtins` has those
   among bash's own commands, and `programs` those among the programs that run code. Each other
   place is one of `places`, and says how plain text must be to do no harm there.
4. Going backwards from those places gives the demands on each value, which are checked when a
   step is about to start.

The reader is our own because the check is only as good as its reading. It must agree with bash or
give up, and a script that it gives up on takes no value. tree-sitter's grammar recovers instead:
without reporting an error, it takes substitutions in patterns and heredocs for plain text.
"""
