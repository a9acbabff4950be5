// Looks a position up in a source map (ECMA-426).

/**
 * @typedef {object} SourceMap
 * @property {string} [mappings]
 * @property {(string | null)[]} [sources]
 * @property {string} [sourceRoot]
 * @property {number[]} [ignoreList]
 * @property {number[]} [x_google_ignoreList]
 * @property {{offset: {line: number, column: number}, map: SourceMap}[]} [sections] An index map has only these.
 */

const BASE64_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/**
 * A digit holds five bits of a number, the lowest first, and a sixth that says whether more follow.
 * A number's lowest bit is its sign.
 * @param {string} segment
 */
function numbersOfSegment(segment) {
  const numbers = [];
  let [bits, shift] = [0, 0];
  for (const character of segment) {
    const digit = BASE64_DIGITS.indexOf(character);
    bits |= (digit & 31) << shift;
    shift += 5;
    if (digit & 32) continue;
    numbers.push(bits & 1 ? -(bits >>> 1) : bits >>> 1);
    bits = shift = 0;
  }
  return numbers;
}

/**
 * Where a position of the served code comes from. Lines and columns count from 0.
 * @param {SourceMap} map
 * @param {number} line
 * @param {number} column
 * @returns {{source: string, line: number, column: number, isIgnored: boolean} | undefined}
 */
export function originalPosition(map, line, column) {
  if (map.sections) {
    const begun = map.sections.filter(({ offset }) => (offset.line - line || offset.column - column) <= 0);
    const { offset, map: part } = begun.at(-1) ?? {};
    if (!offset || !part) return undefined;
    return originalPosition(part, line - offset.line, line === offset.line ? column - offset.column : column);
  }
  // Each number is a step from the segment before. Only the served column starts again with each line.
  const reached = { index: 0, line: 0, column: 0 };
  let found;
  for (const [row, segments] of (map.mappings ?? "").split(";", line + 1).entries()) {
    let served = 0;
    for (const segment of segments ? segments.split(",") : []) {
      const steps = numbersOfSegment(segment);
      served += steps[0];
      if (row === line && served > column) break;
      reached.index += steps[1] ?? 0;
      reached.line += steps[2] ?? 0;
      reached.column += steps[3] ?? 0;
      if (row === line) found = steps.length > 1 ? { ...reached } : undefined;
    }
  }
  const source = found && map.sources?.[found.index];
  if (!found || !source) return undefined;
  return {
    source: map.sourceRoot ? `${map.sourceRoot.replace(/\/$/, "")}/${source}` : source,
    line: found.line,
    column: found.column,
    isIgnored: (map.ignoreList ?? map.x_google_ignoreList ?? []).includes(found.index),
  };
}
