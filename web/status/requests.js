// What the person has pressed, until a broker has applied it or the person has been told that none will.

/** @typedef {{label: string, json: string}} Request */

/**
 * Only such a request is kept for a later broker. One that lets something in must not be carried out
 * long after, when the person may have decided otherwise.
 * @param {Request} request
 */
function onlyForbids({ json }) {
  const { pause, cancel, withdraw, edit } = JSON.parse(json);
  return !!(pause || cancel || withdraw) || (edit?.devServers ?? (edit?.origin ?? edit?.changes)?.[1]) === "deny";
}

export class Requests {
  /** In the order of their answers. @type {Request[]} */
  #sent = [];
  /** @type {Request[]} */
  #kept = [];
  /** @type {(json: string) => boolean} */
  #send;
  /** Sentences on those that came to nothing. @type {string[]} */
  failures = [];

  /** @param {(json: string) => boolean} send */
  constructor(send) {
    this.#send = send;
  }

  get unapplied() {
    return [...this.#sent, ...this.#kept].map(({ label }) => label);
  }

  /** @param {Request} request */
  make(request) {
    if (this.#send(request.json)) this.#sent.push(request);
    else this.#keepOrFail(request, "was not applied, as the broker did not answer.");
  }

  /** @param {string | null} error */
  answered(error) {
    const request = this.#sent.shift();
    if (error) this.failures.push(`"${request?.label}" did not work: ${error}`);
  }

  socketEnded() {
    for (const request of this.#sent.splice(0))
      this.#keepOrFail(request, "may not have been applied, as the broker went away.");
  }

  sendKept() {
    for (const request of this.#kept.splice(0)) this.make(request);
  }

  /** @param {Request} request @param {string} failure */
  #keepOrFail(request, failure) {
    if (!onlyForbids(request)) this.failures.push(`"${request.label}" ${failure}`);
    else if (!this.#kept.some(({ json }) => json === request.json)) this.#kept.push(request);
  }
}
