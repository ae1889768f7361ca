import { capOf } from "./backoff.js";
import { retriesNeeded, timeNeeded } from "./outage.js";
import { SHARED } from "./resources.js";
import { roundDown } from "./round_times.js";
import { MAX_RETRIES } from "./schedule.js";
import { lacksRoom } from "./sharing.js";
import { bestPolicy, timeoutFor, tunedSettings } from "./tuning.js";
import { endsAtOnce } from "./waits.js";

/** @import { Assumptions, Fix, Policy } from "./resources.js" */

const { rules } = SHARED;

/**
 * The smallest change that makes the policy outlast the outage; empty if none is found.
 * @param {Policy} given
 * @param {Assumptions} assumptions
 * @returns {Fix}
 */
export function changesToOutlast(given, assumptions) {
  const after = assumptions.retry_after ?? 0;
  const start = keptToGoal({ cap: given.cap, deadline: given.deadline }, given, assumptions);
  if (endsAtOnce(given, after)) start.max_retry_after = after;
  if ((given.timeout ?? Infinity) < (assumptions.latency ?? 0)) {
    start.timeout = timeoutFor(assumptions, null);
  }
  const policy = { ...given, ...start };
  const tuned = tunedFor(policy, assumptions);
  const worthwhile = tuned?.retries ? rules.retries_over_tuned * tuned.retries : rules.most_retries;
  const most = Math.min(Math.max(policy.retries ?? 0, Math.floor(worthwhile)), MAX_RETRIES);
  for (const changes of keepingWaits(policy, assumptions, tuned)) {
    const needed = retriesNeeded({ ...policy, ...changes }, assumptions, most);
    if (needed === null) continue;
    const retries = policy.retries === null ? null : Math.max(policy.retries, needed);
    const fix = { ...start, ...changes, retries };
    if (!lacksRoom({ ...policy, ...fix }, assumptions)) return fix;
  }
  return tuned ? { ...start, ...tunedSettings(tuned) } : {};
}

/**
 * The fix, with any deadline or cap in it cut to the goal's `within` and `longest`.
 * @param {Fix} fix
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
export function keptToGoal(fix, policy, { within, longest }) {
  const cap = longest && Math.max(longest, fix.initial ?? policy.initial);
  const kept = { ...fix };
  for (const [name, most] of Object.entries({ deadline: within, cap })) {
    if (most && name in fix && (fix[name] ?? Infinity) > most) kept[name] = most;
  }
  return kept;
}

/**
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
function tunedFor(policy, assumptions) {
  const goal = { ...assumptions, first: policy.initial || rules.usual.initial };
  const inTime = policy.deadline === null ? null : bestPolicy(goal, policy, rules.most_retries);
  const most = goal.within || goal.longest ? MAX_RETRIES : rules.most_retries;
  const found =
    inTime && "policy" in inTime ? inTime : bestPolicy(goal, { ...policy, deadline: null }, most);
  return "policy" in found ? found.policy : null;
}

/**
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @param {Policy | null} tuned
 * @returns {Generator<Fix>}
 */
function* keepingWaits(policy, assumptions, tuned) {
  yield {};
  const deadline = tuned?.deadline;
  if (!deadline || policy.deadline === null) return;
  if (deadline !== policy.deadline) yield { deadline };
  const longest = Math.max(rules.usual.cap, assumptions.outage ?? 0);
  const room = roundDown(Math.min(deadline - timeNeeded(policy, assumptions), longest));
  if (policy.initial < room && room < capOf(policy)) yield { cap: room, deadline };
}
