-- The schema of the first release. Times are ISO text; documents are JSON text.

-- Receipts, requests, the line and runs.

CREATE TABLE users (
    id TEXT PRIMARY KEY,
    role TEXT NOT NULL CHECK (role IN ('admin', 'member')),
    display_name TEXT NOT NULL
);

CREATE TABLE identities (
    platform TEXT NOT NULL,
    name TEXT NOT NULL,
    user_id TEXT NOT NULL REFERENCES users,
    PRIMARY KEY (platform, name)
);

CREATE TABLE hosts (
    id TEXT PRIMARY KEY,
    home TEXT NOT NULL,
    seen_at TEXT NOT NULL
);

CREATE TABLE resources (
    name TEXT PRIMARY KEY,
    capacity INTEGER NOT NULL CHECK (capacity > 0),
    defined_in TEXT
);

-- Outlives its receipt, so that a pruned delivery still never starts twice.
CREATE TABLE deliveries (
    source TEXT NOT NULL,
    delivery_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    receipt_id TEXT NOT NULL,
    PRIMARY KEY (source, delivery_id)
) {clustered};

CREATE TABLE receipts (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    delivery_id TEXT,
    digest TEXT NOT NULL,
    received_at TEXT NOT NULL,
    occurred_at TEXT,
    actor TEXT,
    outcome TEXT NOT NULL,
    reason TEXT,
    misses TEXT NOT NULL,
    replay_of TEXT
);
CREATE INDEX receipts_by_source ON receipts (source, seq);

CREATE TABLE requests (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    receipt_id TEXT NOT NULL REFERENCES receipts (id) ON DELETE CASCADE,
    source TEXT NOT NULL,
    host TEXT NOT NULL,
    lane TEXT NOT NULL,
    status TEXT NOT NULL,
    binding TEXT NOT NULL,
    revision TEXT NOT NULL,
    event_inputs TEXT NOT NULL,
    rules TEXT NOT NULL,
    owner TEXT,
    plan TEXT,
    error TEXT,
    reason TEXT,
    blocker TEXT
);
CREATE INDEX requests_by_receipt ON requests (receipt_id);
CREATE INDEX requests_pending ON requests (host, seq) WHERE status = 'pending';
CREATE INDEX requests_by_owner ON requests (owner) WHERE owner IS NOT NULL;

CREATE TABLE workflow_sources (
    digest TEXT PRIMARY KEY,
    files TEXT NOT NULL
);

-- Everything that waits for a slot. A request's rank is its arrival; paused runs rank below zero.
CREATE TABLE line (
    rank {integer_key},
    id TEXT NOT NULL UNIQUE,
    resource TEXT NOT NULL,
    lane TEXT NOT NULL,
    kind TEXT NOT NULL,
    host TEXT NOT NULL,
    checkout TEXT NOT NULL DEFAULT '',
    skip INTEGER NOT NULL DEFAULT 0,
    -- What it lacks that another lane will free: a checkout, or room on a home.
    stalled_on TEXT,
    -- Equal for requests that coalesce with, or replace, each other.
    twin TEXT
);
CREATE INDEX line_by_checkout ON line (resource, lane, checkout, rank);
CREATE INDEX line_watched ON line (resource, lane) WHERE skip = 1 OR stalled_on IS NOT NULL;
CREATE INDEX line_stalled ON line (stalled_on, rank) WHERE stalled_on IS NOT NULL;
CREATE UNIQUE INDEX line_by_twin ON line (twin) WHERE twin IS NOT NULL;

