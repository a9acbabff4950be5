// Times page_text in Chromium on forms of two sizes. It needs no build: `node benches/reading.mjs`.

import { openModules } from "../tests/browser/modules.mjs";

const RUNS = 7;
const GOAL_MS = 300;

const site = await openModules();
console.log("| `page_text` | First reading | Median | Goal | Met |\n|---|---|---|---|---|");
for (const count of [800, 8000]) {
  await site.show(
    Array.from(
      { length: count },
      (_, n) => `<p><label for="f${n}">Field ${n}</label> <input id="f${n}" value="Tea ${n}">`,
    ).join(""),
  );
  // The page's own first layout is not the reading's.
  await site.page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
  const times = [];
  while (times.length < RUNS) {
    times.push(
      await site.page.evaluate(async () => {
        const began = performance.now();
        await globalThis.pageText({});
        return Math.round(performance.now() - began);
      }),
    );
  }
  const median = times.toSorted((a, b) => a - b)[RUNS >> 1];
  const goal = count === 8000 ? `under ${GOAL_MS} ms | ${median < GOAL_MS ? "yes" : "**no**"}` : " | ";
  console.log(`| ${count.toLocaleString("en")} labelled inputs | ${times[0]} ms | ${median} ms | ${goal} |`);
}
await site.close();
