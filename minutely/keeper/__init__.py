"""The parts of exec.py. Like it, they use the standard library alone."""
