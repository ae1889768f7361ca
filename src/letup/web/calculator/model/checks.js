import { filled, number, percent, percentAgainst } from "../../formatting.js";
import { honouring } from "./backoff.js";
import { survival, timeNeeded } from "./outage.js";
import { SHARED, texts } from "./resources.js";
import { roundDown, roundUp } from "./round_times.js";
import { MAX_RETRIES, mostAttempts } from "./schedule.js";
import { mayQueue, mostCallers, mostFailures } from "./sharing.js";
import { timeoutFor } from "./tuning.js";
import { endsAtOnce, ranges } from "./waits.js";

/** @import { Assumptions, Fix, Policy } from "./resources.js" */

/**
 * @typedef {object} Problem
 * @property {string} code
 * @property {string} text the code, and after a dot which of its texts applies
 * @property {Record<string, string | number>} values a number is a duration
 * @property {Fix | null} fix null if it takes a search
 */

/** @typedef {ReturnType<typeof factsOf>} Facts */
/** @typedef {Facts & { problems: Problem[] }} Review */
/** @typedef {(facts: Facts) => Generator<[Problem["text"], Problem["values"], Problem["fix"]]>} Check */

const { rules } = SHARED;
const { usual } = rules;
const ENDLESS_RETRIES = 10;

/** @param {Policy} policy */
export function shownPolicy(policy) {
  const endless = policy.client && policy.retries === null && policy.deadline === null;
  return endless ? { ...policy, retries: ENDLESS_RETRIES } : policy;
}

/**
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @returns {Review}
 */
export function review(policy, assumptions) {
  const facts = factsOf(policy, assumptions);
  const checks = [
    ...[backoff, retryAfter, timeout, noDeadline, tightLimits],
    ...[timeToRetry, outage, breaker, sharedParts, request, layers],
  ];
  const problems = checks
    .flatMap((check) => [...check(facts)])
    .map(([text, values, fix]) => ({ code: text.split(".")[0], text, values, fix }));
  return { ...facts, problems };
}

/** @param {Assumptions} assumptions */
export function safeToRepeat({ method, idempotency_key }) {
  return SHARED.idempotent_methods.includes(method) || idempotency_key;
}

/**
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
function factsOf(policy, assumptions) {
  const after = assumptions.retry_after ?? 0;
  const shown = shownPolicy(policy);
  const retries = mostAttempts(shown, after) - 1;
  const waits = ranges(policy, after, retries);
  return {
    policy,
    assumptions,
    after,
    endless: shown !== policy,
    retries,
    waits,
    waiting: waits.reduce((sum, { max }) => sum + max, 0),
    ...callersOf(policy, assumptions, retries),
    firstBackoff: ranges(policy, 0, 1)[0],
    survival: assumptions.outage === null ? null : survival(policy, assumptions),
  };
}

/**
 * For how many concurrent calls the chances hold, and whether that is as many as are assumed.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @param {number} retries
 */
export function callersOf(policy, assumptions, retries) {
  const shared = mostCallers(policy, assumptions);
  const tooFew = Object.entries(shared)
    .filter(([, most]) => most < (assumptions.callers ?? Infinity))
    .sort((one, other) => one[1] - other[1]);
  /** @type {Record<string, number>} */
  const alone = {};
  if (retries && !safeToRepeat(assumptions)) alone.unsafe = 0;
  if ((policy.timeout ?? Infinity) < (assumptions.latency ?? 0)) alone.latency = 0;
  const assured = tooFew.length + Object.keys(alone).length === 0;
  return { tooFew, callers: { ...alone, ...shared }, assured };
}

/** @type {Check} */
function* backoff({ policy, after, retries, waits, firstBackoff }) {
  const { initial, cap, jitter, multiplier } = policy;
  const decorrelated = jitter === "decorrelated";
  if (!retries) return;
  if (!initial) {
    /** @type {Fix} */
    const fix = { initial: usual.initial };
    if (cap !== null && cap < usual.initial) fix.cap = usual.cap;
    if (jitter === "none") fix.jitter = "full";
    yield ["no-jitter.instant", {}, fix];
    return;
  }
  if (jitter === "none" || (decorrelated && cap === initial)) {
    const wait = (policy.retry_after_jitter ? firstBackoff : waits[0]).min;
    yield [decorrelated ? "no-jitter.flat" : "no-jitter", { wait }, { jitter: "full" }];
  } else if (policy.client && !after) {
    const retry = waits.findIndex(({ min, max }) => min === cap && max === cap) + 1;
    const values = { retry: number(retry), wait: cap ?? 0 };
    if (retry) yield ["no-jitter.capped", values, { jitter: "equal" }];
  }
  if (cap === null && retries > 1 && (decorrelated || multiplier > 1)) {
    const longest = Math.min(waits[retries - 1].max, policy.deadline ?? Infinity);
    const text = longest === Infinity ? "no-cap.huge" : "no-cap";
    yield [text, { longest }, { cap: Math.max(usual.cap, 10 * initial) }];
  }
}

