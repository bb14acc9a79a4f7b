-- The session or token that subscribed a browser. Revoking it ends the subscription; its expiry does not.
ALTER TABLE routes ADD COLUMN credential_id TEXT;
-- That session's name, such as "Firefox on Linux".
ALTER TABLE routes ADD COLUMN device TEXT;
