"""Quotas, which hold across gateways."""
