"""Connectors for pagers, issue trackers and chats."""

from burnwarden.config import destinations as config
from burnwarden.connectors.destinations.alertmanager import AlertmanagerPeers
from burnwarden.connectors.destinations.base import Destination
from burnwarden.connectors.destinations.github import GitHub
from burnwarden.connectors.destinations.jira import Jira
from burnwarden.connectors.destinations.pagerduty import PagerDuty
from burnwarden.connectors.destinations.slack import Slack
from burnwarden.connectors.destinations.webhook import Webhook


def create_destination(settings: config.DestinationSettings) -> Destination | AlertmanagerPeers:
    """Create the connector for `settings`. It sends no request."""
    match settings:
        case config.AlertmanagerDestinationSettings():
            return AlertmanagerPeers(settings)
        case config.PagerDutySettings():
            return PagerDuty(settings)
        case config.JiraSettings():
            return Jira(settings)
        case config.GitHubSettings():
            return GitHub(settings)
        case config.SlackSettings():
            return Slack(settings)
        case config.WebhookSettings():
            return Webhook(settings)
