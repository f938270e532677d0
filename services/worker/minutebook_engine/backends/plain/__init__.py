"""Plain torch: the specification of the other back ends, and the fallback on any device."""
