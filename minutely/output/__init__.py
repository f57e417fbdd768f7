"""The stored output of attempts.

An output has up to three parts. Its head and its tail, of 64 KiB each, come with the attempt's
statuses, and are stored with them (storing.py). That is all of nearly every output. The middle of a
longer one takes a slower way, so that it holds up no result. The keeper writes it in chunks to the
spool (keeper/spool.py), and the daemon moves the chunks into the database (moving.py).

Until that is done, the attempt has a backlog: a row which tells a reader on any node that a missing
part is worth waiting for (reading.py). An offset always counts all that was printed, kept or not.
"""
