// Which rows match what is typed in the filter.

/** The choices that a row offers say nothing about it. @param {Node} node @returns {string} */
function wordsIn(node) {
  if (!(node instanceof Element)) return node.textContent ?? "";
  if (node.matches("[data-request]:not([aria-pressed=true])")) return "";
  return [...node.childNodes].map(wordsIn).join(node.matches("p, a, span, strong, code") ? "" : " ");
}

/** So "deny" also finds "denied". @param {string} text @param {string} word */
const has = (text, word) => [word, word.replace(/y$/, "ie")].some((form) => text.toLowerCase().includes(form));

/** The lists that are open only because a match is in them. @type {Set<HTMLDetailsElement>} */
const unfolded = new Set();

export class Filter {
  /** @param {string} typed */
  constructor(typed) {
    this.words = typed.toLowerCase().split(/\s+/).filter(Boolean);
    this.isOn = this.words.length > 0;
  }

  /** Each word must be in the row or in what it stands under. @param {...Node} rowAndHeadings */
  matches(...rowAndHeadings) {
    const text = this.isOn ? rowAndHeadings.map(wordsIn).join(" ") : "";
    return this.words.every((word) => has(text, word));
  }

  /** Opens each list that hides a word which is not in sight around it, and closes those that an earlier filter opened. */
  unfold() {
    for (const list of unfolded) list.open = false;
    unfolded.clear();
    for (const list of document.querySelectorAll("details")) {
      const inSight = list.parentElement?.closest(".project")?.querySelector("h3")?.textContent ?? "";
      if (list.open || !this.words.some((word) => has(wordsIn(list), word) && !has(inSight, word))) continue;
      list.open = true;
      unfolded.add(list);
    }
  }
}
