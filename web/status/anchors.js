// How one row names a project, or links to another row.

/** @import { Project, Provider } from "./types.js" */
import { element, projectOf } from "../dom.js";
import { code, having } from "../parts.js";

/** Twin tabs have one title, so the id always goes with it. @param {Provider} tab */
export const linkToTab = ({ id, title, app }) =>
  having(element("a", "", title || app, " ", code(id)), { href: `#tab-${id}` });
/** @param {string} id */
export const linkToSession = (id) => having(element("a", "", code(id)), { href: `#session-${id}` });
/** Its branch, unless that only repeats its name. @param {Project} project */
export const branchOf = ({ path, branch }) => branch !== projectOf(path) && branch;
