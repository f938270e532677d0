"""From messages to the text that a checkpoint was trained on."""
