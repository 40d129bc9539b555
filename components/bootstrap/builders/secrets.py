"""The only payload with users' secrets in it."""

from pydantic import SecretStr

from ...scripts.contract import stages
from ...scripts.contract.payloads import Notifications, Secrets
from ..deployment import Deployment, builds


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


@builds(stages.SECRETS)
def secrets(deployment: Deployment) -> Secrets:
    config, mail = deployment.config, deployment.config.mail
    notifications = Notifications(
        cluster=deployment.cluster_name,
        relay=mail.relay,
        sender=mail.sender,
        login=mail.login,
        password=_revealed(config.smtp_password),
        alerts_to=list(mail.alerts_to),
        addresses={name: user.email for name, user in config.users.items() if user.email},
        webhook=_revealed(config.alert_webhook),
        heartbeat=_revealed(config.heartbeat_url),
        remote_write_password=_revealed(config.remote_write_password),
    )
    return Secrets(config.admin_user, _revealed(config.ngc_api_key), notifications)
