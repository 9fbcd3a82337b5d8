"""The Prefect flows and the command line."""

from recourse_flows.infra.settings import turn_off_analytics

turn_off_analytics()
