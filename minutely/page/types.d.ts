// What the API answers, as far as the page reads it. The scripts name these types in their JSDoc
// comments.

/** What an element can hold. Lists are flattened, and false, null and undefined are left out. */
type Content = Node | string | number | boolean | null | undefined | Content[];
type Query = Record<string, string[] | string | number | boolean | null | undefined>;
type Counts = Record<string, number>;
type Role = "read" | "run" | "admin";

/** A write-only value: a new one, the mask of a stored one, or the file that holds it. */
type Secret = string | { secret: string } | { file: string };

/** What a job needs of those that it follows: one word for all of them, or a word for each. */
type Period = string | Record<string, string> | null;

/** Some of a job's fields, by name. */
type Fields = Record<string, any>;

type Job = {
  id: number;
  revision: string;
  name: string | null;
  project: string | null;
  note: string | null;
  exec: string | string[] | null;
  http: { url: string; method: string; headers: Record<string, Secret>; body: unknown } | null;
  cron: string | null;
  description: string | null;
  zone: string;
  next: string | null;
  after: (number | string)[];
  period: Period;
  on: string;
  when: string | null;
  group: string | null;
  user: string | null;
  nodes: string[];
  timeout: number | null;
  paused: boolean;
  failing: boolean;
  source: string | null;
  last: Run | null;
  recent: string[];
};

type Attempt = {
  attempt: number;
  state: string;
  reason: string | null;
  exit_code: number | null;
  http_status?: number | null;
  node: string | null;
  started: string | null;
  ended: string | null;
  cpu_seconds: number | null;
  peak_memory: number | null;
};

type Run = Attempt & {
  id: number;
  job: number;
  name: string | null;
  flow: number;
  due: string;
  cause: string | null;
  date: string;
  retry_at: string | null;
  max_attempts: number | null;
  waits_for: number[];
  missing: { job: number; due: string | null; run: number | null; state: string | null }[];
  attempts: Attempt[];
  shard: number;
  priority: number;
  group: string | null;
  after: number[];
  vars: Record<string, unknown> | null;
};

/** What became of one due time of a job. */
type Why = {
  job: number;
  due: string | null;
  run: number | null;
  state: string | null;
  cause: string | null;
  text: string;
  next: string | null;
  links: { kind: "run" | "job" | "flow"; id: number; text: string }[];
  remedy: { label: string; method: string; path: string; body: unknown } | null;
};

/** One thing that somebody did to a job, or to one of its runs. */
type Change = {
  id: number;
  time: string;
  action: string;
  run: number | null;
  by: string;
  text: string;
  fields: Record<string, { was: unknown; now: unknown }>;
};

type Flow = {
  holdup: Run | null;
  id: number;
  job: number;
  name: string | null;
  due: string;
  state: string;
  ended: string | null;
};
type WholeFlow = Flow & { runs: Run[]; can_retry: boolean };
type Group = { name: string; limit: number; running: number; queued: number };

type Server = {
  name: string;
  alive: boolean;
  enabled: boolean;
  leader: boolean;
  draining: boolean;
  overloaded: boolean;
  labels: string[];
  cpu: number | null;
  memory: number | null;
  slots: number;
  running: number;
  queued: number;
};

type Overview = {
  role: Role;
  jobs: number;
  failing: number;
  running: number;
  overdue: number;
  paused: number;
  projects: string[];
  sources: { name: string; error: string | null }[];
  nodes_down: string[];
};

type Day = {
  since: string;
  until: string;
  states: Counts;
  flows: Counts;
  projects: Record<string, Counts>;
};

type Stats = {
  states: Counts;
  today: Day;
  yesterday: Day;
  longest: { job: number; name: string | null; mean_seconds: number }[];
};

/** The kind of element that a selector such as "input.mono" makes. */
type TagOf<Selector> = Selector extends `${infer Tag}.${string}`
  ? TagOf<Tag>
  : Selector extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Selector]
    : HTMLElement;
