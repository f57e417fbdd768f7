"""A workflow's state for each job and date. It only reads, and http/grid.py serves it."""
