-- A trigger's latest failure is found without passing over its successes, or others' failures.
-- The `|| ''` leaves its query no other index to choose.
CREATE INDEX runs_failed_by_source ON runs ((source || ''), seq)
WHERE status = 'failed' OR retry_at IS NOT NULL;
