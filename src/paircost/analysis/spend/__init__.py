"""Where the dollars of a conversation went, and what might have saved some."""
