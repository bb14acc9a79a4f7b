-- History is kept for each binding. Runs that were started by hand count under their workflow.

DROP INDEX runs_ended;
CREATE INDEX runs_ended ON runs (home, (coalesce(binding_id, '/' || workflow_name)), completed_at, seq)
WHERE completed_at IS NOT NULL AND parent_id IS NULL;
