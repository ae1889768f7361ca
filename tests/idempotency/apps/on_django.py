import json

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path

from letup.idempotency import WSGIMiddleware
from tests.idempotency.apps import OPTIONS, STORE, charge

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], SECRET_KEY="test")


def charges(request):
    attempt = request.META.get("letup.idempotency.attempt")
    return JsonResponse(charge(json.loads(request.body), attempt), status=201)


urlpatterns = [path("charges", charges)]
app = WSGIMiddleware(get_wsgi_application(), STORE, **OPTIONS)
