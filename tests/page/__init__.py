"""The page in real browsers. As a package, these tests can share one Chromium."""
