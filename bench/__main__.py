"""`python -m bench [NAME...]` runs the named benchmarks, or all. bench.faults is run by itself."""

import sys

from bench import (
    calls,
    cluster,
    features,
    flows,
    output,
    page,
    periods,
    printing,
    punctuality,
    service,
    sources,
)

ALL = [
    punctuality.bursts,
    punctuality.profile,
    punctuality.peers,
    punctuality.one_job,
    punctuality.during_a_burst,
    printing.printing,
    output.large_output,
    service.api,
    service.idle,
    service.many_jobs,
    service.history,
    service.command_line,
    page.page,
    calls.calls,
    calls.signed_calls,
    service.dated_jobs,
    calls.one_off_jobs,
    sources.plans,
    sources.firing_meanwhile,
    flows.hand_over,
    flows.day,
    periods.periods,
    cluster.throughput,
    cluster.database_limit,
    cluster.far_database,
    cluster.many_nodes,
    cluster.failover,
    features.features,
]
by_name = {benchmark.__name__: benchmark for benchmark in ALL}
if unknown := set(sys.argv[1:]) - set(by_name):
    sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(by_name)}")
for name in sys.argv[1:] or by_name:
    print(f"\n## {name}: {by_name[name].__doc__}", flush=True)
    by_name[name]()
