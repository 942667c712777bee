"""The page that `wap serve` shows, and the report that `wap report` saves."""
