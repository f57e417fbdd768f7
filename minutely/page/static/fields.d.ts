// There is no file fields.js. The daemon writes that script from the declarations of a job's
// fields, in minutely/page/__init__.py.

export const DURATION_FIELDS: string[];
export const SIZE_FIELDS: string[];
/** The fields that a call cannot have, each with its default. */
export const COMMAND_ONLY_DEFAULTS: Record<string, unknown>;
