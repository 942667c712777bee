"""Delta tables on storage, through delta-rs: staging tables, snapshots of published ones, and commits."""
