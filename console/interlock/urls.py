from allauth.account import views as account
from django.urls import path

from interlock.api.routes import api
from interlock.web import agents, audit, errors, health, inbox, runs, undoing, unknown

urlpatterns = [
    path("", inbox.show, name="inbox"),
    path("reviews/<uuid:review_id>/decision", inbox.decide, name="decide"),
    path("runs", runs.index, name="runs"),
    path("runs/<uuid:run_id>", runs.show, name="run"),
    path("runs/<uuid:run_id>/cancel", runs.cancel, name="cancel"),
    path("messages/<uuid:message_id>/rewind", undoing.rewind, name="rewind"),
    path("effects/<uuid:effect_id>/compensate", undoing.compensate, name="compensate"),
    path("unknown", unknown.index, name="unknown"),
    path("agents", agents.index, name="agents"),
    path("agents/start", agents.start, name="start"),
    path("audit", audit.index, name="audit"),
    path("audit/<int:seq>", audit.show, name="entry"),
    path("accounts/login/", account.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/inactive/", account.account_inactive, name="account_inactive"),
    path("healthz", health.alive),
    path("readyz", health.ready),
    path("api/v1/", api.urls),
]

handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error
