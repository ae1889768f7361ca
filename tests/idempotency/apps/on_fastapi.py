from fastapi import FastAPI, Request

from letup.idempotency import ASGIMiddleware
from tests.idempotency.apps import OPTIONS, STORE, charge

app = FastAPI()
app.add_middleware(ASGIMiddleware, store=STORE, **OPTIONS)


@app.post("/charges", status_code=201)
def charges(order: dict, request: Request):
    return charge(order, request.scope.get("letup.idempotency.attempt"))
