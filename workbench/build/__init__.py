"""From an author's source to a WebAssembly component."""
