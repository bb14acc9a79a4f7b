-- name: insert
INSERT INTO credentials (
    id, digest, kind, name, user_id, scope, created_at, expires_at, last_used_at
) VALUES (
    :id, :digest, :kind, :name, :user_id, :scope, :created_at, :expires_at, :last_used_at
) ON CONFLICT DO NOTHING;

-- name: by_digest
SELECT * FROM credentials
WHERE digest = :digest AND kind = :kind AND (expires_at IS NULL OR expires_at > :now);

-- name: current
SELECT * FROM credentials WHERE expires_at IS NULL OR expires_at > :now ORDER BY created_at, id;

-- name: used
UPDATE credentials SET last_used_at = :now, expires_at = :expires_at WHERE id = :id;

-- name: delete
DELETE FROM credentials WHERE id = :id;

-- name: delete_expired
DELETE FROM credentials WHERE expires_at <= :now;
