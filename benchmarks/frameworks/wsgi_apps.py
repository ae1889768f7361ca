"""python -m benchmarks.frameworks.wsgi_apps PORT LIMITER LIMIT"""

import logging
import sys

import waitress

urlpatterns = []  # Django looks for its routes under this name


def flask_limiter(limit):
    from flask import Flask
    from flask_limiter import Limiter
    from flask_limiter.util import get_remote_address

    app = Flask(__name__)
    Limiter(get_remote_address, app=app, default_limits=[limit], storage_uri="memory://")
    app.add_url_rule("/<name>", "file", lambda name: name)
    return app


def django_rest_framework(limit):
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.urls import path

    settings.configure(
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        REST_FRAMEWORK={
            "DEFAULT_AUTHENTICATION_CLASSES": [],
            "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.AnonRateThrottle"],
            "DEFAULT_THROTTLE_RATES": {"anon": limit},
            "UNAUTHENTICATED_USER": None,
        },
    )
    app = get_wsgi_application()

    from rest_framework.decorators import api_view  # it reads the settings when it is imported
    from rest_framework.response import Response

    @api_view()
    def file(_request, name):
        return Response(name)

    urlpatterns.append(path("<name>", file))
    return app


def logging_statuses(app):
    def logged(environ, start_response):
        def start(status, *rest):
            print(status.split()[0], flush=True)
            return start_response(status, *rest)

        return app(environ, start)

    return logged


if __name__ == "__main__":
    port, limiter, limit = sys.argv[1:]
    app = {"flask": flask_limiter, "django": django_rest_framework}[limiter](limit)
    logging.disable(logging.WARNING)  # Django logs each refusal, and waitress each wait
    # With more threads, Django REST framework's count has a race that lets extra requests in.
    waitress.serve(
        logging_statuses(app), listen=f"127.0.0.1:{port}", threads=1, connection_limit=500
    )
