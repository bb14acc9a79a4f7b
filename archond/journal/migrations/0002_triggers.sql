-- How far each named trigger has come. Nothing here can enable one: only its file does.

CREATE TABLE triggers (
    source TEXT PRIMARY KEY,
    binding TEXT NOT NULL,
    -- Set while a daemon has it enabled.
    enabled_at TEXT,
    -- A digest of the settings that `due_at` and `seen` were made under.
    revision TEXT,
    due_at TEXT,
    -- What a poll last saw, or a schedule's last slot. For a watch, that its files are known.
    seen TEXT,
    note TEXT,
    last_fired_at TEXT,
    last_request TEXT,
    last_success_at TEXT,
    last_error TEXT,
    last_error_at TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    failed_runs INTEGER NOT NULL DEFAULT 0,
    fired BIGINT NOT NULL DEFAULT 0,
    coalesced BIGINT NOT NULL DEFAULT 0,
    duplicates BIGINT NOT NULL DEFAULT 0,
    missed BIGINT NOT NULL DEFAULT 0
) {clustered};
CREATE INDEX triggers_by_binding ON triggers (binding);

-- Each watched file as it was last reported. Paths are percent-encoded, as they need not be text.
CREATE TABLE watched_files (
    source TEXT NOT NULL,
    path TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (source, path)
) {clustered};
