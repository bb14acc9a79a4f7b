BEGIN TRANSACTION;
CREATE TABLE deliveries (
    source TEXT NOT NULL,
    delivery_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    receipt_id TEXT NOT NULL,
    PRIMARY KEY (source, delivery_id)
) WITHOUT ROWID;
INSERT INTO "deliveries" VALUES('orders','first','44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a','01a2d610-e825-7460-aa0f-f2863480074e');
CREATE TABLE hosts (
    id TEXT PRIMARY KEY,
    home TEXT NOT NULL,
    seen_at TEXT NOT NULL
);
CREATE TABLE identities (
    platform TEXT NOT NULL,
    name TEXT NOT NULL,
    user_id TEXT NOT NULL REFERENCES users,
    PRIMARY KEY (platform, name)
);
INSERT INTO "identities" VALUES('cli','tester','c4e8d1ac-a314-455f-b721-33f967339d05');
CREATE TABLE line (
    rank INTEGER PRIMARY KEY,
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
INSERT INTO "line" VALUES(4,'6abc97a6-b700-4921-9975-618073a4f38c','shared','','request','test-host','00000000-0000-4000-8000-000000000000:/the-site/project',0,'00000000-0000-4000-8000-000000000000:/the-site/project',NULL);
CREATE TABLE migrations (number INTEGER PRIMARY KEY, journal_id TEXT NOT NULL);
INSERT INTO "migrations" VALUES(1,'a23919af-d17b-46c2-84b7-4089b7502bd4');
INSERT INTO "migrations" VALUES(2,'a23919af-d17b-46c2-84b7-4089b7502bd4');
CREATE TABLE receipts (
    seq INTEGER PRIMARY KEY,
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
INSERT INTO "receipts" VALUES(1,'01a2d610-e825-7460-aa0f-f2863480074e','orders','first','44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a','2027-01-02T11:02:41.957Z',NULL,NULL,'matched',NULL,'[]',NULL);
INSERT INTO "receipts" VALUES(2,'01a2d610-eab1-74e5-a60f-13a5bb3ecee8','timer',NULL,'536d0fcb2a1df39fdd1a1b6875ba48f020fa6977f17e90010f6ef6b74625b27a','2027-01-02T11:02:42.609Z',NULL,NULL,'matched',NULL,'[]',NULL);
INSERT INTO "receipts" VALUES(3,'01a2d610-ece0-75bc-bf26-e62fdb42dc7c','timer',NULL,'119bf9723b4b9257615d7c681f94e64398610ab2f14237eceeb6a5d80fd01d1b','2027-01-02T11:02:43.168Z',NULL,NULL,'matched',NULL,'[]',NULL);
INSERT INTO "receipts" VALUES(4,'01a2d610-f01c-7100-8cc4-8bf57f56a6ef','timer',NULL,'cb4ba25c7a20e714e130c59a9d8968fabd2f44fb8d9900d8936d5487ecd5c96a','2027-01-02T11:02:43.996Z',NULL,NULL,'matched',NULL,'[]',NULL);
CREATE TABLE requests (
    seq INTEGER PRIMARY KEY,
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
INSERT INTO "requests" VALUES(1,'c6888b13-1172-4af9-a217-bc1b9167a043','01a2d610-e825-7460-aa0f-f2863480074e','orders','test-host','','admitted','{"bindingId":"works","hostId":"test-host","runAsUserId":"c4e8d1ac-a314-455f-b721-33f967339d05","resource":"shared","overlap":"queue","launch":{"cwd":"/the-site/project","workflowName":"works","inputs":{},"isolation":{"kind":"in-place"}}}','79da781a41f417140bd41c27c4393814895268bcfd2d8b3cc97796ac4fae4064','{}','[]',NULL,'{"workflow_name":"works","source":"1fffc34f1d12ad070fe6c9da1cb404823bcdd6ca7a354d8c600ddb64d876d8df","project":"/the-site/project","cwd":"/the-site/project","working_path":"/the-site/project","output_root":"/the-site/home/workspaces/_folder/project-223fa25b","checkout":"/the-site/project"}',NULL,NULL,NULL);
INSERT INTO "requests" VALUES(2,'4fed0a95-06c3-4e9a-913c-8600e0e7ff20','01a2d610-eab1-74e5-a60f-13a5bb3ecee8','timer','test-host','','admitted','{"bindingId":"breaks","hostId":"test-host","runAsUserId":"c4e8d1ac-a314-455f-b721-33f967339d05","resource":"shared","overlap":"queue","launch":{"cwd":"/the-site/project","workflowName":"breaks","inputs":{},"isolation":{"kind":"in-place"}}}','f90b469d3fe6005e90fe33367326cf5039c25185323c0bef35ff8d8dc3d64c9e','{}','[]',NULL,'{"workflow_name":"breaks","source":"3fd0b613478776eef02cefd94ad3ba58433368865e5172df12b69c1ff0b68854","project":"/the-site/project","cwd":"/the-site/project","working_path":"/the-site/project","output_root":"/the-site/home/workspaces/_folder/project-223fa25b","checkout":"/the-site/project"}',NULL,NULL,NULL);
INSERT INTO "requests" VALUES(3,'1f61cf10-282d-4ce3-918c-d2e07908acd3','01a2d610-ece0-75bc-bf26-e62fdb42dc7c','timer','test-host','','admitted','{"bindingId":"asks","hostId":"test-host","runAsUserId":"c4e8d1ac-a314-455f-b721-33f967339d05","resource":"shared","overlap":"queue","launch":{"cwd":"/the-site/project","workflowName":"asks","inputs":{},"isolation":{"kind":"in-place"}}}','fd14d86232702ef5abfb1ce44c4e9aff4542dab078c0468f7b81a1448a541a2b','{}','[]',NULL,'{"workflow_name":"asks","source":"41218e2051ba6e4bb89b5136160f95f00da8bc044663a7869b5b00a8a9256771","project":"/the-site/project","cwd":"/the-site/project","working_path":"/the-site/project","output_root":"/the-site/home/workspaces/_folder/project-223fa25b","checkout":"/the-site/project"}',NULL,NULL,NULL);
INSERT INTO "requests" VALUES(4,'6abc97a6-b700-4921-9975-618073a4f38c','01a2d610-f01c-7100-8cc4-8bf57f56a6ef','timer','test-host','','queued','{"bindingId":"works","hostId":"test-host","runAsUserId":"c4e8d1ac-a314-455f-b721-33f967339d05","resource":"shared","overlap":"queue","launch":{"cwd":"/the-site/project","workflowName":"works","inputs":{},"isolation":{"kind":"in-place"}}}','e3ccb1c7456355ded79d8a1e21eeeff020f665a93e66015f41729134905d6b8f','{}','[]',NULL,'{"workflow_name":"works","source":"1fffc34f1d12ad070fe6c9da1cb404823bcdd6ca7a354d8c600ddb64d876d8df","project":"/the-site/project","cwd":"/the-site/project","working_path":"/the-site/project","output_root":"/the-site/home/workspaces/_folder/project-223fa25b","checkout":"/the-site/project"}',NULL,NULL,NULL);
CREATE TABLE resources (
    name TEXT PRIMARY KEY,
    capacity INTEGER NOT NULL CHECK (capacity > 0),
    defined_in TEXT
);
INSERT INTO "resources" VALUES('shared',1,NULL);
CREATE TABLE run_counts (
    project TEXT NOT NULL,
    status TEXT NOT NULL,
    runs BIGINT NOT NULL,
    PRIMARY KEY (project, status)
) WITHOUT ROWID;
INSERT INTO "run_counts" VALUES('/the-site/project','completed',1);
INSERT INTO "run_counts" VALUES('/the-site/project','failed',1);
INSERT INTO "run_counts" VALUES('/the-site/project','paused',1);
INSERT INTO "run_counts" VALUES('/the-site/project','running',0);
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY,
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
INSERT INTO "runs" VALUES(1,'c6888b13-1172-4af9-a217-bc1b9167a043','completed','c4e8d1ac-a314-455f-b721-33f967339d05','works','/the-site/project','{"workflow_name":"works","source":"1fffc34f1d12ad070fe6c9da1cb404823bcdd6ca7a354d8c600ddb64d876d8df","project":"/the-site/project","cwd":"/the-site/project","working_path":"/the-site/project","output_root":"/the-site/home/workspaces/_folder/project-223fa25b","checkout":"/the-site/project"}','00000000-0000-4000-8000-000000000000','shared','',NULL,NULL,'test-host',NULL,'orders','01a2d610-e825-7460-aa0f-f2863480074e','works',NULL,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,'worked',NULL,NULL,'2027-01-02T11:02:42.170Z','2027-01-02T11:02:42.216Z','2027-01-02T11:02:42.216Z');
INSERT INTO "runs" VALUES(2,'4fed0a95-06c3-4e9a-913c-8600e0e7ff20','failed','c4e8d1ac-a314-455f-b721-33f967339d05','breaks','/the-site/project','{"workflow_name":"breaks","source":"3fd0b613478776eef02cefd94ad3ba58433368865e5172df12b69c1ff0b68854","project":"/the-site/project","cwd":"/the-site/project","working_path":"/the-site/project","output_root":"/the-site/home/workspaces/_folder/project-223fa25b","checkout":"/the-site/project"}','00000000-0000-4000-8000-000000000000','shared','',NULL,NULL,'test-host',NULL,'timer','01a2d610-eab1-74e5-a60f-13a5bb3ecee8','breaks',NULL,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'''only'' failed: bash exited with code 1',NULL,'2027-01-02T11:02:42.626Z','2027-01-02T11:02:42.660Z','2027-01-02T11:02:42.660Z');
INSERT INTO "runs" VALUES(3,'1f61cf10-282d-4ce3-918c-d2e07908acd3','paused','c4e8d1ac-a314-455f-b721-33f967339d05','asks','/the-site/project','{"workflow_name":"asks","source":"41218e2051ba6e4bb89b5136160f95f00da8bc044663a7869b5b00a8a9256771","project":"/the-site/project","cwd":"/the-site/project","working_path":"/the-site/project","output_root":"/the-site/home/workspaces/_folder/project-223fa25b","checkout":"/the-site/project"}','00000000-0000-4000-8000-000000000000','shared','',NULL,'00000000-0000-4000-8000-000000000000:/the-site/project','test-host',NULL,'timer','01a2d610-ece0-75bc-bf26-e62fdb42dc7c','asks',NULL,NULL,0,0,'{"id":"cf45e502-e6a7-4066-917b-a3a9806e9afa","kind":"gate","node_id":"gate","since":"2027-01-02T11:02:43.215Z","message":"Proceed","form":"select","options":[{"id":"approve","label":"Approve"},{"id":"reject","label":"Reject"}],"reject_cancels":true}','cf45e502-e6a7-4066-917b-a3a9806e9afa',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'2027-01-02T11:02:43.195Z','2027-01-02T11:02:43.216Z',NULL);
CREATE TABLE steps (
    seq INTEGER PRIMARY KEY,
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
INSERT INTO "steps" VALUES(1,'c6888b13-1172-4af9-a217-bc1b9167a043','only','bash','completed','2027-01-02T11:02:42.198Z','2027-01-02T11:02:42.215Z',NULL,NULL,'{}','worked');
INSERT INTO "steps" VALUES(2,'4fed0a95-06c3-4e9a-913c-8600e0e7ff20','only','bash','failed','2027-01-02T11:02:42.638Z','2027-01-02T11:02:42.660Z','bash exited with code 1',NULL,'{}',NULL);
INSERT INTO "steps" VALUES(3,'1f61cf10-282d-4ce3-918c-d2e07908acd3','gate','approval','paused','2027-01-02T11:02:43.213Z',NULL,NULL,NULL,'{"pause":"{\"id\":\"cf45e502-e6a7-4066-917b-a3a9806e9afa\",\"kind\":\"gate\",\"node_id\":\"gate\",\"since\":\"2027-01-02T11:02:43.215Z\",\"message\":\"Proceed\",\"form\":\"select\",\"options\":[{\"id\":\"approve\",\"label\":\"Approve\"},{\"id\":\"reject\",\"label\":\"Reject\"}],\"reject_cancels\":true}"}',NULL);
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
) WITHOUT ROWID;
CREATE TABLE users (
    id TEXT PRIMARY KEY,
    role TEXT NOT NULL CHECK (role IN ('admin', 'member')),
    display_name TEXT NOT NULL
);
INSERT INTO "users" VALUES('c4e8d1ac-a314-455f-b721-33f967339d05','admin','tester');
CREATE TABLE watched_files (
    source TEXT NOT NULL,
    path TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (source, path)
) WITHOUT ROWID;
CREATE TABLE workflow_sources (
    digest TEXT PRIMARY KEY,
    files TEXT NOT NULL
);
INSERT INTO "workflow_sources" VALUES('1fffc34f1d12ad070fe6c9da1cb404823bcdd6ca7a354d8c600ddb64d876d8df','{"bundle.json":"eyJ3b3JrZmxvd3MiOnsid29ya3MiOnsid29ya2Zsb3ciOnsibmFtZSI6IndvcmtzIiwiZGVzY3JpcHRpb24iOiJBIHRlc3QuIiwibm9kZXMiOlt7ImtpbmQiOiJiYXNoIiwiaWQiOiJvbmx5IiwiYmFzaCI6ImVjaG8gd29ya2VkIn1dfX19LCJtZW50aW9ucyI6W119"}');
INSERT INTO "workflow_sources" VALUES('3fd0b613478776eef02cefd94ad3ba58433368865e5172df12b69c1ff0b68854','{"bundle.json":"eyJ3b3JrZmxvd3MiOnsiYnJlYWtzIjp7IndvcmtmbG93Ijp7Im5hbWUiOiJicmVha3MiLCJkZXNjcmlwdGlvbiI6IkEgdGVzdC4iLCJub2RlcyI6W3sia2luZCI6ImJhc2giLCJpZCI6Im9ubHkiLCJiYXNoIjoidGVzdCAtZSBtZW5kZWQifV19fX0sIm1lbnRpb25zIjpbXX0="}');
INSERT INTO "workflow_sources" VALUES('41218e2051ba6e4bb89b5136160f95f00da8bc044663a7869b5b00a8a9256771','{"bundle.json":"eyJ3b3JrZmxvd3MiOnsiYXNrcyI6eyJ3b3JrZmxvdyI6eyJuYW1lIjoiYXNrcyIsImRlc2NyaXB0aW9uIjoiQSB0ZXN0LiIsIm5vZGVzIjpbeyJraW5kIjoiYXBwcm92YWwiLCJpZCI6ImdhdGUiLCJhcHByb3ZhbCI6eyJtZXNzYWdlIjoiUHJvY2VlZCJ9fV19fX0sIm1lbnRpb25zIjpbXX0="}');
CREATE INDEX receipts_by_source ON receipts (source, seq);
CREATE INDEX requests_by_receipt ON requests (receipt_id);
CREATE INDEX requests_pending ON requests (host, seq) WHERE status = 'pending';
CREATE INDEX requests_by_owner ON requests (owner) WHERE owner IS NOT NULL;
CREATE INDEX line_by_checkout ON line (resource, lane, checkout, rank);
CREATE INDEX line_watched ON line (resource, lane) WHERE skip = 1 OR stalled_on IS NOT NULL;
CREATE INDEX line_stalled ON line (stalled_on, rank) WHERE stalled_on IS NOT NULL;
CREATE UNIQUE INDEX line_by_twin ON line (twin) WHERE twin IS NOT NULL;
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
CREATE INDEX triggers_by_binding ON triggers (binding);
COMMIT;
