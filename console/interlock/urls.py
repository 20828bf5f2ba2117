from allauth.account import views as allauth_views
from django.urls import include, path

from interlock.api.routes import api
from interlock.web.middleware import errors
from interlock.web.middleware.repeats import sent_once
from interlock.web.sign_in import factor_pages, passwords, second_step, sso
from interlock.web.views import (
    account,
    agents,
    audit,
    bulk,
    health,
    inbox,
    metrics,
    notifications,
    operating,
    people,
    runs,
    schedules,
    undoing,
    unknown,
)

urlpatterns = [
    path("", inbox.show, name="inbox"),
    path("reviews/<uuid:review_id>/decision", inbox.decide, name="decide"),
    path("reviews/<uuid:review_id>/diff", inbox.preview, name="preview"),
    path("reviews/bulk", bulk.decide, name="decide_many"),
    path("runs/bulk", bulk.cancel, name="cancel_many"),
    path("results/<uuid:result_id>", bulk.results, name="results"),
    path("stop", operating.stop, name="stop"),
    path("stop/release", operating.release, name="release"),
    path("workers", operating.workers, name="workers"),
    path("runs", runs.index, name="runs"),
    path("runs/<uuid:run_id>", runs.show, name="run"),
    path("runs/<uuid:run_id>/cancel", runs.cancel, name="cancel"),
    path("runs/<uuid:run_id>/attachments/<slug:digest>", runs.attachment, name="attachment"),
    path("messages/<uuid:message_id>/rewind", undoing.rewind, name="rewind"),
    path("effects/<uuid:effect_id>/compensate", undoing.compensate, name="compensate"),
    path("unknown", unknown.index, name="unknown"),
    path("agents", agents.index, name="agents"),
    path("agents/start", agents.start, name="start"),
    path("agents/<path:name>/contract", agents.show, name="agent"),
    path("schedules", schedules.index, name="schedules"),
    path("schedules/new", schedules.new, name="new_schedule"),
    path("schedules/<uuid:schedule_id>", schedules.show, name="schedule"),
    path("schedules/<uuid:schedule_id>/edit", schedules.edit, name="edit_schedule"),
    path(
        "schedules/<uuid:schedule_id>/pause",
        schedules.switch,
        {"enabled": False},
        name="pause_schedule",
    ),
    path(
        "schedules/<uuid:schedule_id>/resume",
        schedules.switch,
        {"enabled": True},
        name="resume_schedule",
    ),
    path("schedules/<uuid:schedule_id>/delete", schedules.delete, name="delete_schedule"),
    path("audit", audit.index, name="audit"),
    path("audit/<int:seq>", audit.show, name="entry"),
    path("audit/verify", audit.verify, name="verify"),
    path("audit/export", audit.export, name="export"),
    path("notifications", notifications.index, name="notifications"),
    path("notifications/retry", notifications.retry, name="retry_notifications"),
    path("notifications/dismiss", notifications.dismiss, name="dismiss_notifications"),
    path("people", people.index, name="people"),
    path("people/<int:person_id>", people.show, name="person"),
    path("account", account.show, name="account"),
    # allauth's views lead back to this name.
    path("account", account.show, name="mfa_index"),
    path("account/password", account.change_password, name="change_password"),
    path("account/time-zone", account.change_time_zone, name="change_time_zone"),
    path("account/totp", factor_pages.add_app, name="mfa_activate_totp"),
    path("account/totp/off", factor_pages.remove_app, name="mfa_deactivate_totp"),
    path("account/passkeys/new", factor_pages.add_passkey, name="mfa_add_webauthn"),
    path(
        "account/passkeys/<int:pk>/remove", factor_pages.remove_passkey, name="mfa_remove_webauthn"
    ),
    path("account/recovery-codes", factor_pages.recovery_codes, name="mfa_view_recovery_codes"),
    path(
        "account/recovery-codes/new",
        factor_pages.new_recovery_codes,
        name="mfa_generate_recovery_codes",
    ),
    path("account/tokens", account.create_token, name="create_token"),
    path("tokens/<uuid:token_id>/revoke", account.revoke_token, name="revoke_token"),
    path("accounts/login/", sent_once(passwords.SignIn.as_view()), name="account_login"),
    path(
        "accounts/login/code/", sent_once(second_step.SecondStep.as_view()), name="mfa_authenticate"
    ),
    path("accounts/oidc/login/", sso.start, name="sso_start"),
    path("accounts/oidc/callback/", sso.callback, name="sso_callback"),
    path("accounts/logout/", sent_once(allauth_views.logout), name="account_logout"),
    path("accounts/inactive/", allauth_views.account_inactive, name="account_inactive"),
    path("healthz", health.alive),
    path("readyz", health.ready),
    path("metrics", metrics.show),
    path("api/v1/", api.urls),
    path("langgraph/", include("interlock.agent_server.routes")),
]

handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error
