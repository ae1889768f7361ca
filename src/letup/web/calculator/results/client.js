// The card that describes another client, when the plan is of its retries.

import { byId, html } from "../../dom.js";
import { entriesFor } from "../inputs/values.js";
import { translate } from "../language.js";
import { shownPolicy } from "../model/checks.js";
import { nearestPolicy } from "../model/nearest.js";
import { applyButton } from "./fix_button.js";

/** @import { Entries } from "../inputs/fields.js" */
/** @import { Values } from "../inputs/values.js" */
/** @import { Plan } from "../model/report.js" */

/**
 * @param {Plan} plan
 * @param {Values} values
 * @param {(changes: Entries) => void} onFix
 */
export function showClient({ policy }, values, onFix) {
  const { client } = policy;
  byId("client").hidden = !client;
  if (!client) return;
  const notes = [
    client.remarks,
    values["retry-after"] && !client.retry_after && translate("client.ignoresRetryAfter"),
    values.jitter !== "own" && translate("client.otherJitter"),
  ];
  const names = Object.entries(client.own_names).map(([name, own]) =>
    html("li", {}, `${translate(`fields.${name}.0`)}: `, html("code", { translate: "no" }, own)),
  );
  const { initial, cap, retries, jitter } = nearestPolicy(shownPolicy(policy));
  const nearest = entriesFor({ like: "none", initial, cap, retries, jitter });
  byId("client").replaceChildren(
    html("h2", {}, translate("client.title", { client: client.title })),
    html("p", { class: "note" }, notes.filter(Boolean).join(" ")),
    html("ul", { class: "note", "aria-label": translate("client.names") }, ...names),
    applyButton(translate("client.nearest"), nearest, onFix),
  );
}
