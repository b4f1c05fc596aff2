"""All that the feeders do before a framework's last step. Nothing here imports a framework."""
