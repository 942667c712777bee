"""The checks. Each declares the metrics that it needs and judges their values; none reads a row itself."""
