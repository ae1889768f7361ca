import { byId, html } from "../../dom.js";
import { translate } from "../language.js";
import { texts } from "../model/resources.js";
import { fixButton } from "./fix_button.js";

/** @import { Entries } from "../inputs/fields.js" */
/** @import { Plan } from "../model/report.js" */

/**
 * @param {Plan} plan
 * @param {(changes: Entries) => void} onFix
 */
export function showFindings({ findings }, onFix) {
  const items = findings.map(({ code, message, mend, advice }) =>
    html(
      "li",
      { "data-code": code, class: advice && "advice" },
      html(
        "div",
        { class: "heading" },
        html("h3", {}, texts().titles[code]),
        html("span", { class: "badge" }, advice && translate("findings.advice")),
        html("code", {}, code),
      ),
      html("p", {}, message),
      fixButton(mend, onFix) ?? html("p", { class: "note" }, texts().no_fix),
    ),
  );
  byId("findings").replaceChildren(...items);
  byId("findings").hidden = findings.length === 0;
  byId("no-findings").hidden = findings.length > 0;
}
