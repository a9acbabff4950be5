//! `tabmux.js`, the script that pages load.

use super::bundle;

/// With `var` it is a global, and the script can be loaded twice.
const OPENING: &str = r#"
/** @type {Tabmux} */
var tabmux = (() => {
"#;

/// A bundler's `module` is local. A global one is the page's own, or an element with that id.
const CLOSING: &str = r#"
return main(typeof module === "object" && module !== Reflect.get(globalThis, "module"));
})();

if (typeof module === "object" && module !== Reflect.get(globalThis, "module")) module.exports = tabmux;
"#;

/// The whole of it.
pub fn text() -> String {
    // Only comments. They stay outside the function, where `tsc` finds the package's types.
    let api = bundle::file("/script/api.js").unwrap_or_default();
    [api, OPENING, &bundle::join("/script/main.js"), CLOSING].concat()
}

/// What runs in each document of a private tab, before the page's own scripts.
pub fn for_private_tab() -> String {
    bundle::isolated("/agent/main.js") + "//# sourceURL=tabmux.js"
}
