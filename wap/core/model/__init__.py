"""The records that the rest of wap passes around: batches, audits, reports, incidents and publications."""
