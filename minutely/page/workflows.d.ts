// What the API answers about workflows, as far as the page reads it.

/** One job on one date, in the grid of a workflow. */
type Cell = {
  state: string;
  run?: number;
  no_run_at?: string;
  counts?: Counts;
  failed_flows?: number[];
};

type GridRow = { job: number; name: string | null; first: number; cells: (Cell | null)[] };
type Grid = { today: string; dates: string[]; rows: GridRow[] };
type RecentDate = { date: string; state: string | null; job: number; name: string | null };

/** An item of GET /workflows. Its first jobs have only their names and their schedules. */
type Workflow = { firsts: Job[]; jobs: number; recent: RecentDate[] };

type NamedGroup = Group & { jobs: number; has_limit: boolean };
