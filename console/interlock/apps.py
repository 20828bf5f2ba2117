from django.apps import AppConfig


class InterlockConfig(AppConfig):
    name = "interlock"
    default_auto_field = "django.db.models.BigAutoField"
