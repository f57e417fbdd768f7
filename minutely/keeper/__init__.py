"""The parts of exec.py. Like exec.py, they use the standard library alone."""
