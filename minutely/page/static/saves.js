// Saves that are safe to repeat. Each carries an Idempotency-Key, by which the daemon knows a
// repeat and gives it the first answer again.

import { call, newKey } from "./api.js";
import { isRefusal, isUncertain } from "./errors.js";

/**
 * @template Note
 * @typedef {{ method: string, path: string, body: unknown, note: Note }} Save
 */

/**
 * The saves of one form or one drawing.
 * @template Note What the caller needs to know about a save, should it turn out to have worked.
 */
export class Saves {
  /** @type {{ save: Save<Note>, key: string } | null} */
  #unanswered = null;

  /**
   * Sends a save. Call `finishLost` first, since the last save may have worked unheard.
   * @param {Save<Note>} save
   */
  send(save) {
    return this.#attempt(save, newKey());
  }

  /**
   * Repeats the save that got no clear answer, and gives its answer. It gives null if there is no
   * such save or the daemon refuses it, as nothing was stored then.
   * @returns {Promise<{ answer: any, note: Note } | null>}
   */
  async finishLost() {
    if (!this.#unanswered) return null;
    const { save, key } = this.#unanswered;
    try {
      return { answer: await this.#attempt(save, key), note: save.note };
    } catch (error) {
      if (this.#unanswered) throw error;
      return null;
    }
  }

  /** @param {Save<Note>} save @param {string} key */
  async #attempt(save, key) {
    try {
      const answer = await call(save.method, save.path, save.body, { key });
      this.#unanswered = null;
      return answer;
    } catch (error) {
      // A caller who is turned away at the door learns nothing about an earlier try.
      const wasTurnedAway = isRefusal(error, "unauthorized") || isRefusal(error, "forbidden");
      if (!wasTurnedAway) this.#unanswered = isUncertain(error) ? { save, key } : null;
      throw error;
    }
  }
}