/** @type {Check} */
function* retryAfter({ policy, after, retries, firstBackoff: { min, max } }) {
  if (!after || !retries || policy.retry_after_jitter || (min === max && !policy.client)) return;
  const share = policy.client ? 1 : Math.min((after - min) / (max - min), 1);
  if (share < rules.crowd_share) return;
  const fix = { retry_after_jitter: usual.retry_after_jitter };
  yield ["retry-after-no-jitter", { after, share: percent(share, 0) }, fix];
}

/** @type {Check} */
function* timeout({ policy: { timeout, deadline }, assumptions }) {
  const fix = { timeout: timeoutFor(assumptions, deadline) };
  if (timeout === null) {
    yield [deadline ? "no-timeout.deadline" : "no-timeout", { deadline: deadline ?? 0 }, fix];
  } else if (timeout < rules.short_timeout && !assumptions.latency) {
    yield ["short-timeout", { timeout }, fix];
  }
}

/** @type {Check} */
function* noDeadline({ policy, assumptions, after, endless, retries, waits, waiting }) {
  if (policy.deadline !== null || !retries) return;
  const { outage, latency } = assumptions;
  if (outage && mayQueue(policy, assumptions) && !endless) return;
  const needs = [policy.initial, policy.timeout, outage, latency, honouring(policy, 0, after, 1)];
  const need = Math.max(...needs.map(Number));
  let deadline = Math.max(usual.deadline, roundUp(rules.deadline_per_need * need));
  if (outage) {
    const longest = Math.min(waits[retries - 1].max, 2 * deadline);
    deadline = Math.max(deadline, roundUp(timeNeeded(policy, assumptions) + longest));
  }
  if (endless) {
    yield ["many-retries.endless", {}, { deadline }];
    return;
  }
  if (waiting >= rules.long_wait) {
    yield [waiting === Infinity ? "long-wait.huge" : "long-wait", { waiting }, { deadline }];
  }
  if (retries > rules.many_retries) {
    const values = { retries: number(retries), most: number(rules.many_retries) };
    yield ["many-retries", values, { deadline }];
  }
}

/** @type {Check} */
function* tightLimits({ policy, assumptions }) {
  const latency = assumptions.latency ?? 0;
  const limits = { timeout: policy.timeout ?? Infinity, deadline: policy.deadline ?? Infinity };
  const tight = Object.entries(limits).filter(([, limit]) => limit < latency);
  if (!tight.length) return;
  const [[name, limit]] = tight;
  const text = name === "timeout" ? "timeout-too-tight" : "timeout-too-tight.deadline";
  const enough = timeoutFor(assumptions, null);
  const fix = Object.fromEntries(tight.map(([setting]) => [setting, enough]));
  yield [text, { limit, latency }, fix];
}

/** @type {Check} */
function* timeToRetry({ policy, assumptions, firstBackoff: { min, max } }) {
  const [timeout, wait, { deadline }] = [policy.timeout ?? 0, min / 2 + max / 2, policy];
  if (policy.retries === 0 || deadline === null || timeout + wait < deadline) return;
  const shorter = roundDown(deadline / 3);
  const fits =
    max <= shorter && shorter >= (assumptions.latency ? timeoutFor(assumptions, null) : 1);
  const fix = fits ? { timeout: shorter } : { deadline: roundUp(2 * (timeout + max)) };
  const text = wait >= deadline ? "no-time-to-retry.wait" : "no-time-to-retry";
  yield [text, { timeout, wait, deadline }, fix];
}

