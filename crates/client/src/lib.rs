//! Talking to an API server: credentials, encodings, discovery and watches.
