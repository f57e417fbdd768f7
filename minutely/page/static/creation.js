// Creating jobs so that none is made twice. After a save with no clear answer, the page looks whether it worked.

import { call, get } from "./api.js";
import { isSame } from "./editor/changes.js";
import { isUncertain } from "./errors.js";

/**
 * The saves of one form or one drawing.
 * @template Note What the caller needs to know about a save, should it turn out to have worked.
 */
export class Creation {
  /** @type {{ newJobs: Fields[], newestBefore: number, note: Note }[]} */
  #unanswered = [];

  /**
   * Sends a save, which the daemon carries out whole or not at all.
   * @param {{ method: string, body: unknown, newJobs: Fields[], note: Note }} save
   */
  async send({ method, body, newJobs, note }) {
    const newestBefore = newJobs.length ? await newestId() : 0;
    try {
      return await call(method, "jobs", body);
    } catch (error) {
      if (newJobs.length && isUncertain(error)) this.#unanswered.push({ newJobs, newestBefore, note });
      throw error;
    }
  }

  /**
   * The earlier save that worked although no answer said so, with the jobs that it made. It is reported once.
   * A save has worked if each of its new jobs has appeared since, with the same name and the same task.
   */
  async findLost() {
    for (const { newJobs, newestBefore, note } of this.#unanswered) {
      const recent = await jobsAfter(newestBefore);
      const made = newJobs.flatMap((sent) => recent.find((job) => isMadeFrom(job, sent)) ?? []);
      if (made.length < newJobs.length) continue;
      this.#unanswered = [];
      return { made, note };
    }
    return null;
  }
}

/** @returns {Promise<number>} */
async function newestId() {
  const [newest] = await get("jobs", { sort: "-id", limit: 1 });
  return newest?.id ?? 0;
}

/**
 * Ids only grow, so these are the jobs that were made later.
 * @param {number} id
 */
async function jobsAfter(id) {
  const count = (await newestId()) - id;
  /** @type {Job[]} */
  const newest = count > 0 ? await get("jobs", { sort: "-id", limit: count }) : [];
  return newest.filter((job) => job.id > id);
}

/** @param {Job} job @param {Fields} sent */
function isMadeFrom(job, sent) {
  return isSame(job.name, sent.name) && isSame(job.exec, sent.exec) && isSame(job.http?.url, sent.http?.url);
}
