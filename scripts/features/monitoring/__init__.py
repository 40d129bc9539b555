"""Metrics, alerts on them, the ledger of GPU-hours, job reports and the dashboard's data."""
