"""Connects wap to storage, table formats, engines, sources and the ledger's database."""
