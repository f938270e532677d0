"""The HTTP gateway. Each door translates one wire protocol; the other folders hold what doors share."""
