"""The keeper: it holds running steps, so that they outlive the daemon that asked for them.

    daemon ── socket ──> keeper ──> steps
      │                    └─> logs, and a record of each start and exit
      └─ after a restart: asks again for each step that the journal says is running

The keeper spawns processes, reads their pipes, writes the run's log, enforces time limits and stops
what it is told to. It knows nothing of workflows, and never opens the journal. A daemon's keeper is
a small process without trio (`server`). A command that executes a run has the same `Keeper` inside
its own process, so that its steps inherit the user's session and end with the command.

Work is grouped by *execution*: one pass of the engine over a run, from a start or a resume to the
next ending. A client opens it, starts *attempts* in it, finishes it, commits the ending, and then
releases it. An attempt's id is committed to the journal before the keeper hears of it. So a daemon
that takes over an execution finds each attempt in one of four states:

    the keeper has it running     the new daemon follows it to its exit
    the record has its exit       that exit is given again
    the record does not have it   it never started, since a start is recorded first: it starts now
    anything else                 nobody knows, so it is never started again: the run is lost

The last is a start without an exit whose keeper is gone, or a record that is missing, damaged, in
another format or from before the machine's last boot. Records are not synced: only the death of the
machine could lose one, and that ends the steps too.

Each build of archon has a socket of its own. After an upgrade nobody connects to the old keeper,
which sees its steps to their end and exits. It holds a lock on each record until then, and the new
keeper waits for that lock. So builds must understand each other's records, and nothing else.
"""
