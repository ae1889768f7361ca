"""Runs the OpenAI SDK on a letup client, which waits when throttled and stops with no credit."""

import openai

import letup


def connect(base_url, api_key):
    # Each call is a POST with no key, so it is sent again only if the server refused it.
    http = letup.http.httpx2.Client(letup.Policy.preset("bulk"))
    # Without max_retries=0, the SDK would repeat a call that timed out, and it is billed twice.
    return openai.OpenAI(base_url=base_url, api_key=api_key, http_client=http, max_retries=0)


def ask(client, question):
    messages = [{"role": "user", "content": question}]
    return client.chat.completions.create(model="any", messages=messages).choices[0].message.content


if __name__ == "__main__":
    from stand_ins import Chat

    with Chat() as service, connect(service.url, "no key needed") as client:
        try:
            for question in ("Who?", "What?", "When?", "Why?"):
                print(question, ask(client, question))
        except openai.RateLimitError as error:
            print(f"stopped by {error.code} after {service.requests} requests")
