"""Sends prompts together through the Anthropic SDK, while the service is overloaded at times."""

import asyncio

import anthropic
from stand_ins import Messages

import letup


async def ask(client, question):
    messages = [{"role": "user", "content": question}]
    reply = await client.messages.create(model="any", max_tokens=100, messages=messages)
    return reply.content[0].text


async def main(url):
    http = letup.http.httpx2.AsyncClient(letup.Policy.preset("bulk"))
    client = anthropic.AsyncAnthropic(base_url=url, api_key="none", http_client=http, max_retries=0)
    async with client:
        return await asyncio.gather(*(ask(client, f"What is {n} squared?") for n in range(20)))


with Messages() as service:
    answers = asyncio.run(main(service.url))
    print(f"{len(answers)} answers, {service.billed} billed, {service.refused} refused with 529")
