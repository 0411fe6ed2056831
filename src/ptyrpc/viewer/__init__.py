"""`ptyrpc ps`: a live, full-screen view of a server."""
