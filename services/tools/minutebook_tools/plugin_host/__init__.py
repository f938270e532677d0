"""The process that runs the plug-ins. It is apart from the service, since only a process can always be stopped."""
