"""Nightly jobs whose variables tell which night they were for."""

from harness import lines


def nightly(app, **hours):
    """Jobs that set their day as a variable unless a file forbids it, and a join that notes it."""
    for name, hour in hours.items():
        command = (
            "day=$(echo $MINUTELY_DUE | cut -c9-10); "
            f'test ! -e {name}-$day && echo "\\${{setValue({name}=$day)}}"'
        )
        app.add(command, name=name, cron=f"0 {hour} * * *")
    app.add(
        f"echo {'+'.join(f'$MINUTELY_VAR_{name}' for name in hours)} >> merged", after=list(hours)
    )


def live_through(app, days, hours):
    for day in days:
        for hour in sorted(hours):
            app.settle(f"2030-01-{day:02}T{hour:02}:00:00Z")
    return lines(app.folder / "merged")
