-- name: by_id
SELECT * FROM homes WHERE id = :id;

-- name: latest_run
SELECT * FROM runs WHERE home || '' = :home ORDER BY seq DESC LIMIT 1;

-- name: save
INSERT INTO homes (id, path, machine, inode, trusted_at)
VALUES (:id, :path, :machine, :inode, :trusted_at)
ON CONFLICT (id) DO UPDATE SET path = :path, machine = :machine, inode = :inode;

-- name: forget_machine
UPDATE homes SET machine = NULL, inode = NULL WHERE id = :id;

-- name: clock
SELECT trusted_at, doubted_at FROM homes WHERE id = :id;

-- name: set_clock
UPDATE homes SET trusted_at = :trusted_at, doubted_at = :doubted_at WHERE id = :id;

-- name: set_run_checkout
UPDATE runs SET checkout = :checkout WHERE id = :id AND checkout IS NOT NULL;

-- name: waiting_for_checkouts
SELECT line.id, plan FROM line JOIN requests ON requests.id = line.id
WHERE substr(checkout, 1, length(:prefix)) = :prefix;

-- name: set_place_checkout
UPDATE line SET checkout = :checkout WHERE id = :id;

-- name: waiting_with_twins
SELECT requests.* FROM line JOIN requests ON requests.id = line.id WHERE twin IS NOT NULL;

-- name: set_twin
UPDATE line SET twin = :twin WHERE id = :id AND NOT EXISTS (SELECT 1 FROM line WHERE twin = :twin);

-- name: unfinished_runs
SELECT id FROM runs WHERE status IN ('pending', 'running', 'paused', 'failed') ORDER BY seq;

-- name: waiting_requests
SELECT id FROM line WHERE rank > 0;

-- name: take_runs
UPDATE runs SET home = :home;

-- name: take_discarded_runs
UPDATE discarded_runs SET home = :home;

-- name: drop_routes
DELETE FROM routes;

-- name: drop_alerts
DELETE FROM alerts;

-- name: drop_failures
DELETE FROM failures;
