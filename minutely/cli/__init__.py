"""The command line. It speaks to the daemon through the public API, and imports no server code."""
