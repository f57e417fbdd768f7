"""`python -m minutely` is `minutely`."""

from minutely.cli import main

main()
