"""Container images: getting them from the user's builder, and keeping them unpacked."""
