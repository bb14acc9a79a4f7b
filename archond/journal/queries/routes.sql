-- name: insert
INSERT INTO routes (id) VALUES (:id) ON CONFLICT (id) DO NOTHING;

-- name: serve
INSERT INTO route_homes (route, home, name) VALUES (:id, :home, :name)
ON CONFLICT (route, home) DO UPDATE SET name = excluded.name;

-- name: subscribe
UPDATE routes SET subscription = :subscription, user_id = :user_id, error = NULL WHERE id = :id;

-- name: tie
UPDATE routes SET credential_id = :credential_id,
    device = coalesce((SELECT name FROM credentials WHERE credentials.id = :credential_id), device)
WHERE id = :id;

-- name: of_credential
SELECT id FROM routes WHERE credential_id = :credential_id;

-- name: delete_of_credential
DELETE FROM routes WHERE credential_id = :credential_id;

-- name: report
UPDATE route_homes SET state = :state, detail = :detail WHERE route = :id AND home = :home;

-- name: leave
DELETE FROM route_homes WHERE route = :id AND home = :home;

-- name: delete_unserved
DELETE FROM routes WHERE id = :id AND NOT EXISTS (SELECT 1 FROM route_homes WHERE route = :id);

-- name: names
SELECT route, name FROM route_homes;

-- name: names_elsewhere
SELECT route, name FROM route_homes WHERE home <> :home;

-- name: held
SELECT held_by, held_until FROM routes WHERE id = :id;

-- name: of_home
SELECT routes.*, state, detail, name FROM routes JOIN route_homes ON route = id
WHERE home = :home ORDER BY id;

-- name: waiting
SELECT count(*) FROM notices WHERE route = :id AND due_at IS NOT NULL;

-- name: hold
UPDATE routes SET held_by = :home, held_until = :until WHERE id = :id;

-- name: sent
UPDATE routes SET held_by = NULL, held_until = '', last_sent_at = :now WHERE id = :id;

-- name: note_error
UPDATE routes SET error = :error WHERE id = :id AND coalesce(error, '') <> coalesce(:error, '');

-- name: failed
UPDATE routes SET held_by = NULL, held_until = :until WHERE id = :id;
