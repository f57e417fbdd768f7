"""What all routes share, and the routes of the core but for /jobs."""
