// node express_app.js PORT LIMITER SETTINGS, with the settings as JSON.

import express from "express";
import { rateLimit } from "express-rate-limit";
import { slowDown } from "express-slow-down";
import { RateLimiterMemory } from "rate-limiter-flexible";

const CLIENT_LEFT = 499;

const LIMITERS = {
  "express-rate-limit": rateLimit,

  "express-slow-down"({ stepMs, ...settings }) {
    return slowDown({ ...settings, delayMs: (used) => stepMs * (used - settings.delayAfter) });
  },

  "rate-limiter-flexible"(settings) {
    const limiter = new RateLimiterMemory(settings);
    return async (request, response, next) => {
      try {
        await limiter.consume(request.ip);
      } catch {
        return response.sendStatus(429);
      }
      next();
    };
  },
};

function logStatus(_request, response, next) {
  response.on("close", () =>
    console.log(`${response.headersSent ? response.statusCode : CLIENT_LEFT}`),
  );
  next();
}

const [port, limiter, settings] = process.argv.slice(2);
const app = express();
app.use(logStatus, LIMITERS[limiter](JSON.parse(settings)));
app.get("/:name", (request, response) => response.type("text").send(request.params.name));
app.listen(Number(port), "127.0.0.1");
