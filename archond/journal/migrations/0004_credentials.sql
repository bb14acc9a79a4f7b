-- Sign-in links, browser sessions and API tokens. Only the digest of each secret is kept.

CREATE TABLE credentials (
    id TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL CHECK (kind IN ('link', 'session', 'token')),
    name TEXT NOT NULL,
    user_id TEXT NOT NULL REFERENCES users,
    scope TEXT NOT NULL CHECK (scope IN ('read', 'full')),
    created_at TEXT NOT NULL,
    expires_at TEXT,
    last_used_at TEXT
);
CREATE UNIQUE INDEX credentials_token_names ON credentials (name) WHERE kind = 'token';
