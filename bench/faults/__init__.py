"""Random faults under load, judged by what the commands wrote. `__main__.py` says how to run it.

| File        | What it holds                                                     |
|-------------|-------------------------------------------------------------------|
| machines.py | Three nodes and a database, and each fault that they can suffer.  |
| plan.py     | Which faults a seed stands for.                                   |
| jobs.py     | The jobs that make the load, and the ledger that they write.      |
| trial.py    | One run: the load, the faults, and the wait until all is quiet.   |
| health.py   | Parts that stay stuck, and whether the daemon says so in time.    |
| promises.py | The verdicts.                                                     |
| crashes.py  | A run of its own: one daemon that is killed in burst after burst. |
"""
