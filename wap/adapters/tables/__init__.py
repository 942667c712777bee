"""Table formats: how a published table is read and committed to."""
