"""Any graph: walking, building and editing it, and what is known of its ops and values."""
