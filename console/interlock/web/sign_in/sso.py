"""The way to the identity provider, and back."""

import logging

from allauth.account.adapter import get_adapter
from allauth.account.utils import get_next_redirect_url
from allauth.core import ratelimit
from allauth.socialaccount.providers.base import AuthProcess
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from interlock.accounts.people import record_session
from interlock.conf.oidc import PROVIDER_ID
from interlock.protocol.errors import Forbidden
from interlock.web.sign_in.provider import Client, Denied, Stale, configured

logger = logging.getLogger(__name__)

_NEXT = "sso_next"
_DENIED = "The sign-in was cancelled or denied at the identity provider."


@require_POST
@never_cache
def start(request: HttpRequest) -> HttpResponse:
    name = configured().name
    if not ratelimit.consume(request, action="login"):
        return render(request, "429.html", status=429)
    # allauth keeps its own copy. This one is for the link on a page that reports a failure.
    request.session[_NEXT] = next_url = get_next_redirect_url(request)
    try:
        provider = Client(request, PROVIDER_ID).get_provider()
        url = provider.redirect(request, AuthProcess.LOGIN, next_url=next_url)["Location"]
    except DatabaseError:
        raise
    except Exception as error:
        return _broken(request, error)
    # Not a redirect. Browsers hold each redirect after a form to the CSP's form-action, and a
    # provider may pass people on to hosts that we cannot know.
    response = render(request, "account/leaving.html", {"name": name, "url": url})
    response["Refresh"] = f"0; url={url}"
    return response


@require_GET
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    configured()
    try:
        view = OAuth2CallbackView.adapter_view(Client(request, PROVIDER_ID))
        response: HttpResponse = view(request)
    except Forbidden as refusal:
        return _page(request, 403, "You cannot sign in", refusal.message)
    except Stale:
        # Not audited: anybody can ask for this address, as often as they like.
        if request.GET.get("error") == "access_denied":
            # Some providers leave the state out of a denial.
            return _page(request, 403, "You are not signed in", _DENIED)
        message = "It took too long, or it began in another browser or at another address."
        return _page(request, 400, "This sign-in has expired", message)
    except Denied:
        _record(request, _DENIED)
        return _page(request, 403, "You are not signed in", _DENIED)
    except DatabaseError:
        raise
    except Exception as error:
        return _broken(request, error)
    return response


def _broken(request: HttpRequest, error: Exception) -> HttpResponse:
    """allauth indexes into whatever a provider sends, so a bad answer can raise anything."""
    cause = f"{error!r} {error.__cause__ or ''}".replace(configured().client_secret, "***")
    logger.warning("Single sign-on failed: %r", cause[:1000])
    message = "The identity provider could not be reached, or its answer could not be used."
    _record(request, message)
    advice = "If it happens again, an admin will find the cause in the server's log."
    return _page(request, 502, "Single sign-on did not work", f"{message} {advice}")


def _record(request: HttpRequest, reason: str) -> None:
    address = get_adapter().get_client_ip(request)
    record_session(
        "person.sign_in_failed", person=None, name="an unknown name", address=address, reason=reason
    )


def _page(request: HttpRequest, status: int, phrase: str, message: str) -> HttpResponse:
    context = {"phrase": phrase, "message": message, "next": request.session.get(_NEXT)}
    return render(request, "account/refused.html", context, status=status)
