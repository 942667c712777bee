"""Names the cause of a hold from a partition's rows and those of its neighbours, and proposes what would undo it."""
