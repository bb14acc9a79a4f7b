"""What every actor is given: mailboxes, the journal's writer and the clock."""
