"""Stage 1: a loop that runs each command on its command line once a minute."""

import subprocess
import sys
import time


def run(command, due):
    seconds_late = int(time.time() - due)
    print(f"starting {seconds_late} s late: {command}", flush=True)
    subprocess.run(command, shell=True)


def main():
    commands = sys.argv[1:]
    due = time.time()
    while True:
        for command in commands:
            run(command, due)
        # Count from the due time and not from now, so that delays do not add up.
        due += 60
        time.sleep(max(0, due - time.time()))


if __name__ == "__main__":
    main()
