"""Text to times, and the rule of one minute."""
