from flask import Flask, request

from letup.idempotency import WSGIMiddleware
from tests.idempotency.apps import OPTIONS, STORE, charge

app = Flask(__name__)
app.wsgi_app = WSGIMiddleware(app.wsgi_app, STORE, **OPTIONS)


@app.post("/charges")
def charges():
    return charge(request.json, request.environ.get("letup.idempotency.attempt")), 201
