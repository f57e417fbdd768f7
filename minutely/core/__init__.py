"""Jobs, the life of a run, the queue, recovery and history."""
