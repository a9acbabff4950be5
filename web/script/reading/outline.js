// The page as lines: read into a tree, pruned, and rendered.

import { clip } from "../inspect/text.js";
import { readableAddress } from "./fields.js";
import { windowLines } from "./overflow.js";
import { dropDevToolbars, dropRepeatedLabels, splitByLayer } from "./prune.js";
import { renderLines } from "./render.js";
import { Reading } from "./tree.js";
import { squeeze } from "./visible.js";

export const headingLines = () => [
  `Title: ${clip(squeeze(document.title), 200)}`,
  `URL: ${readableAddress(location.href)}`,
];

/** @param {Element} root */
export function readPruned(root) {
  const reading = new Reading();
  const tree = reading.read(root);
  if (tree) {
    dropDevToolbars(tree);
    dropRepeatedLabels(tree);
  }
  return { tree, isCut: reading.isCut };
}

/**
 * The lines stay the same while the page does. Those of the whole page begin with the window's size.
 * @param {Element} [root]
 * @param {number} most Lines past this many may be missing or incomplete.
 * @returns {string[]}
 */
export function outlineLines(root, most = Infinity) {
  const { tree, isCut } = readPruned(root ?? document.documentElement);
  const { usable, blocked } = tree && !root ? splitByLayer(tree) : { usable: tree ? [tree] : [], blocked: undefined };
  const barrier =
    usable.length > 0
      ? "(That blocks the rest of the page, which follows.)"
      : "(An empty overlay blocks the page, which follows.)";
  return [
    ...(root ? [] : windowLines(tree)),
    ...renderLines(usable, most),
    ...(blocked ? [barrier, ...renderLines([blocked], most)] : []),
    ...(isCut ? ["(The page is too large to read in full. Pass a target to read a part.)"] : []),
  ];
}
