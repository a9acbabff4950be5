import assert from "node:assert/strict";
import { test } from "node:test";
import { originalPosition } from "../../web/script/recording/mappings.js";

const placeOf = (...args) => Object.values(originalPosition(...args) ?? {}).join(" ");
// "gB" is 16, "D" is -1, and the lone "I" starts code that has no source.
const MAP = { sources: ["a.ts", "lib.ts"], sourceRoot: "src/", ignoreList: [1], mappings: "AAAA,IAgBE;;EADA,ICAA,I" };

test("a position takes the nearest segment at or before it on its line", () => {
  assert.deepEqual(
    [
      [0, 3],
      [0, 4],
      [0, 99],
      [2, 2],
      [2, 6],
    ].map((at) => placeOf(MAP, ...at)),
    ["src/a.ts 0 0 false", "src/a.ts 16 2 false", "src/a.ts 16 2 false", "src/a.ts 15 2 false", "src/lib.ts 15 2 true"],
  );
});

test("code without a source has no position", () => {
  assert.deepEqual(
    [
      [1, 0],
      [2, 1],
      [2, 10],
      [9, 0],
    ].map((at) => placeOf(MAP, ...at)),
    ["", "", "", ""],
  );
});

test("an index map's section shifts the columns of its first line only", () => {
  const index = { sections: [{ offset: { line: 5, column: 10 }, map: MAP }] };
  assert.deepEqual(
    [
      [5, 9],
      [5, 13],
      [7, 2],
    ].map((at) => placeOf(index, ...at)),
    ["", "src/a.ts 0 0 false", "src/a.ts 15 2 false"],
  );
});
