"""Real processes under SIGKILL."""
