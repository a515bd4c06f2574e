-- As with 0002, the version stays at 1.

ALTER TABLE tidegate_consumers ADD COLUMN forecast TEXT
