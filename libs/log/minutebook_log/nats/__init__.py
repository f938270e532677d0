"""The connection to NATS, and JetStream's streams, object store and key-value buckets."""
