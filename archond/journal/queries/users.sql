-- name: by_id
SELECT * FROM users WHERE id = :id;

-- name: exists
-- usually one
SELECT 1 FROM users WHERE id = :id;

-- name: by_identity
SELECT users.* FROM identities JOIN users ON users.id = user_id
WHERE platform = :platform AND name = :name;

-- name: all
SELECT * FROM users ORDER BY display_name, id;

-- name: identities
SELECT user_id, platform || ':' || name FROM identities ORDER BY platform, name;

-- name: any_admin
SELECT 1 FROM users WHERE role = 'admin' LIMIT 1;

-- name: insert
INSERT INTO users (id, role, display_name) VALUES (:id, :role, :display_name)
ON CONFLICT DO NOTHING;

-- name: set_role
UPDATE users SET role = :role WHERE id = :id;

-- name: link
INSERT INTO identities (platform, name, user_id) VALUES (:platform, :name, :user_id)
ON CONFLICT (platform, name) DO UPDATE SET user_id = excluded.user_id;
