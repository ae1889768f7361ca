import { review, shownPolicy } from "./checks.js";
import { findings } from "./findings.js";
import { Schedule } from "./schedule.js";
import { verdict } from "./verdict.js";

/** @import { Policy, Assumptions } from "./resources.js" */

/** @typedef {ReturnType<typeof report>} Plan */

/**
 * What `letup.plan` gives, except that a figure too large for a float is infinite.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
export function report(policy, assumptions) {
  const schedule = new Schedule(shownPolicy(policy), assumptions.retry_after ?? 0);
  const reviewed = review(policy, assumptions);
  const attempts = reviewed.endless ? null : reviewed.retries + 1;
  const [p50, p95, p99] = [0.5, 0.95, 0.99].map((share) => schedule.quantile(share));
  return {
    policy,
    assumptions,
    schedule,
    reviewed,
    attempts,
    retries: schedule.rows,
    total: { ...schedule.total, p50, p95, p99 },
    approximate: schedule.approximate,
    survives_outage: reviewed.survival?.[0] ?? null,
    survives_hanging_outage: reviewed.survival?.[1] ?? null,
    verdict: verdict(reviewed),
    worst_case_calls: attempts && attempts ** assumptions.layers,
    findings: findings(reviewed),
  };
}
