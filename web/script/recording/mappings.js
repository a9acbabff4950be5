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

const [COMMA, SEMICOLON] = [44, 59];
const DIGIT_OF_CODE = Int8Array.from({ length: 128 }, (_, code) =>
  "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/".indexOf(String.fromCharCode(code)),
);

/**
 * The last segment of a line that starts at or before a column. A bundle's map has megabytes, and is read on the
 * page's thread for each frame of a stack, so this allocates nothing on its way.
 * @param {string} mappings
 * @param {number} line
 * @param {number} column
 */
function segmentAt(mappings, line, column) {
  // The served column, the source's index, its line, its column and a name. Each is a step from the segment before.
  const sums = new Int32Array(5);
  let [row, field, bits, shift] = [0, 0, 0, 0];
  let found;
  for (let at = 0; at <= mappings.length && row <= line; at++) {
    const code = at < mappings.length ? mappings.charCodeAt(at) : SEMICOLON;
    if (code === COMMA || code === SEMICOLON) {
      if (row === line && field > 0) {
        if (sums[0] > column) break;
        found = field > 1 ? { index: sums[1], line: sums[2], column: sums[3] } : undefined;
      }
      field = 0;
      if (code === COMMA) continue;
      // Only the served column starts again with each line.
      sums[0] = 0;
      row++;
    } else {
      // A digit holds five bits of a number, the lowest first, and a sixth that says whether more follow.
      bits |= (DIGIT_OF_CODE[code] & 31) << shift;
      shift += 5;
      if (DIGIT_OF_CODE[code] & 32) continue;
      // A number's lowest bit is its sign.
      sums[field++] += bits & 1 ? -(bits >>> 1) : bits >>> 1;
      bits = shift = 0;
    }
  }
  return found;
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
  const found = segmentAt(map.mappings ?? "", line, column);
  const source = found && map.sources?.[found.index];
  if (!found || !source) return undefined;
  return {
    source: map.sourceRoot ? `${map.sourceRoot.replace(/\/$/, "")}/${source}` : source,
    line: found.line,
    column: found.column,
    isIgnored: (map.ignoreList ?? map.x_google_ignoreList ?? []).includes(found.index),
  };
}
