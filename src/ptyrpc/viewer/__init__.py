"""The live, full-screen view of a server that `ptyrpc ps` opens."""
