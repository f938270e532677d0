"""What every service needs: start and stop, background tasks, and telemetry. It knows nothing of NATS."""