CREATE TABLE runs (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    status TEXT NOT NULL,
    user_id TEXT NOT NULL REFERENCES users,
    workflow_name TEXT NOT NULL,
    project TEXT NOT NULL,
    plan TEXT NOT NULL,
    home TEXT NOT NULL,
    resource TEXT NOT NULL,
    lane TEXT NOT NULL,
    slot INTEGER,
    checkout TEXT,
    host TEXT,
    owner TEXT,
    source TEXT,
    receipt_id TEXT,
    binding_id TEXT,
    parent_id TEXT,
    parent_step TEXT,
    detach INTEGER NOT NULL,
    crash_tries INTEGER NOT NULL,
    pause TEXT,
    -- The occurrence of the open question, while a person must answer one.
    question TEXT,
    -- When a paused run is ready to continue, until it stands in line.
    wake_at TEXT,
    -- The event that an unsignalled wait is for.
    awaited_event TEXT,
    cancel_requested_at TEXT,
    outcome TEXT,
    result TEXT,
    error TEXT,
    cost_usd DOUBLE PRECISION,
    started_at TEXT NOT NULL,
    last_activity_at TEXT NOT NULL,
    completed_at TEXT,
    CHECK (status <> 'running' OR owner IS NOT NULL),
    CHECK (status IN ('pending', 'running', 'paused') OR (slot IS NULL AND checkout IS NULL))
);
CREATE UNIQUE INDEX runs_slots ON runs (resource, lane, slot) WHERE slot IS NOT NULL;
CREATE UNIQUE INDEX runs_checkouts ON runs (checkout) WHERE checkout IS NOT NULL;
CREATE UNIQUE INDEX runs_children ON runs (parent_id, parent_step) WHERE parent_id IS NOT NULL;
CREATE INDEX runs_by_status ON runs (status, seq);
CREATE INDEX runs_by_project ON runs (project, seq);
CREATE INDEX runs_by_project_status ON runs (project, status, seq);
CREATE INDEX runs_by_workflow ON runs (workflow_name, seq);
CREATE INDEX runs_by_user ON runs (user_id, seq);
CREATE INDEX runs_by_source ON runs (source, seq) WHERE source IS NOT NULL;
CREATE INDEX runs_by_owner ON runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX runs_asking ON runs (seq) WHERE question IS NOT NULL;
CREATE INDEX runs_by_event ON runs (awaited_event) WHERE awaited_event IS NOT NULL;
CREATE INDEX runs_waking ON runs (home, wake_at) WHERE wake_at IS NOT NULL;

-- Lists show totals, and counting a million runs for each would be slow.
CREATE TABLE run_counts (
    project TEXT NOT NULL,
    status TEXT NOT NULL,
    runs BIGINT NOT NULL,
    PRIMARY KEY (project, status)
) {clustered};

CREATE TABLE steps (
    seq {serial},
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    path TEXT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    started_at TEXT NOT NULL,
    ended_at TEXT,
    error TEXT,
    cost_usd DOUBLE PRECISION,
    memo TEXT NOT NULL,
    output TEXT,
    UNIQUE (run_id, path)
);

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

-- Routes, the notices owed to them, and open alerts. No table here grows with history.

-- A chat destination, or one browser.
CREATE TABLE routes (
    id TEXT PRIMARY KEY,
    subscription TEXT,
    user_id TEXT REFERENCES users,
    -- Until this time nobody else sends: the home `held_by` is doing so, or the service said wait.
    held_until TEXT NOT NULL DEFAULT '',
    held_by TEXT,
    error TEXT,
    last_sent_at TEXT
);

-- The homes whose daemons can deliver to a route. It lasts as long as it has one.
CREATE TABLE route_homes (
    route TEXT NOT NULL REFERENCES routes ON DELETE CASCADE,
    home TEXT NOT NULL,
    -- How that daemon's plugin for it is doing.
    state TEXT NOT NULL DEFAULT 'starting',
    detail TEXT,
    PRIMARY KEY (route, home)
);

-- A sent notice stays until the one that closes its subject has gone out too.
CREATE TABLE notices (
    seq {serial},
    id TEXT NOT NULL,
    route TEXT NOT NULL REFERENCES routes ON DELETE CASCADE,
    subject TEXT NOT NULL,
    closes INTEGER NOT NULL,
    notice TEXT NOT NULL,
    -- NULL once it is sent.
    due_at TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    conversation TEXT,
    UNIQUE (subject, route, id)
);
CREATE INDEX notices_due ON notices (route, due_at, seq) WHERE due_at IS NOT NULL;

CREATE TABLE alerts (
    subject TEXT PRIMARY KEY,
    -- The check that raised it and will clear it. NULL for a failed run, which a later run clears.
    watch TEXT,
    since TEXT NOT NULL,
    alert TEXT NOT NULL
);
CREATE INDEX alerts_by_age ON alerts (since);
CREATE INDEX alerts_by_watch ON alerts (watch) WHERE watch IS NOT NULL;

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

-- What pruning needs.

CREATE INDEX runs_ended ON runs (home, completed_at, seq)
WHERE completed_at IS NOT NULL AND parent_id IS NULL;

-- Deleted runs whose files their home has yet to remove.
CREATE TABLE discarded_runs (
    home TEXT NOT NULL,
    id TEXT NOT NULL,
    run TEXT NOT NULL,
    PRIMARY KEY (home, id)
);

-- While one pruner looks for the users of each captured source, any new use strikes it out here.
CREATE TABLE doubted_sources (
    digest TEXT PRIMARY KEY,
    doubted_by TEXT NOT NULL
);
