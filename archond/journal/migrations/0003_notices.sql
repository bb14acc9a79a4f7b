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
