// The difference between two readings of a page.

/** Past this many pairs of lines, finding what is common would take longer than it saves. */
const MAX_PAIRS = 4_000_000;

/**
 * The lines that went, marked `-`, and those that came, marked `+`, in the page's order. A line that only moved is both.
 * @param {string[]} before @param {string[]} after
 */
export function changedLines(before, after) {
  let [head, tail] = [0, 0];
  const most = Math.min(before.length, after.length);
  while (head < most && before[head] === after[head]) head++;
  while (head + tail < most && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [old, now] = [before, after].map((lines) => lines.slice(head, lines.length - tail));
  const [went, came] = ["- ", "+ "].map((mark) => (/** @type {string} */ line) => mark + line);
  if (old.length * now.length > MAX_PAIRS) return [...now.map(came), ...old.map(went)];

  // How many lines the two have in common from each pair of places on.
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = now.length - 1; j >= 0; j--)
      common[i][j] = old[i] === now[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  }
  const changes = [];
  for (let [i, j] = [0, 0]; i < old.length || j < now.length;) {
    if (old[i] === now[j]) [i, j] = [i + 1, j + 1];
    else if (j === now.length || (i < old.length && common[i + 1][j] >= common[i][j + 1])) changes.push(went(old[i++]));
    else changes.push(came(now[j++]));
  }
  return changes;
}
