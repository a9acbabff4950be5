// Registered after page.js where page_console is on, so that the site's first lines are recorded too.

import { sendEvent } from "./channel.js";

sendEvent("record", {});
