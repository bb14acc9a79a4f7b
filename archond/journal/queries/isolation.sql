-- name: projects
-- A project's count stays when its runs are pruned, as its worktrees may.
SELECT DISTINCT project FROM run_counts ORDER BY project;

-- name: live
SELECT * FROM runs WHERE status IN ('pending', 'running', 'paused') AND home = :home;
