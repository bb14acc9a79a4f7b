-- What pruning needs.

CREATE INDEX runs_ended ON runs (home, completed_at, seq)
WHERE completed_at IS NOT NULL AND parent_id IS NULL;

-- Deleted runs whose files their home has yet to remove.
CREATE TABLE discarded_runs (
    home TEXT NOT NULL,
    id TEXT NOT NULL,
    run TEXT NOT NULL,
    PRIMARY KEY (home, id)
);

-- While one pruner looks for the users of each captured source, any new use strikes it out here.
CREATE TABLE doubted_sources (
    digest TEXT PRIMARY KEY,
    doubted_by TEXT NOT NULL
);
