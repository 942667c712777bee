"""Why a partition is held, and how well that is told."""
