-- Neither index gets a row from a run that completes, or from a delivery.

-- As `runs_failed_by_source`, for a workflow's failures.
CREATE INDEX runs_failed_by_workflow ON runs ((workflow_name || ''), seq)
WHERE status = 'failed' OR retry_at IS NOT NULL;

CREATE INDEX receipts_by_original ON receipts (replay_of, seq) WHERE replay_of IS NOT NULL;
