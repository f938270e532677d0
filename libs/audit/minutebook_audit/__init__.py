"""What auditors and admins do with chats: search, replay, export, hold and erase."""
