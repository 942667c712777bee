"""Opens incidents for late data, failed calls and damaged files, and traces a fault to the tables upstream.

Start from `deadlines`.
"""
