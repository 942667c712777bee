"""Works out what a merge leaves: `files` finds where its keys are, and `rows` or `feed` what becomes of them."""
