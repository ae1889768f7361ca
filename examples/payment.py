"""Takes a payment once, although the first response is lost and the request is sent again."""

import letup

session = letup.http.requests.Session(letup.Policy.preset("interactive"))


def pay(url, order, cents):
    # Without a key this POST would be sent once, and its failure left to you. A key made from the
    # order also holds if the program crashes and pays again; `idempotency_key=True` makes a random
    # one, which holds for one call.
    key = {"Idempotency-Key": f"order-{order}"}
    response = session.post(f"{url}/charges", json={"cents": cents}, headers=key)
    response.raise_for_status()
    return response.json()["id"]


if __name__ == "__main__":
    from stand_ins import Payments

    with Payments() as service, session:
        print("paid:", pay(service.url, order=1234, cents=4200))
        print(f"{service.requests} requests, {len(service.charges)} charge")