/** @type {Check} */
function* outage({ policy, assumptions: { outage, confidence, latency }, survival, ...facts }) {
  if (survival === null || outage === null) return;
  const chance = policy.timeout ? Math.min(...survival) : survival[0];
  if (chance >= confidence) return;
  const { after, waiting, retries } = facts;
  const deadline = policy.deadline ?? Infinity;
  let variant = waiting >= deadline || !retries ? ".late" : "";
  if (endsAtOnce(policy, after)) variant = ".too-long";
  else if (deadline <= Math.max(outage + (latency ?? 0), after))
    variant = deadline <= after ? ".asked" : ".deadline";
  else if (chance < survival[0]) variant = policy.deadline ? ".hanging-late" : ".hanging";
  else if (policy.retries === 0) variant = ".no-retries";
  const values = {
    ...{ outage, after, deadline, waiting },
    chance: percentAgainst(chance, confidence),
    confidence: percent(confidence, 5),
    most: policy.max_retry_after ?? 0,
    timeout: policy.timeout ?? 0,
  };
  yield [`short-of-outage${variant}`, values, null];
}

/** @type {Check} */
function* breaker({ policy, assumptions, retries, waits, tooFew }) {
  if (!policy.breaker || tooFew.some(([part]) => part === "breaker")) return;
  const { failures, cooldown } = { ...SHARED.breaker, ...Object(policy.breaker) };
  if (retries < failures || waits[failures - 1].min >= cooldown) return;
  const fix = assumptions.outage
    ? { breaker: { failures: retries + 1 } }
    : { retries: failures - 1 };
  const values = { failures: number(failures), attempts: number(retries + 1), cooldown };
  yield ["breaker-cuts-retries", values, fix];
}

/** @type {Check} */
function* sharedParts(facts) {
  const { policy, assumptions, tooFew } = facts;
  /** @param {string} part */
  const hasOwnFinding = (part) => part === "breaker" || part === "budget";
  const [limit] = tooFew.find(([part]) => !hasOwnFinding(part)) ?? [];
  for (const [part, most] of tooFew.filter(([one]) => hasOwnFinding(one) || one === limit)) {
    const values = {
      when: filled(texts().when[most ? "several" : "single"], () => number(most + 1)),
      outage: assumptions.outage ?? 0,
      deadline: policy.deadline ?? 0,
      limit: texts().notes.parts[part],
    };
    const text = part === limit ? `limit-cuts-retries.${part}` : `${part}-cuts-retries.shared`;
    const known = text in texts().findings ? text : "limit-cuts-retries";
    yield [known, values, fixForSharing(facts, part)];
  }
}

/**
 * @param {Facts} facts
 * @param {string} part
 * @returns {Fix | null}
 */
function fixForSharing({ policy, assumptions, retries }, part) {
  if (part === "breaker") {
    const failures = (assumptions.callers ?? Infinity) * mostFailures(policy, assumptions);
    return { breaker: failures < Infinity && { failures: failures + 1 } };
  }
  if (part === "budget") return { budget: false };
  if (part === "pause") return null;
  if (part === "gives-up") {
    const needed = (assumptions.outage ?? 0) / (policy.cap || Infinity);
    return { retries: Math.ceil(Math.min(needed, MAX_RETRIES)) };
  }
  return { deadline: null, retries: policy.retries ?? retries };
}

/** @type {Check} */
function* request({ policy, assumptions, retries }) {
  const { method, idempotency_key: keyed, statuses } = assumptions;
  if (!retries) return;
  const careful = policy.client?.safe_methods;
  if (!safeToRepeat(assumptions) && (assumptions.outage || !careful)) {
    const text = careful ? "unsafe-method.once" : "unsafe-method";
    yield [text, { method, attempts: number(retries + 1) }, { idempotency_key: true }];
  }
  const transient = [...SHARED.transient_statuses, ...(keyed ? [SHARED.keyed_status] : [])];
  const permanent = statuses.filter((status) => !transient.includes(status));
  if (!permanent.length) return;
  const rest = statuses.filter((status) => transient.includes(status));
  const kept = rest.length ? rest : SHARED.transient_statuses;
  const values = { lasting: permanent.join(", "), kept: kept.join(", ") };
  yield ["permanent-status", values, { statuses: kept }];
}

/** @type {Check} */
function* layers({ policy, assumptions: { layers, outage }, retries }) {
  const missing = /** @type {const} */ (["breaker", "budget"]).filter((part) => !policy[part]);
  if (layers === 1 || !retries || !missing.length) return;
  const calls = number((retries + 1) ** layers);
  const values = { layers: number(layers), attempts: number(retries + 1), calls };
  if (outage) yield ["layers.outage", values, { layers: 1 }];
  else yield ["layers", values, Object.fromEntries(missing.map((part) => [part, true]))];
}
