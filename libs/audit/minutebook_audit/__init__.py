"""What is done to the record as a whole. The gateway and the command line both call it."""
