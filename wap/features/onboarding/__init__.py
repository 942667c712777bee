"""Brings an existing table under wap: drafts or imports its contract, tries that out, and takes the table over.

Start from `suggest.suggest` or `import_odcs`. Then come `backtest`, `shadow` and `adopt`.
"""
