class ConfigError(Exception):
    """Something that the operator must fix. Its message is all that they need to see."""
