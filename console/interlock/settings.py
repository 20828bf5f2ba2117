"""Django's settings. All that a user may change comes from `interlock.conf.variables`."""

import hashlib
from urllib.parse import urlsplit

from redis.asyncio.retry import Retry
from redis.backoff import ExponentialBackoff

from interlock.conf import logs, oidc, variables
from interlock.database.connections import Connection
from interlock.protocol.values import MAX_BODY

DEBUG = False
SECRET_KEY = variables.secret_key()
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    *variables.text("ALLOWED_HOSTS").replace(",", " ").split(),
]
# Without the variable, a person comes back from single sign-on to the address that they used.
PUBLIC_URL = variables.public_url() if variables.text("URL") else ""
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    # Behind a proxy that ends TLS, the browser's origin is not the one that Django sees.
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^readyz$"]
    # Taken from any peer: a client that lies here only spares itself the redirect.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
TRUSTED_PROXIES = variables.trusted_proxies()
ROOT_URLCONF = "interlock.urls"
ASGI_APPLICATION = "interlock.asgi.application"
USE_I18N = False
TIME_ZONE = "UTC"
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_BODY
MAX_INPUT_MB = variables.number("MAX_INPUT_MB", 25, least=1, most=200)
MAX_QUEUED = variables.number("MAX_QUEUED", 1000, least=1, most=10_000_000)
RATE_LIMIT = variables.number("RATE_LIMIT", 200, least=0)
SEND_SECONDS = variables.number("SEND_SECONDS", 30, least=1, most=3600)
REQUIRE_INTERRUPT_IDS = variables.flag("REQUIRE_INTERRUPT_IDS")

# `token_routes` applies these. No cookie crosses origins, so a page elsewhere needs a token.
CORS_ALLOWED_ORIGINS = variables.cors_origins()
CORS_URLS_REGEX = r"^/langgraph/"
CORS_ALLOW_CREDENTIALS = False
# Front ends add headers of their own. To a browser, the star does not cover Authorization.
CORS_ALLOW_HEADERS = ["authorization", "content-type", "last-event-id", "x-api-key", "*"]
CORS_EXPOSE_HEADERS = ["Content-Location", "Location", "Retry-After", "X-Pagination-Next"]
# A hosted front end may call a console on localhost.
CORS_ALLOW_PRIVATE_NETWORK = True
CORS_PREFLIGHT_MAX_AGE = 600

INSTALLED_APPS = [
    "interlock",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "ninja",
    "pgtrigger",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "interlock.web.middleware.errors.ErrorMiddleware",
    "interlock.web.middleware.origins.OriginMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "interlock.web.middleware.errors.UploadMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [variables.shipped("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.templatetags.static",
                "interlock.web.presenters.tags",
                "interlock.web.presenters.usage",
                "interlock.web.presenters.grants",
                "interlock.web.presenters.discussions",
                "interlock.web.presenters.shown_cards",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
                "interlock.web.middleware.repeats.context",
            ],
        },
    }
]

# Served from where they are installed, so that there is no collectstatic step.
STATIC_URL = "/static/"
STATICFILES_DIRS = [variables.shipped("static")]
SERVESTATIC_USE_FINDERS = True

_database = variables.database_options()
DATABASES = {
    "default": {
        "ENGINE": "interlock.database",
        "NAME": _database.pop("dbname", "interlock"),
        "USER": _database.pop("user", ""),
        "PASSWORD": _database.pop("password", ""),
        "HOST": _database.pop("host", ""),
        "PORT": _database.pop("port", ""),
        "OPTIONS": {
            "connect_timeout": variables.CONNECT_SECONDS,
            "pool": {
                "connection_class": Connection,
                "min_size": 1,
                "max_size": 12,
                "timeout": variables.CONNECT_SECONDS,
                # By default the pool backs off for minutes, and misses the end of an outage.
                "reconnect_timeout": 2,
            },
            **_database,
        },
    }
}

# Sign-in throttling counts here and not in Redis: an operator must get in while Redis is down.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "interlock_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

REDIS_URL = variables.redis_url()
# The default layer closes idle sockets and drops bursts; this one, with a retry, does neither.
CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {
            # Redis shares pub/sub channels between its numbered databases.
            "prefix": f"interlock-{DATABASES['default']['NAME']}",
            "hosts": [
                {
                    "address": REDIS_URL,
                    "retry": Retry(ExponentialBackoff(1, 0.05), 5),
                    "socket_connect_timeout": variables.CONNECT_SECONDS,
                    "socket_timeout": variables.CONNECT_SECONDS,
                }
            ],
        },
    }
}

AUTH_USER_MODEL = "interlock.Person"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "inbox"
ACCOUNT_ADAPTER = "interlock.web.sign_in.passwords.Adapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_RATE_LIMITS = {"guess": "5/5m/key"}

MFA_ADAPTER = "interlock.web.sign_in.factors.Adapter"
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
# Each form that changes a factor asks for the password itself.
MFA_REAUTHENTICATION_REQUIRED = False
# So that an open session is not enough to read them.
MFA_RECOVERY_CODES_SHOW_ONCE = True
# One step either way, for a phone's clock and for slow typing.
MFA_TOTP_TOLERANCE = 1

OIDC = oidc.provider()
SOCIALACCOUNT_ADAPTER = "interlock.web.sign_in.provider.Adapter"
SOCIALACCOUNT_REQUESTS_TIMEOUT = variables.CONNECT_SECONDS
SOCIALACCOUNT_PROVIDERS = {
    "openid_connect": {
        "provider_class": "interlock.web.sign_in.provider.Provider",
        "OAUTH_PKCE_ENABLED": True,
        "APPS": [
            {
                "provider_id": oidc.PROVIDER_ID,
                "name": OIDC.name,
                "client_id": OIDC.client_id,
                "secret": OIDC.client_secret,
                "settings": {"server_url": OIDC.issuer, "scope": OIDC.scopes},
            }
        ]
        if OIDC
        else [],
    }
}

# Browsers share cookies between ports, so two consoles on one host need different names.
_console = hashlib.sha256(f"cookies:{SECRET_KEY}".encode()).hexdigest()[:8]
SESSION_COOKIE_NAME = f"interlock_session_{_console}"
CSRF_COOKIE_NAME = f"interlock_csrf_{_console}"
CSRF_FAILURE_VIEW = "interlock.web.middleware.errors.csrf_failure"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'none'"],
        "script-src": ["'self'"],
        "style-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "connect-src": ["'self'"],
        "form-action": ["'self'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "line": {"()": logs.JsonFormatter}
        if logs.are_json()
        else {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"level": "ERROR"},
        # The pool would log every try during an outage, which its users report themselves.
        "psycopg.pool": {"level": "ERROR"},
        "interlock.worker.logbook": {"level": "INFO" if logs.are_json() else "WARNING"},
    },
}
