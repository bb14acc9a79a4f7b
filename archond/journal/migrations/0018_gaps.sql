-- Why a trigger may have missed events for good. It stands until it is dismissed.

ALTER TABLE triggers ADD COLUMN gap TEXT;
